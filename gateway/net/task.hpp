#pragma once

#include <coroutine>
#include <exception>
#include <optional>
#include <utility>

// The gateway's coroutine type. A task that does not suspend completes inline, with no scheduling.
//
// Do not write `co_await (condition ? a(x) : b(x))`: GCC 16 constructs the arguments of both calls,
// so a moved argument reaches one of them empty. Select the task first, and then await it.
namespace holdpoint {

namespace task_detail {

// Frames are recycled per thread: each request allocates and frees several.
void* allocate_frame(std::size_t size);
void free_frame(void* frame, std::size_t size) noexcept;

struct PromiseBase {
  struct FinalAwaiter : std::suspend_always {
    template <class Promise>
    std::coroutine_handle<> await_suspend(std::coroutine_handle<Promise> self) noexcept {
      return self.promise().waiter;
    }
  };

  static void* operator new(std::size_t size) { return allocate_frame(size); }
  static void operator delete(void* frame, std::size_t size) { free_frame(frame, size); }
  static std::suspend_always initial_suspend() noexcept { return {}; }
  static FinalAwaiter final_suspend() noexcept { return {}; }
  void unhandled_exception() noexcept { exception = std::current_exception(); }

  std::coroutine_handle<> waiter = std::noop_coroutine();
  std::exception_ptr exception;
};

template <class T>
struct ResultStorage : PromiseBase {
  void return_value(T returned) { value.emplace(std::move(returned)); }
  T take_result() { return std::move(*value); }
  std::optional<T> value;
};

template <>
struct ResultStorage<void> : PromiseBase {
  void return_void() {}
  void take_result() {}
};

}  // namespace task_detail

// Starts when awaited, and stays on the thread that started it. Reference parameters are safe
// only when the caller awaits at once.
template <class T = void>
class [[nodiscard]] Task {
 public:
  struct promise_type : task_detail::ResultStorage<T> {
    Task get_return_object() { return Task(Handle::from_promise(*this)); }
  };

  Task(Task&& other) noexcept
      : handle_(std::exchange(other.handle_, nullptr)), started_(other.started_) {}
  Task& operator=(Task&&) = delete;
  ~Task() {
    if (handle_) handle_.destroy();
  }

  // Runs the task until it first suspends, and returns whether it has finished. Destroying a task
  // that waits on a stream, a Channel or a timer cancels it.
  bool start() {
    if (!std::exchange(started_, true)) handle_.resume();
    return handle_.done();
  }

  // Running the task here keeps the stack flat in a loop of tasks that finish without waiting.
  bool await_ready() { return start(); }
  void await_suspend(std::coroutine_handle<> waiter) { handle_.promise().waiter = waiter; }
  T await_resume() {
    if (handle_.promise().exception) std::rethrow_exception(handle_.promise().exception);
    return handle_.promise().take_result();
  }

 private:
  using Handle = std::coroutine_handle<promise_type>;
  explicit Task(Handle handle) : handle_(handle) {}
  Handle handle_;
  bool started_ = false;
};

}  // namespace holdpoint
