#include "approval/search_text.hpp"

#include <cstring>
#include <initializer_list>
#include <utility>

#include "policy/base/encoding.hpp"
#include "policy/base/unicode.hpp"
#include "policy/body/json.hpp"

namespace holdpoint::approval {
namespace {

void append_folded_lines(std::string& text, std::initializer_list<std::string_view> values) {
  for (const auto value : values) {
    if (!value.empty()) text.append(policy::fold_nfkc(value)).push_back('\n');
  }
}

void append_folded_json(std::string& text, policy::Value value) {
  append_folded_lines(text, {value.get_text()});
  for (const auto item : value.get_items()) append_folded_json(text, item);
  for (const auto [key, member] : value.get_members()) {
    append_folded_lines(text, {key});
    append_folded_json(text, member);
  }
}

}  // namespace

std::vector<std::string> parse_search_terms(std::string_view query) {
  std::vector<std::string> terms;
  std::string term;
  bool is_quoted = false;
  for (const char32_t c : policy::decode_code_points(policy::fold_nfkc(query))) {
    // Phones and word processors replace the ASCII quote with U+201C and U+201D.
    const bool is_quote = c == U'"' || c == U'\u201C' || c == U'\u201D';
    is_quoted ^= is_quote;
    if (!is_quote && (is_quoted || !policy::is_whitespace(c))) {
      policy::append_code_point(term, c);
    } else if (!term.empty()) {
      terms.push_back(std::exchange(term, {}));
    }
  }
  if (!term.empty()) terms.push_back(std::move(term));
  return terms;
}

std::string extract_record_text(const Record& record) {
  std::string text;
  append_folded_lines(text, {record.api, record.method + ' ' + record.path, record.operation_id,
                             record.summary, record.caller.actor, record.caller.person, record.run,
                             record.tool, record.reason, record.failure_reason});
  if (record.path.contains('%')) append_folded_lines(text, {percent_decode(record.path)});
  for (const auto& agent : record.caller.chain) append_folded_lines(text, {agent});
  for (const auto& decision : record.decisions) {
    append_folded_lines(text, {decision.person, decision.comment});
  }
  return text;
}

std::string extract_lookup_text(const Record& record) {
  std::string text;
  append_folded_lines(text, {record.lookups.summary});
  for (const auto& result : record.lookups.results) {
    for (const auto& field : result.fields) append_folded_lines(text, {field.value});
  }
  return text;
}

std::string extract_content_text(std::string_view content) {
  std::string text;
  // The content nests the request's body, which has its own depth limit.
  const auto document = policy::parse_json(content, 4 * policy::max_document_depth);
  if (!document) return text;
  for (const auto* const name : {"query", "headers", "body"}) {
    const policy::Value value = document->get_root()[name];
    if (value.get_type() != policy::Value::Type::null) append_folded_json(text, value);
  }
  return text;
}

// memmem() is linear in the worst case, and string_view::find() is not.
bool contains_term(std::string_view text, std::string_view term) {
  return !text.empty() && memmem(text.data(), text.size(), term.data(), term.size()) != nullptr;
}

}  // namespace holdpoint::approval
