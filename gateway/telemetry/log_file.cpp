#include "gateway/telemetry/log_file.hpp"

#include <fcntl.h>
#include <fmt/format.h>
#include <unistd.h>

#include <algorithm>
#include <condition_variable>
#include <cstdio>
#include <mutex>
#include <thread>

#include "gateway/telemetry/notice.hpp"

namespace holdpoint::telemetry {
namespace {

constexpr std::size_t max_pending_bytes = std::size_t{16} << 20U;
constexpr std::chrono::seconds close_timeout(2);

}  // namespace

struct LogFile::State {
  void drop_lines(std::string_view lines, std::string_view reason) {
    const auto count = static_cast<std::uint64_t>(std::ranges::count(lines, '\n'));
    if (dropped.fetch_add(count) == 0)
      log_notice(fmt::format("the call log is losing lines: {}", reason));
  }

  void write_all(int descriptor, std::string_view lines) {
    while (!lines.empty()) {
      const auto count = ::write(descriptor, lines.data(), lines.size());
      if (count >= 0) {
        lines.remove_prefix(static_cast<std::size_t>(count));
      } else if (errno == EAGAIN || errno == EINTR) {
        std::this_thread::sleep_for(std::chrono::milliseconds(1));
      } else {
        return drop_lines(lines, std::generic_category().message(errno));
      }
    }
  }

  void run() {
    std::string writing;
    std::unique_lock lock(mutex);
    while (!closing || !pending.empty()) {
      changed.wait(lock, [&] { return closing || !pending.empty(); });
      writing.swap(pending);
      const auto file = output;
      lock.unlock();
      write_all(file ? fileno(file.get()) : STDOUT_FILENO, writing);
      writing.clear();
      lock.lock();
    }
    closed = true;
    changed.notify_all();
  }

  std::mutex mutex;
  std::condition_variable changed;
  std::string pending;
  std::shared_ptr<std::FILE> output;
  bool closing = false, closed = false;
  std::atomic<std::uint64_t> dropped = 0;
};

LogFile::LogFile() : state_(std::make_shared<State>()) {
  std::thread([state = state_] { state->run(); }).detach();
}

LogFile::~LogFile() {
  std::unique_lock lock(state_->mutex);
  state_->closing = true;
  state_->changed.notify_all();
  state_->changed.wait_for(lock, close_timeout, [&] { return state_->closed; });
}

Expected<void> LogFile::open(const std::filesystem::path& file) {
  std::shared_ptr<std::FILE> output;
  if (!file.empty()) {
    const int descriptor = ::open(file.c_str(), O_WRONLY | O_APPEND | O_CREAT | O_CLOEXEC, 0640);
    if (descriptor < 0) {
      return std::unexpected(Error{fmt::format("cannot open the call log {}: {}", file.string(),
                                               std::generic_category().message(errno))});
    }
    output.reset(::fdopen(descriptor, "a"), std::fclose);
  }
  const std::scoped_lock lock(state_->mutex);
  state_->output = std::move(output);
  return {};
}

void LogFile::append(std::string_view lines) {
  const std::scoped_lock lock(state_->mutex);
  if (state_->pending.size() > max_pending_bytes) {
    return state_->drop_lines(lines, "its reader is too slow");
  }
  state_->pending.append(lines);
  state_->changed.notify_all();
}

std::uint64_t LogFile::get_dropped_line_count() const { return state_->dropped; }

}  // namespace holdpoint::telemetry
