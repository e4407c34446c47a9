#pragma once

#include <list>
#include <thread>
#include <vector>

#include "gateway/net/event_loop.hpp"

namespace holdpoint::runtime {

// A fixed set of event loops, each with its own thread.
class LoopPool {
 public:
  explicit LoopPool(unsigned count) : loops_(count) {}
  LoopPool(const LoopPool&) = delete;

  std::vector<EventLoop*> list_loops() {
    std::vector<EventLoop*> pointers;
    for (auto& loop : loops_) pointers.push_back(&loop);
    return pointers;
  }
  void start() {
    for (auto& loop : loops_) threads_.emplace_back([&loop] { loop.run(); });
  }
  void stop() {
    for (auto& loop : loops_) loop.stop();
    threads_.clear();
  }

 private:
  std::list<EventLoop> loops_;
  std::vector<std::jthread> threads_;
};

}  // namespace holdpoint::runtime
