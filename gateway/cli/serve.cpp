#include <fmt/format.h>

#include "gateway/cli/command.hpp"
#include "gateway/runtime/gateway.hpp"
#include "gateway/telemetry/notice.hpp"

namespace holdpoint::cli {
namespace {

Exit run_serve(const Arguments& arguments) {
  const auto gateway = runtime::Gateway::start(arguments.get_value("--config"));
  if (!gateway) {
    const auto& [invalid_file, message] = gateway.error();
    return report_error(invalid_file ? Exit::invalid_file : Exit::refused, message);
  }
  const auto& [agents, approvers] = (*gateway)->get_addresses();
  telemetry::log_notice(fmt::format("serving agents on {} and approvers on {}", agents, approvers));
  (*gateway)->run_until_signal();
  telemetry::log_notice("draining");
  return Exit::success;
}

}  // namespace

Command make_serve_command() {
  return Command{.name = "serve",
                 .help = "Run the gateway",
                 .options = {make_config_option()},
                 .run = run_serve};
}

}  // namespace holdpoint::cli
