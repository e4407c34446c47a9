#include <fmt/core.h>

#include <algorithm>

#include "gateway/cli/command.hpp"

namespace holdpoint::cli {
namespace {

Exit print_completions(const Arguments& arguments) {
  auto words = arguments.get_all("WORDS");
  const std::string prefix = arguments.get_value("WORDS");
  if (!words.empty()) words.pop_back();

  const Command root{.subcommands = list_commands()};
  const Command* command = &root;
  for (const auto& word : words) {
    const auto found = std::ranges::find(command->subcommands, word, &Command::name);
    if (found != command->subcommands.end()) command = &*found;
  }
  const auto print_if_matching = [&](std::string_view name) {
    if (name.starts_with(prefix)) fmt::print("{}\n", name);
  };
  for (const auto& subcommand : command->subcommands) print_if_matching(subcommand.name);
  if (!prefix.starts_with('-')) return Exit::success;
  for (const auto& option : command->options) print_if_matching(option.name);
  print_if_matching("--help");
  return Exit::success;
}

}  // namespace

Command make_complete_command() {
  return Command{"complete",
                 "List what the last word may be, for the shell's completion",
                 {{"WORDS", "The command line so far, after --", Option::Arity::many}},
                 print_completions};
}

}  // namespace holdpoint::cli
