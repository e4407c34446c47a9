#include <cstdint>
#include <cstdlib>

#include "gateway/cli/command.hpp"
#include "gateway/config/environment.hpp"
#include "gateway/demo/demo_directory.hpp"
#include "gateway/demo/mock_orders_api.hpp"
#include "gateway/demo/scenario.hpp"
#include "gateway/runtime/gateway.hpp"
#include "policy/base/ascii.hpp"
#include "policy/base/crypto.hpp"
#include "policy/base/encoding.hpp"

namespace holdpoint::cli {
namespace {

config::Environment make_demo_environment(std::string url, std::string key) {
  return config::Environment(
      [url = std::move(url), key = std::move(key)](const char* name) -> const char* {
        if (std::string_view(name) == "SHOP_URL") return url.c_str();
        return std::string_view(name) == "SHOP_KEY" ? key.c_str() : std::getenv(name);
      });
}

Exit run_demo(const Arguments& arguments) {
  const auto agents_port =
      ascii::parse_integer<std::uint16_t>(arguments.get_value("--agents-port"));
  const auto approvers_port =
      ascii::parse_integer<std::uint16_t>(arguments.get_value("--approvers-port"));
  if (!agents_port || !approvers_port || (agents_port == approvers_port && agents_port != 0)) {
    return report_error(Exit::usage,
                        "give two different ports from 1 to 65535, or 0 for any free one");
  }
  demo::DemoDirectory directory;
  const auto keys = directory.write_files(*agents_port, *approvers_port);
  if (!keys) return report_error(Exit::refused, keys.error().message);
  const std::string shop_key = "shop_" + to_hex(generate_random_bytes(16));
  const auto shop = demo::MockOrdersApi::start(shop_key);
  if (!shop) return report_error(Exit::refused, shop.error().message);

  const auto gateway = runtime::Gateway::start(directory.get_path() / "holdpoint.yaml",
                                               make_demo_environment((*shop)->get_url(), shop_key));
  if (!gateway) {
    return report_error(
        Exit::refused,
        gateway.error().message +
            "\nFor other ports, give --agents-port and --approvers-port; 0 takes any free one.");
  }
  const auto& [agents, approvers] = (*gateway)->get_addresses();
  if (const auto result = demo::run_scenario({agents, approvers, directory.get_path()}, *keys);
      !result) {
    return report_error(Exit::refused, result.error().message);
  }
  (*gateway)->run_until_signal();
  return Exit::success;
}

}  // namespace

Command make_demo_command() {
  return {"demo",
          "Run the gateway in front of a small API, and send a gated call through it",
          {{.name = "--agents-port",
            .help = "For calls; 0 takes any free port",
            .default_value = "8480"},
           {.name = "--approvers-port",
            .help = "For the inbox; 0 takes any free port",
            .default_value = "8481"}},
          run_demo};
}

}  // namespace holdpoint::cli
