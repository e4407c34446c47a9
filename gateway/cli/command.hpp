#pragma once

#include <cstdint>
#include <functional>
#include <map>
#include <string>
#include <string_view>
#include <vector>

// Commands are plain data, so that only main.cpp compiles CLI11 and completion is generated.
namespace holdpoint::cli {

enum class Exit : std::uint8_t { success = 0, refused = 1, usage = 2, invalid_file = 3 };

struct Option {
  enum class Arity : std::uint8_t { none, one, many };

  std::string name;  // "--config", or "FILE" for a positional argument
  std::string help;
  Arity arity = Arity::one;
  bool required = false;
  std::string default_value;  // the value when it is not given
};

inline Option make_json_option() { return {"--json", "Print JSON", Option::Arity::none}; }
inline Option make_config_option() {
  return {.name = "--config", .help = "The deployment file", .default_value = "holdpoint.yaml"};
}

// The parsed command line, by option name.
class Arguments {
 public:
  using Values = std::map<std::string, std::vector<std::string>, std::less<>>;
  explicit Arguments(Values values) : values_(std::move(values)) {}

  [[nodiscard]] bool has(std::string_view name) const { return values_.contains(name); }
  [[nodiscard]] std::vector<std::string> get_all(std::string_view name) const {
    const auto found = values_.find(name);
    return found == values_.end() ? std::vector<std::string>{} : found->second;
  }
  // Empty if the option was not given and has no default value.
  [[nodiscard]] std::string get_value(std::string_view name) const {
    return has(name) ? get_all(name).back() : "";
  }

 private:
  Values values_;
};

struct Command {
  std::string name, help;
  std::vector<Option> options;
  std::function<Exit(const Arguments&)> run;  // empty for a group of subcommands
  std::vector<Command> subcommands;
};

Command make_agents_command();
Command make_approvals_command();
Command make_budgets_command();
Command make_complete_command();
Command make_demo_command();
Command make_init_command();
Command make_keys_command();
Command make_ledger_command();
Command make_policy_command();
Command make_run_command();
Command make_serve_command();

// The top-level commands, in the order that --help prints them.
std::vector<Command> list_commands();

// Returns the trimmed value, or an empty string if the variable is unset.
std::string get_env_variable(const std::string& name);

// Prints "holdpoint: message" on standard error, and returns `code`.
Exit report_error(Exit code, std::string_view message);

}  // namespace holdpoint::cli

namespace holdpoint::eval {
cli::Command make_eval_command();
}
