#include "gateway/net/event_loop.hpp"

#include <boost/asio/basic_waitable_timer.hpp>
#include <boost/asio/io_context.hpp>
#include <boost/asio/post.hpp>
#include <boost/asio/thread_pool.hpp>
#include <cstdio>
#include <map>
#include <thread>
#include <vector>

#include "gateway/net/async_event.hpp"
#include "gateway/net/deadline.hpp"
#include "gateway/net/socket_poller.hpp"
#include "gateway/telemetry/notice.hpp"
#include "policy/base/check.hpp"

namespace holdpoint {
namespace {

namespace asio = boost::asio;

constinit thread_local EventLoop* running_loop = nullptr;
constinit thread_local bool is_deferring_posts = false;
thread_local std::map<EventLoop*, std::vector<std::move_only_function<void()>>> deferred_posts;

// Sockets and timers stay on one thread, so only the handler queue needs a lock.
struct SingleThreadContext : asio::io_context {
  SingleThreadContext() : io_context(BOOST_ASIO_CONCURRENCY_HINT_UNSAFE_IO) {}
  using io_context::shutdown;
};

// Each pool starts its threads on first use.
asio::thread_pool& get_thread_pool(WorkerPool pool) {
  constexpr std::size_t dns_thread_count = 4;
  if (pool == WorkerPool::dns) {
    static asio::thread_pool dns_pool(dns_thread_count);
    return dns_pool;
  }
  if (pool == WorkerPool::wildcard_dns) {
    static asio::thread_pool wildcard_dns_pool(dns_thread_count);
    return wildcard_dns_pool;
  }
  // More threads than CPUs, so that a short job runs beside several callers' long ones.
  static asio::thread_pool compute_pool(std::thread::hardware_concurrency() + 4);
  return compute_pool;
}

}  // namespace

struct EventLoop::State {
  SingleThreadContext context;
  SocketPoller poller{context};
};

EventLoop::EventLoop() : state_(std::make_unique<State>()) {}

EventLoop::~EventLoop() {
  close();
  // A queued handler can own a socket, so the queue is destroyed while the poller still exists.
  state_->context.shutdown();
}

void EventLoop::close() {
  while (pending_job_count_ > 0) std::this_thread::sleep_for(Duration(1));
  EventLoop* const outer_loop = std::exchange(running_loop, this);
  destroy_tasks();
  for (auto& local : locals_) local.reset();
  running_loop = outer_loop;
}

EventLoop& EventLoop::get_current() {
  HOLDPOINT_CHECK(running_loop != nullptr);
  return *running_loop;
}

void EventLoop::run() {
  EventLoop* const outer_loop = std::exchange(running_loop, this);
  Executor* const outer_executor = std::exchange(current_executor, this);
  while (!state_->context.stopped()) {
    try {
      state_->context.run();
    } catch (const std::bad_alloc&) {
      std::fputs("out of memory in an event handler\n", stderr);  // log_notice() would allocate
    }
  }
  running_loop = outer_loop;
  current_executor = outer_executor;
}

void EventLoop::stop() {
  post([this] { state_->context.stop(); });
}

void EventLoop::post(std::move_only_function<void()> work) {
  if (!is_deferring_posts) return asio::post(state_->context.get_executor(), std::move(work));
  deferred_posts[this].push_back(std::move(work));
}

void EventLoop::flush_deferred_posts() {
  is_deferring_posts = true;
  for (auto& [loop, functions] : deferred_posts) {
    if (functions.empty()) continue;
    asio::post(loop->state_->context.get_executor(),
               [burst = std::exchange(functions, {})]() mutable {
                 for (auto& function : burst) std::exchange(function, nullptr)();
               });
  }
}

asio::io_context& EventLoop::get_io_context() { return state_->context; }
SocketPoller& EventLoop::get_socket_poller() { return state_->poller; }

void EventLoop::handle_task_exception(const std::exception& error) {
  telemetry::log_notice(std::string("internal error: ") + error.what());
}

std::size_t EventLoop::allocate_local_index() {
  static std::atomic<std::size_t> next_index = 0;
  const std::size_t index = next_index++;
  HOLDPOINT_CHECK(index < max_locals);
  return index;
}

void run_task(Task<> task) {
  const auto run_and_stop = [](Task<> work, std::exception_ptr& exception) -> Task<> {
    try {
      co_await work;
    } catch (...) {
      exception = std::current_exception();
    }
    EventLoop::get_current().stop();
  };
  std::exception_ptr exception;
  EventLoop loop;
  loop.post_task(run_and_stop(std::move(task), exception));
  loop.run();
  if (exception) std::rethrow_exception(exception);
}

struct Timer::State {
  asio::basic_waitable_timer<Instant::clock, asio::wait_traits<Instant::clock>,
                             asio::io_context::executor_type>
      timer{EventLoop::get_current().get_io_context().get_executor()};
  Timer* owner = nullptr;
};

Timer::~Timer() {
  if (!state_) return;
  state_->owner = nullptr;
  state_->timer.cancel();
}

void Timer::expire_after(Duration delay) {
  expiry_ = Deadline(delay).get_expiry();
  if (expiry_ < wakeup_at_) schedule_wakeup();
}

void Timer::schedule_wakeup() {
  if (!state_) state_ = std::make_shared<State>();
  state_->owner = this;
  state_->timer.expires_at(wakeup_at_ = expiry_);
  state_->timer.async_wait([state = state_](const boost::system::error_code& cancelled) {
    if (!cancelled && state->owner != nullptr) state->owner->handle_wakeup();
  });
}

void Timer::handle_wakeup() {
  wakeup_at_ = never;
  if (expiry_ == never) return;
  if (expiry_ > Instant::clock::now()) return schedule_wakeup();
  expiry_ = never;
  on_expiry_();
}

Task<> sleep_for(Duration delay) {
  AsyncEvent expired;
  Timer timer([&expired] { expired.notify(); });
  timer.expire_after(delay);
  co_await expired.wait();
}

Task<> run_on_worker(const std::function<void()>& work, WorkerPool pool) {
  asio::thread_pool& worker_pool = get_thread_pool(pool);
  auto& pending_job_count = EventLoop::get_current().pending_job_count_;
  auto start = [&](auto on_complete) {
    asio::post(worker_pool, [&work, &pending_job_count, on_complete] {
      std::exception_ptr exception;
      try {
        work();
      } catch (...) {
        exception = std::current_exception();
      }
      on_complete(std::move(exception));
      --pending_job_count;
    });
    ++pending_job_count;  // after the post, which can throw; read only once the loop has stopped
  };
  if (const auto exception = co_await await_callback<std::exception_ptr>(start)) {
    std::rethrow_exception(exception);
  }
}

}  // namespace holdpoint
