#include "policy/yaml/rewrite.hpp"

#include <fmt/format.h>
#include <re2/re2.h>

#include <algorithm>
#include <map>
#include <span>
#include <vector>

#include "policy/base/ascii.hpp"

namespace holdpoint::yaml {
namespace {

using Kind = Node::Kind;

bool is_same_value(const Node& a, const Node& b) {
  const auto is_same_member = [](const Member& x, const Member& y) {
    return x.key == y.key && is_same_value(x.value, y.value);
  };
  return a.kind == b.kind && a.text == b.text &&
         std::ranges::equal(a.items, b.items, is_same_value) &&
         std::ranges::equal(a.members, b.members, is_same_member);
}

bool fits_one_line(const Node& node) {
  return node.kind == Kind::scalar || (node.kind == Kind::map && node.flow) ||
         (node.kind == Kind::list && std::ranges::count(node.items, Kind::map, &Node::kind) == 0);
}

std::string format_flow_style(const Node& node) {
  if (node.kind == Kind::scalar) {
    const bool digits = !node.quoted && ascii::parse_integer<std::uint64_t>(node.text);
    const bool typed = digits || node.is_number() || node.to_integer() || node.to_boolean();
    return typed ? node.text : to_scalar(node.text);
  }
  std::vector<std::string> parts;
  parts.reserve(node.items.size() + node.members.size());
  for (const Node& item : node.items) parts.push_back(format_flow_style(item));
  for (const Member& member : node.members)
    parts.push_back(to_scalar(member.key) + ": " + format_flow_style(member.value));
  const auto inside = fmt::format("{}", fmt::join(parts, ", "));
  return node.kind == Kind::list ? '[' + inside + ']' : '{' + inside + '}';
}

std::string render_item(const Node& item, std::size_t indent);

// Returns complete lines, the first of which starts with `prefix`.
std::string render_member(const Member& member, const std::string& prefix) {
  std::string out = prefix + to_scalar(member.key) + ':';
  if (fits_one_line(member.value)) return out + ' ' + format_flow_style(member.value) + '\n';
  out += '\n';
  for (const Node& item : member.value.items) out += render_item(item, prefix.size() + 2);
  for (const Member& inner : member.value.members)
    out += render_member(inner, std::string(prefix.size() + 2, ' '));
  return out;
}

std::string render_item(const Node& item, std::size_t indent) {
  std::string prefix = std::string(indent, ' ') + "- ";
  if (fits_one_line(item)) return prefix + format_flow_style(item) + '\n';
  std::string out;
  for (const Member& member : item.members)
    out += render_member(member, std::exchange(prefix, std::string(indent + 2, ' ')));
  return out;
}

std::string extract_comment(std::string_view line) {
  static const RE2 commented(R"((?:[^"'#]|"(?:[^"\\]|\\.)*"|'[^']*'|\S#)*?(?:^|\s)(#.*))");
  std::string comment;
  RE2::FullMatch(std::string(line), commented, &comment);
  return comment;
}

// Line indexes are zero-based here, and ranges are half-open.
class Rewriter {
 public:
  explicit Rewriter(std::string_view text) {
    while (!text.empty()) {
      const auto [line, rest] = ascii::split_once(text, '\n');
      lines_.push_back(std::string(line) + '\n');
      text = rest;
    }
  }

  std::string rewrite_lines(const Node& original, const Node& desired) {
    change_map(original, desired, 0, find_block_end(get_line_index(original.at), 0, "", true));
    std::string out;
    for (std::size_t i = 0; i <= lines_.size(); ++i) {
      out += inserted_[i];
      if (i < lines_.size()) out += replaced_.contains(i) ? replaced_[i] : lines_[i];
    }
    return out;
  }

 private:
  static std::size_t get_line_index(Position at) { return static_cast<std::size_t>(at.line - 1); }
  static std::size_t get_indent(Position at) { return static_cast<std::size_t>(at.column - 1); }

  // Returns the end of the block that starts on line `first` at `indent`, excluding trailing
  // comments. A line at the same indent continues the block if it starts with one of
  // `continuation_characters`.
  [[nodiscard]] std::size_t find_block_end(std::size_t first, std::size_t indent,
                                           std::string_view continuation_characters,
                                           bool is_root = false) const {
    std::size_t end = first + 1;
    for (std::size_t i = end; i < lines_.size(); ++i) {
      const std::string& line = lines_[i];
      const auto start = line.find_first_not_of(" \t\n");
      if (start == line.npos || line[start] == '#') continue;
      const bool inside =
          start > indent ||
          (start == indent &&
           (is_root || continuation_characters.find(line[start]) != continuation_characters.npos));
      if (!inside || line.starts_with("...")) break;
      end = i + 1;
    }
    return end;
  }

  // The text of an aliased value is at its anchor, outside this range.
  static bool is_block_within(const Node& node, std::size_t first, std::size_t end) {
    if (node.flow || (node.items.empty() && node.members.empty())) return false;
    const auto line =
        get_line_index(node.kind == Kind::list ? node.items[0].at : node.members[0].at);
    return line >= first && line < end;
  }

  void replace_range(std::size_t first, std::size_t end, const std::string& text) {
    for (std::size_t i = first; i < end; ++i) replaced_[i] = i == first ? text : "";
  }

  void replace_keeping_comments(std::size_t first, std::size_t end, std::string text,
                                std::size_t indent) {
    std::string above;
    for (std::size_t i = first; i < end; ++i) {
      const auto comment = extract_comment(ascii::split_once(lines_[i], '\n').first);
      if (comment.empty()) continue;
      if (i == first && !text.empty()) {
        text.insert(text.find('\n'), "  " + comment);
      } else {
        above += std::string(indent, ' ') + comment + '\n';
      }
    }
    replace_range(first, end, above + text);
  }

  void change_map(const Node& original, const Node& desired, std::size_t first, std::size_t end) {
    const std::size_t indent = get_indent(original.members[0].at);
    const auto is_own = [&](const Member& member) {
      return get_line_index(member.at) >= first && get_line_index(member.at) < end &&
             get_indent(member.at) == indent;
    };
    for (const Member& member : original.members) {
      if (is_own(member)) change_member(member, desired.find_member(member.key));
    }
    for (const Member& member : desired.members) {
      const auto old = std::ranges::find(original.members, member.key, &Member::key);
      if (old == original.members.end() ||
          (!is_own(*old) && !is_same_value(old->value, member.value))) {
        inserted_[end] += render_member(member, std::string(indent, ' '));
      }
    }
  }

  void change_member(const Member& original, const Node* desired) {
    if (desired != nullptr && is_same_value(original.value, *desired)) return;
    const std::size_t first = get_line_index(original.at), indent = get_indent(original.at);
    const std::size_t end = find_block_end(first, indent, "-]}");
    const std::string prefix = lines_[first].substr(0, indent);
    if (desired == nullptr) {
      return replace_range(
          first, end,
          ascii::trim(prefix).empty() ? "" : prefix.substr(0, prefix.rfind('-') + 1) + '\n');
    }
    if (is_block_within(original.value, first, end)) {
      if (original.value.kind == Kind::list && desired->kind == Kind::list)
        return change_list(original.value, *desired, end);
      if (original.value.kind == desired->kind)
        return change_map(original.value, *desired, first + 1, end);
      if (wrap_in_list(original.value, *desired, first + 1, end)) return;
    }
    replace_keeping_comments(first, end, render_member({original.key, {}, *desired}, prefix),
                             indent);
  }

  // A map that becomes one item of a list keeps its lines.
  bool wrap_in_list(const Node& original, const Node& desired, std::size_t first, std::size_t end) {
    const auto kept = std::ranges::find_if(
        desired.items, [&](const Node& item) { return is_same_value(original, item); });
    if (kept == desired.items.end()) return false;
    const std::size_t indent = get_indent(original.members[0].at);
    for (auto item = desired.items.begin(); item != desired.items.end(); ++item) {
      if (item != kept) inserted_[item < kept ? first : end] += render_item(*item, indent);
    }
    bool marked = false;
    for (std::size_t i = first; i < end; ++i) {
      const auto content = ascii::trim(lines_[i]);
      if (content.empty() || (!marked && content.starts_with('#'))) continue;
      replaced_[i] = std::exchange(marked, true) ? "  " + lines_[i]
                                                 : std::string(lines_[i]).insert(indent, "- ");
    }
    return true;
  }

  void change_list(const Node& original, const Node& desired, std::size_t list_end) {
    std::vector<std::size_t> starts;  // the line of each item's dash
    for (const Node& item : original.items) {
      std::size_t line = get_line_index(item.at);
      while (line > 0 && !ascii::trim(lines_[line]).starts_with('-')) --line;
      starts.push_back(line);
    }
    const std::size_t indent = lines_[starts[0]].find('-');
    std::span old_items(original.items), new_items(desired.items);
    const auto trim_while_same = [&](auto pick, std::size_t offset) {
      while (!old_items.empty() && !new_items.empty() &&
             is_same_value(pick(old_items), pick(new_items))) {
        old_items = old_items.subspan(offset, old_items.size() - 1);
        new_items = new_items.subspan(offset, new_items.size() - 1);
      }
    };
    trim_while_same([](auto items) -> const Node& { return items.front(); }, 1);
    trim_while_same([](auto items) -> const Node& { return items.back(); }, 0);

    const auto at = static_cast<std::size_t>(old_items.data() - original.items.data());
    std::string text;
    for (const Node& item : new_items) text += render_item(item, indent);
    if (old_items.empty()) {
      // Insert before the comments that precede the next item.
      std::size_t line = at == starts.size() ? list_end : starts[at];
      while (at < starts.size() && ascii::trim(lines_[line - 1]).starts_with('#')) --line;
      inserted_[line] += text;
      return;
    }
    const std::size_t first = starts[at],
                      end = find_block_end(starts[at + old_items.size() - 1], indent, "]}");
    if (new_items.empty()) return replace_range(first, end, "");
    if (old_items.size() == 1 && new_items.size() == 1 && old_items[0].kind == Kind::map &&
        is_block_within(old_items[0], first, end)) {
      return change_map(old_items[0], new_items[0], first, end);
    }
    replace_keeping_comments(first, end, text, indent);
  }

  std::vector<std::string> lines_;
  std::map<std::size_t, std::string> replaced_;
  std::map<std::size_t, std::string> inserted_;  // before the line
};

}  // namespace

std::string rewrite_document(std::string_view text, const Node& original, const Node& desired) {
  return Rewriter(text).rewrite_lines(original, desired);
}

}  // namespace holdpoint::yaml
