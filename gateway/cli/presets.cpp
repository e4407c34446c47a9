#include "gateway/cli/presets.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <ranges>

#include "gateway/cli/policy_command.hpp"
#include "gateway/embedded/embedded_files.hpp"
#include "policy/base/ascii.hpp"
#include "policy/base/file.hpp"
#include "policy/base/json_writer.hpp"
#include "policy/base/printable.hpp"

namespace holdpoint::cli {
namespace {

std::string_view get_preset_name(const EmbeddedFile& file) {
  return file.name.substr(0, file.name.find('.'));
}

Exit add_presets_to_file(const Arguments& arguments) {
  const std::filesystem::path file = arguments.get_value("--policy");
  const auto extended = extend_policy(file, arguments.get_all("PRESET"), arguments);
  if (!extended) return extended.error();
  const bool should_write = !arguments.has("--dry-run");
  if (should_write) {
    const auto written = write_file(file, extended->bytes);
    if (!written) return report_error(Exit::refused, written.error().message);
  }
  if (arguments.has("--json")) {
    std::string out;
    JsonWriter json(out);
    json.begin_object().write_field("written", should_write);
    json.write_array_field("apis", extended->api_names);
    json.write_array_field("variables", extended->variable_names);
    json.write_field("lines", extended->added_text).end_object();
    fmt::print("{}\n", out);
  } else if (should_write) {
    fmt::print("Added {} to {}.\n{}", fmt::join(extended->api_names, ", "), file.string(),
               format_variable_hint(*extended));
  } else {
    fmt::print("{}Nothing was written.\n", extended->added_text);
  }
  return Exit::success;
}

}  // namespace

std::string format_preset_help(std::string_view prefix) {
  const auto names =
      get_preset_files() | std::views::transform(get_preset_name) | std::ranges::to<std::vector>();
  return fmt::format("{}{}", prefix, fmt::join(names, ", "));
}

std::expected<policy::ExtendedPolicy, Exit> extend_policy(const std::filesystem::path& file,
                                                          std::span<const std::string> preset_names,
                                                          const Arguments& arguments) {
  const auto files = get_preset_files();
  std::vector<std::string_view> presets;
  for (const std::string& name : preset_names) {
    const auto found = std::ranges::find(files, ascii::to_lower(name), get_preset_name);
    if (found == files.end()) {
      const auto prefix = fmt::format("unknown preset {}; expected one of ", quote_text(name));
      return std::unexpected(report_error(Exit::usage, format_preset_help(prefix)));
    }
    if (!std::ranges::contains(presets, found->content)) presets.push_back(found->content);
  }
  const auto bytes = exists(file) ? read_file(file) : std::string(empty_policy);
  if (!bytes) return std::unexpected(report_invalid_input(bytes.error(), arguments));
  return policy::add_presets(*bytes, file, presets).transform_error([&](const auto& error) {
    return error.cause == policy::EditError::Cause::file
               ? report_invalid_input({error.message}, arguments)
               : report_error(Exit::refused, error.message);
  });
}

std::string format_variable_hint(const policy::ExtendedPolicy& extended) {
  return fmt::format("Set {}, and start `holdpoint serve` in the directory of holdpoint.yaml.\n",
                     fmt::join(extended.variable_names, ", "));
}

Command make_policy_add_command() {
  return {"add",
          "Add a preset's APIs to the policy, and keep the rest of the file",
          {{.name = "PRESET",
            .help = format_preset_help("One or more of "),
            .arity = Option::Arity::many,
            .required = true},
           make_policy_file_option("--policy"),
           {"--dry-run", "Print the added lines and write nothing", Option::Arity::none},
           make_json_option()},
          add_presets_to_file};
}

}  // namespace holdpoint::cli
