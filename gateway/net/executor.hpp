#pragma once

#include <coroutine>
#include <exception>
#include <expected>
#include <functional>
#include <list>
#include <optional>
#include <type_traits>
#include <utility>

#include "gateway/net/task.hpp"

namespace holdpoint {

// A thread that runs posted work and owns detached tasks: an event loop or the ledger's thread.
class Executor {
 public:
  Executor() = default;
  Executor(const Executor&) = delete;
  Executor& operator=(const Executor&) = delete;
  virtual ~Executor() = default;

  // Queues `work` from any thread, in order. A stopped executor never runs it.
  virtual void post(std::move_only_function<void()> work) = 0;

  // Starts `task` now, on this executor's thread, and owns it until it finishes.
  void spawn_task(Task<> task) { run_detached(*this, std::move(task)); }
  // Like spawn_task(), from any thread.
  void post_task(Task<> task) {
    post([this, task = std::move(task)]() mutable { spawn_task(std::move(task)); });
  }
  // Destroys the suspended tasks. Every thread that could resume one must have stopped.
  void destroy_tasks() {
    while (!tasks_.empty()) tasks_.back().destroy();
  }

  // The event loop that is running on the calling thread.
  static Executor& get_current() { return *current_executor; }

 protected:
  // Called with an exception that escaped a detached task.
  virtual void handle_task_exception(const std::exception& error) = 0;

  static inline constinit thread_local Executor* current_executor = nullptr;

 private:
  using TaskList = std::list<std::coroutine_handle<>>;

  // A coroutine that starts at once, is listed in `tasks_` while it lives, and frees itself.
  struct DetachedTask {
    struct promise_type {
      promise_type(Executor& executor, const Task<>& /*task*/)
          : tasks(executor.tasks_),
            position(tasks.insert(tasks.end(),
                                  std::coroutine_handle<promise_type>::from_promise(*this))) {}
      promise_type(const promise_type&) = delete;
      ~promise_type() { tasks.erase(position); }

      static DetachedTask get_return_object() { return {}; }
      static std::suspend_never initial_suspend() noexcept { return {}; }
      static std::suspend_never final_suspend() noexcept { return {}; }
      static void return_void() {}
      static void unhandled_exception() { std::terminate(); }

      TaskList& tasks;
      TaskList::iterator position;
    };
  };

  static DetachedTask run_detached(Executor& executor, Task<> task) {
    try {
      co_await task;
    } catch (const std::exception& error) {
      executor.handle_task_exception(error);
    }
  }

  TaskList tasks_;
};

template <class T>
class [[nodiscard]] RunOnAwaiter : public std::suspend_always {
 public:
  RunOnAwaiter(Executor& target, Task<T> task, Executor& origin)
      : target_(target), origin_(origin), task_(std::move(task)) {}

  void await_suspend(std::coroutine_handle<> caller) {
    target_.post_task(run_and_resume(std::move(task_), origin_, result_, caller));
  }
  T await_resume() {
    if (!*result_) std::rethrow_exception(result_->error());
    if constexpr (!std::is_void_v<T>) return std::move(**result_);
  }

 private:
  using Result = std::expected<T, std::exception_ptr>;

  // The result travels inside the posted function, so that it is destroyed with that function if
  // `origin` has stopped.
  static Task<> run_and_resume(Task<T> task, Executor& origin, std::optional<Result>& output,
                               std::coroutine_handle<> caller) {
    std::optional<Result> result;
    try {
      Task<T> running = std::move(task);
      if constexpr (std::is_void_v<T>) {
        co_await running;
        result.emplace();
      } else {
        result.emplace(std::in_place, co_await running);
      }
    } catch (...) {
      result.emplace(std::unexpect, std::current_exception());
    }
    origin.post([&output, caller, result = std::move(*result)]() mutable {
      output.emplace(std::move(result));
      caller.resume();
    });
  }

  Executor& target_;
  Executor& origin_;
  Task<T> task_;
  std::optional<Result> result_;
};

// Runs `task` on the thread of `target`, then resumes the caller on `origin` with its result or
// exception. The caller must not be destroyed meanwhile, unless both executors have stopped.
//
//   auto view = co_await run_on(service.get_executor(), service.get_approval(reader, id));
template <class T>
RunOnAwaiter<T> run_on(Executor& target, Task<T> task, Executor& origin = Executor::get_current()) {
  return {target, std::move(task), origin};
}

}  // namespace holdpoint
