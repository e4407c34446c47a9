#pragma once

#include <coroutine>
#include <expected>
#include <list>
#include <type_traits>
#include <utility>
#include <vector>

#include "approval/errors.hpp"
#include "gateway/net/task.hpp"

// Control flow for coroutines that all run on the ledger's thread.
namespace holdpoint::approvals {

template <class T>
using ServiceResult = std::expected<T, HttpError>;

// A FIFO queue of suspended coroutines. Notifying resumes them inline.
class WaitQueue {
 public:
  [[nodiscard]] auto wait() {
    struct Awaiter : std::suspend_always {
      void await_suspend(std::coroutine_handle<> waiter) const { queue.waiters_.push_back(waiter); }
      WaitQueue& queue;
    };
    return Awaiter{{}, *this};
  }
  // A resumed coroutine may destroy the queue, in this function and in notify_all().
  void notify_one() {
    const auto waiter = waiters_.front();
    waiters_.pop_front();
    waiter.resume();
  }
  void notify_all() {
    for (const auto waiter : std::exchange(waiters_, {})) waiter.resume();
  }
  [[nodiscard]] bool empty() const { return waiters_.empty(); }
  [[nodiscard]] std::size_t size() const { return waiters_.size(); }

 private:
  std::list<std::coroutine_handle<>> waiters_;
};

// Runs `tasks` concurrently, so that their reads and commits share batches.
inline Task<> when_all(std::vector<Task<>> tasks) {
  for (auto& task : tasks) task.start();
  for (auto& task : tasks) co_await task;
}

// A commit failed because a row had changed. Clients never receive this error.
inline HttpError make_conflict_error() { return {503, "ledger_conflict", {}}; }

template <class T>
bool has_error(const ServiceResult<T>& result, const HttpError& error) {
  return !result && result.error().code == error.code;
}

template <class T>
bool is_ledger_unavailable(const ServiceResult<T>& result) {
  return !result && result.error().status == 503;
}

// Awaits `attempt()` until its result is not a conflict. After `max_retries` it reports that the
// ledger is unavailable.
template <class Attempt>
std::invoke_result_t<Attempt> retry_on_conflict(Attempt attempt, int max_retries = 100) {
  for (int retry = 0; retry <= max_retries; ++retry) {
    auto result = co_await attempt();
    if (!has_error(result, make_conflict_error())) co_return result;
  }
  co_return std::unexpected(approval::make_ledger_unavailable_error());
}

}  // namespace holdpoint::approvals
