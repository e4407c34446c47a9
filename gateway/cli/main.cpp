#include <CLI/App.hpp>
#include <CLI/Config.hpp>
#include <CLI/Formatter.hpp>
#include <csignal>

#include "gateway/cli/command.hpp"
#include "gateway/sandbox/process.hpp"

// For jemalloc. Without huge pages, page faults dominate the cost of a large body.
extern "C" {
const char* malloc_conf = "thp:always";
}

namespace holdpoint::cli {
namespace {

void declare_in_parser(CLI::App& app, const Option& option) {
  if (option.arity == Option::Arity::none) {
    app.add_flag(option.name)->description(option.help);
    return;
  }
  auto* added = app.add_option(option.name)->description(option.help)->required(option.required);
  added->default_str(option.default_value);
  if (option.arity != Option::Arity::many) return;
  added->take_all();
  if (!option.name.starts_with('-')) added->expected(1, -1)->allow_extra_args();
}

Arguments collect_arguments(const CLI::App& app, const Command& command) {
  Arguments::Values values;
  for (const auto& option : command.options) {
    const auto& parsed = app.get_option(option.name)->results();
    if (!parsed.empty()) {
      for (auto& word : values[option.name] = parsed) std::erase(word, '\0');
    } else if (!option.default_value.empty()) {
      values[option.name] = {option.default_value};
    }
  }
  return Arguments(std::move(values));
}

void declare_in_parser(CLI::App& parent, const Command& command, Exit& exit) {
  auto* app = parent.add_subcommand(command.name, command.help);
  for (const auto& option : command.options) declare_in_parser(*app, option);
  for (const auto& subcommand : command.subcommands) declare_in_parser(*app, subcommand, exit);
  app->require_subcommand(command.run ? 0 : 1, 1);
  app->callback([app, &command, &exit] {
    if (app->get_subcommands().empty()) exit = command.run(collect_arguments(*app, command));
  });
}

// CLI11 takes the arguments in reverse order, and would split one such as [1,2] at its commas. To
// prevent that, each argument after `--` gets a trailing NUL, which is removed later.
std::vector<std::string> build_argument_list(int argc, char** argv) {
  std::vector<std::string> words;
  bool literal = false;
  for (int i = 1; i < argc; ++i) {
    words.emplace_back(argv[i]).append(literal ? 1 : 0, '\0');
    literal = literal || words.back() == "--";
  }
  return {words.rbegin(), words.rend()};
}

Exit run_command_line(int argc, char** argv) {
  CLI::App app("An outbound API gateway that holds risky calls until a person approves them.",
               "holdpoint");
  app.set_version_flag("--version", "holdpoint " HOLDPOINT_VERSION);
  app.require_subcommand(1);
  Exit exit = Exit::success;
  const auto commands = list_commands();
  for (const auto& command : commands) declare_in_parser(app, command, exit);
  try {
    app.parse(build_argument_list(argc, argv));
  } catch (const CLI::ParseError& error) {
    return app.exit(error) == 0 ? Exit::success : Exit::usage;
  }
  if (std::fflush(stdout) != 0 || std::ferror(stdout) != 0) {
    return report_error(Exit::refused, "cannot write to standard output");
  }
  return exit;
}

}  // namespace
}  // namespace holdpoint::cli

int main(int argc, char** argv) {
  using holdpoint::cli::Exit;
  std::signal(SIGXFSZ, SIG_IGN);  // a file past its size limit is a failed write, not a crash
  try {
    if (argc > 2 && argv[1] == holdpoint::sandbox::init_argument) {
      return holdpoint::sandbox::run_init(argv + 2);
    }
    return static_cast<int>(holdpoint::cli::run_command_line(argc, argv));
  } catch (const std::exception& error) {
    return static_cast<int>(holdpoint::cli::report_error(Exit::refused, error.what()));
  }
}
