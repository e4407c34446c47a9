#include "gateway/config/key_lines.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <vector>

#include "policy/base/ascii.hpp"
#include "policy/base/crypto.hpp"
#include "policy/base/encoding.hpp"
#include "policy/yaml/parse.hpp"

namespace holdpoint::config {
namespace {

constexpr auto not_found = std::string::npos;

// A file's text and its parsed YAML, whose nodes give positions in the text.
struct ConfigText {
  explicit ConfigText(std::string_view original) : text(original) {
    yaml::Diagnostics unused("");
    root = yaml::parse_document(text, unused).value_or(yaml::Node());
    if (text.find("\r\n") != not_found) newline = "\r\n";
  }

  [[nodiscard]] std::size_t find_next_line(std::size_t at) const {
    return std::min(text.find('\n', at), text.size() - 1) + 1;
  }
  [[nodiscard]] std::size_t find_line_start(std::size_t at) const {
    return at == 0 ? 0 : text.rfind('\n', at - 1) + 1;
  }

  [[nodiscard]] std::size_t get_offset(yaml::Position position) const {
    std::size_t at = text.starts_with("\xEF\xBB\xBF") ? 3 : 0;
    for (int line = 1; line < position.line; ++line) at = find_next_line(at);
    return std::min(at + static_cast<std::size_t>(position.column - 1), text.size());
  }

  struct Lines {
    std::size_t begin, end, indent;
  };
  // The whole lines of a block list's item: from its dash to the last that is indented further.
  [[nodiscard]] Lines find_item_lines(const yaml::Node& item) const {
    const std::size_t dash = std::min(text.rfind('-', get_offset(item.at)), text.size());
    Lines lines{find_line_start(dash), find_next_line(dash), dash - find_line_start(dash)};
    for (std::size_t at = lines.end; at < text.size(); at = find_next_line(at)) {
      const auto line = std::string_view(text).substr(at, find_next_line(at) - at);
      if (ascii::trim(line).empty() || ascii::trim(line).starts_with('#')) continue;
      if (line.find_first_not_of(' ') <= lines.indent) break;
      lines.end = find_next_line(at);
    }
    return lines;
  }

  void insert_line(std::size_t at, std::string_view line) {
    const bool lacks_newline = at > 0 && text[at - 1] != '\n';
    text.insert(at, fmt::format("{}{}{}", lacks_newline ? newline : "", line, newline));
  }

  std::string text;
  yaml::Node root;
  std::string_view newline = "\n";
};

std::string format_flow_list(const std::vector<std::string>& items) {
  std::vector<std::string> scalars;
  scalars.reserve(items.size());
  for (const auto& item : items) scalars.push_back(yaml::to_scalar(item));
  return fmt::format("[{}]", fmt::join(scalars, ", "));
}

Expected<std::string> verify_edit(std::string text, const Config& config,
                                  const std::vector<Key>& expected_keys) {
  const auto edited = parse_keys(text);
  if (edited && std::ranges::is_permutation(*edited, expected_keys)) return text;
  return std::unexpected(Error{
      fmt::format("{}: its keys are written in a way that this command cannot edit, such as in "
                  "UTF-16, with bare CR line ends or through an alias",
                  config.file.string())});
}

}  // namespace

std::string generate_key_secret(Key& key) {
  std::string secret = "hp_" + to_hex(generate_random_bytes(24));
  key.sha256 = to_hex(compute_sha256(secret));
  return secret;
}

std::string to_yaml(const Key& key) {
  std::string line = fmt::format("{{{}: {}", to_string(key.kind), yaml::to_scalar(key.name));
  if (!key.acts_for.empty()) line += ", acts_for: " + yaml::to_scalar(key.acts_for);
  if (!key.apis.empty()) line += ", apis: " + format_flow_list(key.apis);
  if (!key.roles.empty()) line += ", roles: " + format_flow_list(key.roles);
  if (!key.tenant.empty()) line += ", tenant: " + yaml::to_scalar(key.tenant);
  return line + fmt::format(", sha256: \"{}\"}}", key.sha256);
}

Expected<std::string> insert_key_line(std::string_view text, const Config& config, const Key& key) {
  ConfigText config_text(text);
  const std::string item = to_yaml(key);
  const yaml::Node* const list = config_text.root.find_member("keys");
  if (list == nullptr && config_text.root.flow) {
    config_text.text.insert(config_text.get_offset(config_text.root.at) + 1,
                            fmt::format("keys: [{}], ", item));
  } else if (list == nullptr) {
    config_text.insert_line(config_text.text.size(),
                            fmt::format("keys:{}  - {}", config_text.newline, item));
  } else if (!list->flow) {
    const auto last = config_text.find_item_lines(list->items.back());
    config_text.insert_line(last.end, fmt::format("{:{}}- {}", "", last.indent, item));
  } else if (const auto open = config_text.get_offset(list->at);
             !config_text.root.flow && config_text.text.compare(open - 1, 3, " []") == 0) {
    config_text.insert_line(config_text.find_next_line(open), "  - " + item);
    config_text.text.erase(open - 1, 3);
  } else {
    config_text.text.insert(open + 1, item + (list->items.empty() ? "" : ", "));
  }
  std::vector<Key> expected_keys = config.keys;
  expected_keys.push_back(key);
  return verify_edit(std::move(config_text.text), config, expected_keys);
}

Expected<std::string> remove_key_line(std::string_view text, const Config& config,
                                      std::size_t index) {
  if (!is_valid_yaml(text)) {
    const std::string_view section = find_section_text(text, "keys");
    const auto offset = static_cast<std::size_t>(section.data() - text.data());
    return remove_key_line(section, config, index).transform([&](const std::string& edited) {
      return std::string(text).replace(offset, section.size(), edited);
    });
  }
  ConfigText config_text(text);
  const auto& member = *std::ranges::find(config_text.root.members, "keys", &yaml::Member::key);
  const yaml::Node& item = member.value.items.at(index);
  if (member.value.flow) {
    const std::size_t begin = config_text.get_offset(item.at);
    const std::size_t next =
        config_text.text.find_first_not_of(" ,", config_text.text.find('}', begin) + 1);
    config_text.text.erase(begin, next - begin);
  } else {
    const auto lines = config_text.find_item_lines(item);
    config_text.text.erase(lines.begin, lines.end - lines.begin);
    const std::size_t colon = config_text.text.find(':', config_text.get_offset(member.at));
    if (config.keys.size() == 1 && colon != not_found) config_text.text.insert(colon + 1, " []");
  }
  std::vector<Key> expected_keys = config.keys;
  expected_keys.erase(expected_keys.begin() + static_cast<std::ptrdiff_t>(index));
  return verify_edit(std::move(config_text.text), config, expected_keys);
}

}  // namespace holdpoint::config
