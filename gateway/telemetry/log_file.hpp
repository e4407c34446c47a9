#pragma once

#include <cstdint>
#include <filesystem>
#include <memory>
#include <string_view>

#include "policy/base/error.hpp"

namespace holdpoint::telemetry {

// Writes lines on a dedicated thread, so that a slow disk or a full pipe delays no call. Lines are
// dropped and counted if the queue is full or a write fails.
class LogFile {
 public:
  LogFile();
  // Waits up to two seconds for the queued lines.
  ~LogFile();
  LogFile(const LogFile&) = delete;
  LogFile& operator=(const LogFile&) = delete;

  // Appends to `file` from now on, or to standard output if it is empty. Reopen the same path
  // after a rotation.
  [[nodiscard]] Expected<void> open(const std::filesystem::path& file);
  void append(std::string_view lines);
  [[nodiscard]] std::uint64_t get_dropped_line_count() const;

 private:
  struct State;
  std::shared_ptr<State> state_;  // shared with the thread, which may outlive this object
};

}  // namespace holdpoint::telemetry
