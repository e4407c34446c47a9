#include "policy/edit/preset.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <ranges>

#include "policy/base/ascii.hpp"
#include "policy/load/load.hpp"
#include "policy/yaml/parse.hpp"

namespace holdpoint::policy {
namespace {

using TextLines = std::vector<std::string>;

TextLines split_text_lines(std::string_view text) {
  if (text.ends_with('\n')) text.remove_suffix(1);
  return text | std::views::split('\n') | std::ranges::to<TextLines>();
}

void collect_variable_names(const yaml::Node& node, std::set<std::string>& names) {
  for (const yaml::Member& member : node.members) {
    if (member.key.ends_with("_env")) names.insert(member.value.text);
    collect_variable_names(member.value, names);
  }
}

struct InsertionPoint {
  std::size_t line_index = 0;
  std::size_t indent = 0;  // of an API's name
};

// Finds the end of the `apis` block. Adds the key to `lines` if it is missing, and removes an
// empty `{}` after it.
InsertionPoint prepare_apis_block(const yaml::Node& root, TextLines& lines) {
  const std::size_t root_indent = root.members.empty() ? 0 : root.members[0].at.column - 1;
  const auto apis = std::ranges::find(root.members, "apis", &yaml::Member::key);
  if (apis == root.members.end()) {
    if (lines.size() == 1 && lines[0].empty()) lines.clear();
    lines.push_back(std::string(root_indent, ' ') + "apis:");
    return {lines.size(), root_indent + 2};
  }
  const auto key_index = static_cast<std::size_t>(apis->at.line - 1);
  InsertionPoint point{key_index + 1, root_indent + 2};
  if (const auto braces = lines[key_index].find(" {}");
      apis->value.flow && braces != std::string::npos) {
    lines[key_index].erase(braces, 3);
  }
  if (!apis->value.members.empty()) point.indent = apis->value.members[0].at.column - 1;
  for (std::size_t i = key_index + 1; i < lines.size(); ++i) {
    const auto indent = lines[i].find_first_not_of(" \t");
    if (indent == std::string::npos) continue;
    if (indent > root_indent) {
      point.line_index = i + 1;
    } else if (lines[i][indent] != '#') {
      break;
    }
  }
  return point;
}

// The preset's lines after `apis:`, with each API's name at `indent`.
std::string indent_preset(std::string_view preset, std::size_t indent) {
  std::string text;
  for (const std::string& line : split_text_lines(preset) | std::views::drop(1)) {
    if (!line.empty()) text.append(indent, ' ').append(line, 2);
    text += '\n';
  }
  return text;
}

}  // namespace

std::expected<ExtendedPolicy, EditError> add_presets(std::string_view bytes,
                                                     const std::filesystem::path& file,
                                                     std::span<const std::string_view> presets) {
  const auto make_error = [](EditError::Cause cause, std::string message) {
    return std::unexpected(EditError{cause, std::move(message)});
  };
  yaml::Diagnostics diagnostics(file.string());
  const auto text = yaml::decode_text(bytes, diagnostics);
  const auto root = text ? yaml::parse_document(*text, diagnostics) : std::nullopt;
  if (!text || !root) return make_error(EditError::Cause::file, diagnostics.to_error().message);
  const yaml::Node* apis = root->find_member("apis");
  const bool has_apis = apis != nullptr && !apis->members.empty();
  if (has_apis || (root->kind != yaml::Node::Kind::null && root->kind != yaml::Node::Kind::map)) {
    const auto original = compile_policy(*root, file);
    if (!original) return make_error(EditError::Cause::file, original.error().message);
  }
  if (root->flow || (has_apis && apis->flow)) {
    return make_error(EditError::Cause::layout,
                      "`apis` is written as JSON or in brackets; rewrite it in YAML's block style");
  }

  TextLines lines = split_text_lines(*text);
  const auto [line_index, indent] = prepare_apis_block(*root, lines);
  ExtendedPolicy extended;
  for (const std::string_view preset : presets) {
    const yaml::Node preset_root = yaml::parse_document(preset, diagnostics).value_or(yaml::Node{});
    for (const yaml::Member& api : preset_root.members.at(0).value.members) {
      if (has_apis && apis->find_member(api.key) != nullptr) {
        return make_error(
            EditError::Cause::layout,
            fmt::format("{} already has an API named \"{}\"; rename or remove it first",
                        file.string(), api.key));
      }
      extended.api_names.push_back(api.key);
    }
    collect_variable_names(preset_root, extended.variable_names);
    if (has_apis || !extended.added_text.empty()) extended.added_text += '\n';
    extended.added_text += indent_preset(preset, indent);
  }
  lines.insert_range(lines.begin() + static_cast<std::ptrdiff_t>(line_index),
                     split_text_lines(extended.added_text));

  const auto new_text = fmt::format("{}\n", fmt::join(lines, "\n"));
  const auto new_root = yaml::parse_document(new_text, diagnostics);
  const auto compiled =
      new_root ? compile_policy(*new_root, file) : std::unexpected(diagnostics.to_error());
  if (!compiled) {
    return make_error(EditError::Cause::layout,
                      "the policy would be invalid with the preset:\n" + compiled.error().message);
  }
  extended.bytes = restore_line_endings(bytes, new_text);
  return extended;
}

}  // namespace holdpoint::policy
