#pragma once

#include <array>
#include <atomic>
#include <chrono>
#include <coroutine>
#include <functional>
#include <memory>
#include <optional>

#include "gateway/net/executor.hpp"
#include "policy/base/time.hpp"

namespace boost::asio {
class io_context;
}

namespace holdpoint {

class SocketPoller;

// Separate thread pools, so that a backlog in one does not delay the others.
enum class WorkerPool : std::uint8_t { compute, dns, wildcard_dns };

// One thread's Asio io_context. Sockets, timers and tasks belong to the loop that created them.
// Suspended tasks are destroyed with the loop, so first stop every thread that could resume one.
class EventLoop final : public Executor {
 public:
  // Asio's epoll, eventfd and timerfd, and the SocketPoller's epoll.
  static constexpr std::size_t descriptor_count = 4;

  EventLoop();
  ~EventLoop() override;

  // The loop that is running on the calling thread.
  static EventLoop& get_current();

  // Returns after stop().
  void run();
  // Callable from any thread. Work that was posted earlier still runs.
  void stop();
  void post(std::move_only_function<void()> work) override;
  // Delivers the work that the calling thread has posted to any loop, and defers its later posts
  // until the next call. A thread that posts in bursts then wakes each loop once for each burst.
  static void flush_deferred_posts();
  // Destroys the tasks and locals of a stopped loop. Work posted later is never run.
  void close();

  boost::asio::io_context& get_io_context();
  SocketPoller& get_socket_poller();

  // This loop's instance of T, created on first use and destroyed by close().
  template <class T>
  T& get_local() {
    static const std::size_t index = allocate_local_index();
    auto& local = locals_[index];
    if (!local) local = std::make_shared<T>();
    return *static_cast<T*>(local.get());
  }

 private:
  friend Task<> run_on_worker(const std::function<void()>& work, WorkerPool pool);
  static std::size_t allocate_local_index();
  void handle_task_exception(const std::exception& error) override;

  // A fixed size keeps references valid when the constructor of one local uses another.
  static constexpr std::size_t max_locals = 32;

  std::atomic<int> pending_job_count_ = 0;
  struct State;
  std::unique_ptr<State> state_;
  std::array<std::shared_ptr<void>, max_locals> locals_;
};

// Starts `task` now, detached, on the current loop. It must own everything that it uses.
inline void spawn(Task<> task) { EventLoop::get_current().spawn_task(std::move(task)); }

// Runs `task` to completion on a new loop. For commands and tests.
void run_task(Task<> task);

// Calls `on_expiry` on the loop, which may destroy the timer. Moving the expiry later only stores
// the new time, so a timer can be restarted around every read.
class Timer {
 public:
  explicit Timer(std::function<void()> on_expiry) : on_expiry_(std::move(on_expiry)) {}
  ~Timer();
  Timer(const Timer&) = delete;
  Timer& operator=(const Timer&) = delete;

  void expire_after(Duration delay);
  void cancel() { expiry_ = never; }

 private:
  static constexpr Instant never = Instant::max();
  void schedule_wakeup();
  void handle_wakeup();

  std::function<void()> on_expiry_;
  struct State;
  std::shared_ptr<State> state_;  // created on first use; shared with Asio's pending handler
  Instant expiry_ = never, wakeup_at_ = never;
};

Task<> sleep_for(Duration delay);

template <class T, class Start>
class [[nodiscard]] CallbackAwaiter : public std::suspend_always {
 public:
  explicit CallbackAwaiter(Start& start) : start_(start) {}
  CallbackAwaiter(const CallbackAwaiter&) = delete;

  void await_suspend(std::coroutine_handle<> task) {
    task_ = task;
    start_([this]<class Value = T>(Value&& value) {
      value_.emplace(std::forward<Value>(value));
      loop_.post(task_);
    });
  }
  T await_resume() { return std::move(*value_); }

 private:
  Start& start_;
  EventLoop& loop_ = EventLoop::get_current();
  std::coroutine_handle<> task_;
  std::optional<T> value_;
};

// Awaits a callback interface. `start` receives a function that must be called exactly once, from
// any thread. The task then resumes on its own loop.
//
//   auto start = [&](auto on_complete) { ledger.read_rows(lookups, std::move(on_complete)); };
//   auto result = co_await await_callback<CommitResult>(start);
template <class T, class Start>
CallbackAwaiter<T, Start> await_callback(Start& start) {
  return CallbackAwaiter<T, Start>(start);
}

// Like await_callback(), for a method whose last parameter is the callback.
template <class T, class Object, class Method, class... Arguments>
Task<T> await_method(Object& object, Method method, Arguments... arguments) {
  auto start = [&](auto on_complete) {
    (object.*method)(std::move(arguments)..., std::move(on_complete));
  };
  co_return co_await await_callback<T>(start);
}

// Runs slow or blocking `work` on a thread of `pool`, and rethrows its exception.
Task<> run_on_worker(const std::function<void()>& work, WorkerPool pool);
inline Task<> run_on_worker(const std::function<void()>& work) {
  return run_on_worker(work, WorkerPool::compute);
}

}  // namespace holdpoint
