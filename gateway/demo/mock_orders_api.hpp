#pragma once

#include <memory>
#include <string>
#include <thread>

#include "gateway/http1/server.hpp"
#include "gateway/net/event_loop.hpp"

namespace holdpoint::demo {

// The demo's upstream: an in-memory orders API on a loopback port, with its own thread.
class MockOrdersApi {
 public:
  // Requests must have `key` as a Bearer token.
  [[nodiscard]] static Expected<std::unique_ptr<MockOrdersApi>> start(const std::string& key);
  ~MockOrdersApi();

  [[nodiscard]] std::string get_url() const {
    return "http://127.0.0.1:" + std::to_string(server_->get_port());
  }

 private:
  EventLoop loop_;
  std::unique_ptr<http::Server> server_;
  std::jthread thread_;
};

}  // namespace holdpoint::demo
