#include "gateway/cli/command.hpp"

#include <fmt/core.h>

#include <cstdlib>

#include "policy/base/ascii.hpp"

namespace holdpoint::cli {

std::vector<Command> list_commands() {
  return {make_agents_command(),   make_approvals_command(), make_budgets_command(),
          make_complete_command(), make_demo_command(),      eval::make_eval_command(),
          make_init_command(),     make_keys_command(),      make_ledger_command(),
          make_policy_command(),   make_run_command(),       make_serve_command()};
}

std::string get_env_variable(const std::string& name) {
  const char* const value = std::getenv(name.c_str());
  return std::string(ascii::trim(value != nullptr ? value : ""));
}

Exit report_error(Exit code, std::string_view message) {
  fmt::print(stderr, "holdpoint: {}\n", message);
  return code;
}

}  // namespace holdpoint::cli
