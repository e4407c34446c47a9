#pragma once

#include <coroutine>
#include <utility>

namespace holdpoint {

// Suspends one task until notify() is called on the same loop. Destroying the waiting task
// cancels the wait. A notification without a waiter is lost.
class AsyncEvent {
 public:
  class Awaiter : public std::suspend_always {
   public:
    explicit Awaiter(AsyncEvent& event) : event_(event) {}
    Awaiter(const Awaiter&) = delete;
    ~Awaiter() { event_.waiter_ = nullptr; }
    void await_suspend(std::coroutine_handle<> task) const { event_.waiter_ = task; }

   private:
    AsyncEvent& event_;
  };

  Awaiter wait() { return Awaiter(*this); }
  [[nodiscard]] bool has_waiter() const { return static_cast<bool>(waiter_); }

  // Resumes the waiter before returning. The waiter may destroy this object.
  void notify() {
    if (waiter_) std::exchange(waiter_, nullptr).resume();
  }

 private:
  std::coroutine_handle<> waiter_;
};

}  // namespace holdpoint
