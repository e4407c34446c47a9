#include "policy/body/masked_text.hpp"

#include <re2/re2.h>

#include <algorithm>
#include <vector>

#include "policy/base/ascii.hpp"
#include "policy/base/encoding.hpp"
#include "policy/body/document.hpp"
#include "policy/body/graphql_document.hpp"

namespace holdpoint::policy {
namespace {

// `values` point into `text`, in order. A value nested in an earlier one is skipped.
MaskedText apply_masks(std::string_view text, const std::vector<std::string_view>& values) {
  if (values.empty()) return {};
  std::string masked;
  std::size_t masked_size = 0;
  const char* copied_until = text.begin();
  for (const std::string_view value : values) {
    if (value.begin() < copied_until) continue;
    masked.append(copied_until, value.begin()).append(redacted_text);
    masked_size += value.size();
    copied_until = value.end();
  }
  return {.text = std::move(masked.append(copied_until, text.end())), .masked_size = masked_size};
}

// Returns the parameter list of a form or URL that contains no whitespace; otherwise empty.
std::string_view find_parameters(std::string_view text) {
  static const RE2 start(R"([^=]*[?#])", RE2::Latin1);
  static const RE2 form(R"([\w%+.$&\[\]-]+=)", RE2::Latin1);
  text = ascii::trim(text);
  if (text.find('=') == std::string_view::npos ||
      std::ranges::any_of(text, [](unsigned char c) { return c <= ' '; })) {
    return {};
  }
  re2::StringPiece rest(text.data(), text.size());
  if (RE2::Consume(&rest, start)) return {rest.data(), rest.size()};
  return RE2::Consume(&rest, form) ? text : std::string_view();
}

// The upstream may interpret the text as an address list, a path or a command, so a masked value
// must not contain a separator of those syntaxes.
bool is_one_plain_value(std::string_view value) {
  static const RE2 plain(R"([\w%+.~*!'()=/:{}\[\]-]*)");
  return RE2::FullMatch({value.data(), value.size()}, plain) &&
         value.find("/..") == std::string_view::npos;
}

// The values of the `name=value` pairs whose names are redacted.
std::vector<std::string_view> find_redacted_values(std::string_view pairs,
                                                   std::string_view separators,
                                                   const Redaction& redaction,
                                                   const Redaction::MatchState& state) {
  std::vector<std::string_view> values;
  while (!pairs.empty()) {
    const std::string_view pair(pairs.begin(), std::ranges::find_first_of(pairs, separators));
    const auto [name, value] = ascii::split_once(pair, '=');
    if (!value.empty() && redaction.enter_field(state, form_decode(name)).is_redacted)
      values.push_back(value);
    pairs.remove_prefix(std::min(pair.size() + 1, pairs.size()));
  }
  return values;
}

// The next text, tag, comment or other markup. Empty at the end of input or a syntax error.
std::string_view consume_xml_token(re2::StringPiece& rest) {
  static const RE2 token(R"((?s)[^<]+|<!--.*?-->|<!\[CDATA\[.*?\]\]>|<\?.*?\?>|<!DOCTYPE[^<>]*>|)"
                         R"(<[^!?<>](?:[^<>"']|"[^"<]*"|'[^'<]*')*>)",
                         RE2::Latin1);
  const char* const begin = rest.data();
  return RE2::Consume(&rest, token) ? std::string_view(begin, rest.data()) : std::string_view();
}

std::string_view strip_namespace_prefix(std::string_view name) {
  return name.substr(name.find(':') + 1);
}

void add_redacted_attributes(std::string_view tag, const Redaction& redaction,
                             const Redaction::MatchState& element,
                             std::vector<std::string_view>& values) {
  static const RE2 attribute(R"(([^\s=<]+)\s*=\s*("[^"]*"|'[^']*'))", RE2::Latin1);
  if (tag.find('=') == std::string_view::npos) return;
  re2::StringPiece rest(tag.data(), tag.size()), name, quoted;
  while (RE2::FindAndConsume(&rest, attribute, &name, &quoted)) {
    if (redaction.enter_field(element, strip_namespace_prefix({name.data(), name.size()}))
            .is_redacted) {
      values.emplace_back(quoted.data() + 1, quoted.size() - 2);
    }
  }
}

// The values of a GraphQL document's redacted arguments and input fields, in order.
std::vector<std::string_view> find_redacted_literals(std::string_view document,
                                                     const Redaction& redaction) {
  if (!redaction.is_mentioned_in(document)) return {};
  // Each argument comes before those within it, so the open ones form a stack.
  std::vector<std::pair<const char*, Redaction::MatchState>> open{{document.end(), {}}};
  std::vector<std::string_view> literals;
  for (const auto& [name, literal] : parse_graphql_arguments(document)) {
    while (open.back().first <= literal.begin()) open.pop_back();
    open.emplace_back(literal.end(), redaction.enter_field(open.back().second, name));
    if (open.back().second.is_redacted) literals.push_back(literal);
  }
  return literals;
}

}  // namespace

MaskedText mask_parameters(std::string_view text, const Redaction& redaction,
                           const Redaction::MatchState& state) {
  const auto values = find_redacted_values(find_parameters(text), "&;#", redaction, state);
  if (!std::ranges::all_of(values, is_one_plain_value)) return {.has_unmaskable_field = true};
  return apply_masks(text, values);
}

MaskedText mask_cookies(std::string_view text, const Redaction& redaction,
                        const Redaction::MatchState& state) {
  const auto values = find_redacted_values(ascii::trim(text), ";", redaction, state);
  const auto is_one_word = [](std::string_view value) {
    return value.find_first_of(" \t\r\n,") == std::string_view::npos;
  };
  if (!std::ranges::all_of(values, is_one_word)) return {.has_unmaskable_field = true};
  return apply_masks(text, values);
}

MaskedText mask_xml(std::string_view text, const Redaction& redaction) {
  struct Element {
    std::string_view name;
    const char* content;
    Redaction::MatchState state;
  };
  if (!redaction.is_mentioned_in(text)) return {};
  std::vector<Element> open(1);
  std::vector<std::string_view> values;
  for (re2::StringPiece rest(text.data(), text.size()); !rest.empty();) {
    const std::string_view token = consume_xml_token(rest);
    if (token.empty() || open.size() > max_document_depth + 1)
      return {.has_unmaskable_field = true};
    if (token[0] != '<') {
      if (open.size() == 1 && redaction.is_mentioned_in(token))
        return {.has_unmaskable_field = true};
      continue;
    }
    if (token[1] == '!' || token[1] == '?') continue;
    const bool closes = token[1] == '/';
    std::string_view name = token.substr(closes ? 2 : 1);
    name = name.substr(0, name.find_first_of(" \t\r\n/>"));
    if (!closes) {
      auto state = redaction.enter_field(open.back().state, strip_namespace_prefix(name));
      if (!open.back().state.is_redacted) add_redacted_attributes(token, redaction, state, values);
      if (!token.ends_with("/>")) open.push_back({name, token.end(), std::move(state)});
      continue;
    }
    if (open.size() == 1 || open.back().name != name) return {.has_unmaskable_field = true};
    const Element closed_element = std::move(open.back());
    open.pop_back();
    if (closed_element.state.is_redacted && !open.back().state.is_redacted) {
      values.emplace_back(closed_element.content, token.begin());
    }
  }
  return open.size() == 1 ? apply_masks(text, values) : MaskedText{.has_unmaskable_field = true};
}

MaskedText mask_graphql(std::string_view text, const Redaction& redaction) {
  auto literals = find_redacted_literals(text, redaction);
  std::erase_if(literals, [](std::string_view literal) { return literal.starts_with('$'); });
  return apply_masks(text, literals);
}

std::set<std::string> find_redacted_variables(std::string_view document,
                                              const Redaction& redaction) {
  static const RE2 variable(R"(\$[\s,]*(\w+))", RE2::Latin1);
  std::set<std::string> names;
  const char* scanned_until = document.begin();
  for (const std::string_view literal : find_redacted_literals(document, redaction)) {
    if (literal.begin() < scanned_until || literal.starts_with('"')) continue;
    scanned_until = literal.end();
    re2::StringPiece rest(literal.data(), literal.size());
    for (std::string name; RE2::FindAndConsume(&rest, variable, &name);) names.insert(name);
  }
  return names;
}

}  // namespace holdpoint::policy
