#include "policy/body/mime_parameters.hpp"

#include <re2/re2.h>

#include <algorithm>
#include <map>
#include <string>

#include "policy/base/encoding.hpp"
#include "policy/base/unicode.hpp"

namespace holdpoint::policy {
namespace {

std::optional<std::string> convert_to_utf8(std::string bytes, std::string_view charset) {
  if (ascii::iequals(charset, "iso-8859-1")) {
    std::string text;
    for (const unsigned char byte : bytes) append_code_point(text, byte);
    return text;
  }
  const bool is_supported =
      charset.empty() || ascii::iequals(charset, "utf-8") || ascii::iequals(charset, "us-ascii");
  return is_supported ? std::optional(std::move(bytes)) : std::nullopt;
}

std::optional<std::string> decode_encoded_words(std::string value) {
  static const RE2 word(R"((?s)(.*?)=\?([^?]*)\?([BbQq])\?([^?]*)\?=)", RE2::Latin1);
  if (!value.contains("=?")) return value;
  std::string decoded, literal, charset, encoding, payload;
  re2::StringPiece rest(value);
  while (RE2::Consume(&rest, word, &literal, &charset, &encoding, &payload)) {
    std::optional<std::string> bytes;
    if (ascii::iequals(encoding, "B")) {
      bytes = from_base64(payload);
    } else {
      RE2::GlobalReplace(&payload, "%", "=25");
      for (char& c : payload) c = c == '=' ? '%' : c == '_' ? ' ' : c;
      bytes = percent_decode(payload);
    }
    const auto text = bytes ? convert_to_utf8(std::move(*bytes), charset) : std::nullopt;
    if (!text || literal.contains("=?")) return std::nullopt;
    // Whitespace between two encoded words is not part of the value.
    if (decoded.empty() || !ascii::trim(literal).empty()) decoded += literal;
    decoded += *text;
  }
  // A lenient decoder could repair a malformed encoded word.
  const std::string_view tail(rest.data(), rest.size());
  if (tail.contains("=?") && tail.contains("?=")) return std::nullopt;
  return decoded.append(tail);
}

std::string unquote_string(std::string_view quoted) {
  std::string text;
  for (std::size_t index = 1; index + 1 < quoted.size(); ++index) {
    text += quoted[quoted[index] == '\\' ? ++index : index];
  }
  return text;
}

// The occurrences of one parameter name.
struct ParameterForms {
  struct Section {
    std::string text;
    bool is_percent_encoded;
  };
  std::size_t index;  // in order of first occurrence
  std::optional<std::string> plain;
  std::map<unsigned, Section> sections;  // `name*` is section 0
};

std::optional<std::string> decode_parameter(const ParameterForms& forms) {
  auto plain = forms.plain.and_then(decode_encoded_words);
  if (forms.sections.empty()) return plain;
  if (forms.sections.rbegin()->first != forms.sections.size() - 1) return std::nullopt;
  std::string bytes;
  std::string_view charset;
  for (const auto& [number, section] : forms.sections) {
    std::string_view text = section.text;
    if (number > 0 && section.is_percent_encoded && text.contains('\'')) return std::nullopt;
    if (number == 0 && section.is_percent_encoded) {
      if (std::ranges::count(text, '\'') < 2) return std::nullopt;
      std::tie(charset, text) = ascii::split_once(text, '\'');
      text = ascii::split_once(text, '\'').second;  // skips the language
    }
    bytes += section.is_percent_encoded ? percent_decode(text) : std::string(text);
  }
  if (bytes.contains("=?")) return std::nullopt;  // only some parsers would decode it again
  const auto extended = convert_to_utf8(std::move(bytes), charset);
  return !forms.plain || plain == extended ? extended : std::nullopt;
}

}  // namespace

std::optional<Headers> parse_mime_parameters(std::string_view header_value) {
  // Real clients send unquoted values with characters that RFC 2045 requires to be quoted. A
  // leading parenthesis is rejected, because some parsers skip it as a comment.
  static const RE2 syntax(R"re((?s)\s*([\w!#$%&'+.^`|~-]+)(?:\*(\d{1,4}))?(\*?)\s*=\s*)re"
                          R"re(("(?:[^"\\]|\\.)*"|[^\s";(](?:[^";]*[^\s";])?)\s*(?:;|$))re",
                          RE2::Latin1);
  const std::string_view list = ascii::trim(ascii::split_once(header_value, ';').second);
  Headers parameters;
  std::map<std::string, ParameterForms> forms_by_name;
  for (re2::StringPiece rest(list.data(), list.size()); !rest.empty();) {
    std::string name, number, asterisk, value;
    if (!RE2::Consume(&rest, syntax, &name, &number, &asterisk, &value)) return std::nullopt;
    if (value.starts_with('"')) value = unquote_string(value);
    const auto [entry, is_new] =
        forms_by_name.try_emplace(ascii::to_lower(name), ParameterForms{parameters.size()});
    if (is_new) parameters.push_back({name, ""});
    ParameterForms& forms = entry->second;
    const bool is_duplicate =
        number.empty() && asterisk.empty()
            ? std::exchange(forms.plain, value).has_value()
            : !forms.sections
                   .insert({ascii::parse_integer<unsigned>(number).value_or(0),
                            {value, !asterisk.empty()}})
                   .second;
    if (is_duplicate) return std::nullopt;
  }
  for (const auto& [name, forms] : forms_by_name) {
    auto value = decode_parameter(forms);
    if (!value || value->contains('\0')) return std::nullopt;
    parameters[forms.index].value = std::move(*value);
  }
  return parameters;
}

}  // namespace holdpoint::policy
