#pragma once

#include <expected>
#include <filesystem>
#include <memory>
#include <string>

#include "gateway/runtime/deployment.hpp"

namespace holdpoint::runtime {

// The running gateway: its threads, listeners, approval service and ledger. One per process.
class Gateway {
 public:
  // Returns once calls are being served. Installs the signal handlers for run_until_signal().
  static std::expected<std::unique_ptr<Gateway>, LoadError> start(
      const std::filesystem::path& config_file, config::Environment environment = {});

  // Drains: finishes active calls and sends, and answers held callers with `approval_pending`.
  ~Gateway();

  // Returns the listeners' URLs, such as http://127.0.0.1:8480.
  [[nodiscard]] const config::PublicUrl& get_addresses() const;

  // Reloads on SIGHUP or when a file changes, and returns on SIGINT or SIGTERM.
  void run_until_signal();

 private:
  class Impl;
  explicit Gateway(std::unique_ptr<Impl> impl);
  std::unique_ptr<Impl> impl_;
};

}  // namespace holdpoint::runtime
