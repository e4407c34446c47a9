#include "policy/yaml/tree_builder.hpp"

#include <fmt/core.h>
#include <yaml-cpp/exceptions.h>

#include <algorithm>
#include <unordered_map>
#include <utility>

#include "policy/base/ascii.hpp"
#include "policy/base/encoding.hpp"
#include "policy/base/printable.hpp"
#include "policy/yaml/parse.hpp"

namespace holdpoint::yaml {
namespace {

constexpr std::string_view core_tag = "tag:yaml.org,2002:";
constexpr std::size_t curly_quote_bytes = 3;

Position to_position(const YAML::Mark& mark) { return {mark.line + 1, mark.column + 1}; }

[[noreturn]] void throw_parse_error(Position at, std::string_view message) {
  YAML::Mark mark;
  mark.line = at.line - 1;
  mark.column = at.column - 1;
  throw YAML::ParserException(mark, std::string(message));
}

void check_tag(Position at, std::string_view tag, std::initializer_list<std::string_view> core) {
  if (tag.empty() || tag == "?" || tag == "!") return;
  if (tag.starts_with(core_tag) &&
      std::ranges::find(core, tag.substr(core_tag.size())) != core.end()) {
    return;
  }
  throw_parse_error(at, fmt::format("the tag {} is not supported; quote text that starts with !",
                                    quote_text(tag)));
}

// True for “a” and for an unclosed “a, but not for prose such as “A” team.
bool is_curly_quoted(std::string_view text) {
  if (!has_curly_quote(text.substr(0, curly_quote_bytes))) return false;
  return !has_curly_quote(text.substr(curly_quote_bytes)) ||
         has_curly_quote(text.substr(text.size() - curly_quote_bytes));
}

// The values of these keys are only displayed, so curly quotes are harmless.
bool is_prose_key(const std::optional<Node>& key) {
  return key && (key->text == "description" || key->text == "summary" || key->text == "title");
}

bool has_misplaced_no_break_space(std::string_view text) {
  return text.starts_with("\u00A0") || text.ends_with("\u00A0") ||
         text.find(":\u00A0") != text.npos;
}

// Word processors replace a list item's hyphen with these characters.
bool starts_with_bullet(std::string_view text) {
  return text.starts_with("– ") || text.starts_with("— ") || text.starts_with("• ");
}

std::size_t estimate_bytes(const Node& node) {
  std::size_t bytes = 64 + node.text.size();
  for (const Node& item : node.items) bytes += estimate_bytes(item);
  for (const Member& member : node.members)
    bytes += member.key.size() + estimate_bytes(member.value);
  return bytes;
}

// Whether `line` is a key, a list item or a comment, as opposed to continued prose.
bool looks_like_yaml(std::string_view line) {
  line = ascii::trim(line);
  return line.starts_with('#') || line.starts_with('-') || line.find(':') != line.npos;
}

void finish_map(Node& map, std::optional<Node>& merged) {
  std::unordered_map<std::string, int> lines;
  for (const Member& member : map.members) {
    if (const auto [first, added] = lines.emplace(member.key, member.at.line); !added) {
      throw_parse_error(member.at, fmt::format("the key {} is repeated; it is first on line {}",
                                               quote_text(member.key), first->second));
    }
  }
  if (!merged) return;
  const auto sources =
      merged->kind == Node::Kind::list ? std::span(merged->items) : std::span(&*merged, 1);
  for (Node& source : sources) {
    if (source.kind != Node::Kind::map)
      throw_parse_error(merged->at, "<< takes a map or a list of maps");
    for (Member& member : source.members) {
      if (lines.emplace(member.key, 0).second) map.members.push_back(std::move(member));
    }
  }
}

}  // namespace

bool has_curly_quote(std::string_view text) {
  return std::ranges::any_of(std::initializer_list<std::string_view>{"“", "”", "‘", "’", "„"},
                             [&](auto curly) { return text.find(curly) != text.npos; });
}

void TreeBuilder::OnDocumentStart(const YAML::Mark& mark) {
  if (std::exchange(started_, true)) {
    throw_parse_error(
        to_position(mark),
        "a second document starts here; the file holds one, so check for --- or wrong "
        "indentation");
  }
}

void TreeBuilder::OnNull(const YAML::Mark& mark, YAML::anchor_t anchor) {
  // yaml-cpp gives a missing value the mark of the following token.
  const bool has_key = !open_.empty() && open_.back().key;
  attach_node({.at = has_key ? open_.back().key->at : to_position(mark)}, anchor);
}

void TreeBuilder::OnAlias(const YAML::Mark& mark, YAML::anchor_t anchor) {
  const auto found = anchors_.find(anchor);
  if (found == anchors_.end())
    throw_parse_error(to_position(mark), "an alias stands inside its own anchor");
  Node copy = copy_within_budget(found->second);
  copy.at = to_position(mark);
  attach_node(std::move(copy), YAML::NullAnchor);
}

void TreeBuilder::OnScalar(const YAML::Mark& mark, const std::string& tag, YAML::anchor_t anchor,
                           const std::string& value) {
  const Position at = to_position(mark);
  check_tag(at, tag, {"str", "int", "float", "bool"});
  check_indentation(mark);
  const bool quoted = tag == "!" || tag.ends_with(":str");
  if (quoted) {
    last_quote_ = mark;
    check_quote_ends_in_its_block(mark);
    if (!is_utf8(value))
      throw_parse_error(at, "an escape here is not a character; write it as \\uXXXX");
  } else if (open_.empty() || !is_prose_key(open_.back().key)) {
    if (is_curly_quoted(value)) throw_parse_error(at, curly_quotes);
    if (has_misplaced_no_break_space(value)) throw_parse_error(at, no_break_space);
    if (starts_with_bullet(value))
      throw_parse_error(at, "a list item starts with a plain hyphen: -");
  }
  attach_node({.kind = Node::Kind::scalar, .quoted = quoted, .at = at, .text = value}, anchor);
}

void TreeBuilder::OnSequenceStart(const YAML::Mark& mark, const std::string& tag,
                                  YAML::anchor_t anchor, YAML::EmitterStyle::value style) {
  open_collection(Node::Kind::list, mark, tag, anchor, style);
}

void TreeBuilder::OnMapStart(const YAML::Mark& mark, const std::string& tag, YAML::anchor_t anchor,
                             YAML::EmitterStyle::value style) {
  open_collection(Node::Kind::map, mark, tag, anchor, style);
}

void TreeBuilder::open_collection(Node::Kind kind, const YAML::Mark& mark, const std::string& tag,
                                  YAML::anchor_t anchor, YAML::EmitterStyle::value style) {
  const Position at = to_position(mark);
  check_tag(at, tag, {kind == Node::Kind::map ? "map" : "seq"});
  check_indentation(mark);
  if (open_.size() == max_depth)
    throw_parse_error(at, fmt::format("nested more than {} deep", max_depth));
  open_.push_back({{.kind = kind, .flow = style == YAML::EmitterStyle::Flow, .at = at}, anchor});
}

void TreeBuilder::close_collection() {
  OpenCollection finished = std::move(open_.back());
  open_.pop_back();
  if (finished.node.kind == Node::Kind::map) finish_map(finished.node, finished.merged);
  attach_node(std::move(finished.node), finished.anchor);
}

void TreeBuilder::attach_node(Node node, YAML::anchor_t anchor) {
  if (anchor != YAML::NullAnchor) anchors_[anchor] = copy_within_budget(node);
  if (open_.empty()) {
    root_ = std::move(node);
    return;
  }
  OpenCollection& parent = open_.back();
  if (parent.node.kind == Node::Kind::list) {
    parent.node.items.push_back(std::move(node));
    return;
  }
  if (!parent.key) {
    if (node.kind != Node::Kind::scalar) {
      throw_parse_error(node.at, "a key must be text; put quotes around a value that has braces");
    }
    parent.key = std::move(node);
    return;
  }
  Node key = std::move(*parent.key);
  parent.key.reset();
  if (key.text != "<<" || key.quoted) {
    parent.node.members.push_back({std::move(key.text), key.at, std::move(node)});
  } else if (std::exchange(parent.merged, std::move(node))) {
    throw_parse_error(key.at, "the key << is repeated; merge several maps with <<: [*a, *b]");
  }
}

Node TreeBuilder::copy_within_budget(const Node& node) {
  copied_bytes_ += estimate_bytes(node);
  if (copied_bytes_ > max_alias_bytes) {
    throw_parse_error(node.at,
                      fmt::format("aliases expand to more than {} MiB", max_alias_bytes >> 20U));
  }
  return node;
}

// yaml-cpp counts a tab as one space, which can move a key into another block.
void TreeBuilder::check_indentation(const YAML::Mark& mark) const {
  if (open_.empty() || open_.back().node.flow) return;
  const auto before = text_.substr(static_cast<std::size_t>(mark.pos - mark.column),
                                   static_cast<std::size_t>(mark.column));
  if (before.substr(0, before.find_first_not_of(" \t")).find('\t') != before.npos) {
    throw_parse_error({mark.line + 1, 1}, tab_indent);
  }
}

// An unclosed quote can be closed by a later quote, which hides the keys in between.
void TreeBuilder::check_quote_ends_in_its_block(const YAML::Mark& mark) const {
  auto at = static_cast<std::size_t>(mark.pos);
  const char quote_character = text_[at];
  if ((quote_character != '"' && quote_character != '\'') || open_.empty() ||
      open_.back().node.flow)
    return;
  const OpenCollection& parent = open_.back();
  const int block_column = parent.key ? parent.key->at.column : parent.node.at.column;
  for (++at; at + 1 < text_.size(); ++at) {
    const auto pair = text_.substr(at, 2);
    if (quote_character == '"' ? pair == "\\\"" || pair == "\\\\" : pair == "''") {
      ++at;
    } else if (text_[at] == quote_character) {
      return;
    } else if (text_[at] == '\n') {
      const auto line = ascii::split_once(text_.substr(at + 1), '\n').first;
      if (std::cmp_less(line.find_first_not_of(' '), block_column) && looks_like_yaml(line)) {
        throw_parse_error(to_position(mark), unclosed_quote);
      }
    }
  }
}

}  // namespace holdpoint::yaml
