#pragma once

#include <optional>
#include <set>
#include <string>
#include <string_view>

#include "policy/body/redaction.hpp"

// Redacts fields inside a string that parses entirely as one syntax. Free text is never redacted,
// because an agent could use that to hide arbitrary content.
namespace holdpoint::policy {

// Converts to false if the input has another syntax or no redacted field.
struct MaskedText {
  std::optional<std::string> text;
  bool has_unmaskable_field = false;  // it has a field that cannot be masked alone
  std::size_t masked_size = 0;        // of all masked values, in bytes

  explicit operator bool() const { return text || has_unmaskable_field; }
};

// `a=1&cvc=2`, or a URL with such a query.
MaskedText mask_parameters(std::string_view text, const Redaction& redaction,
                           const Redaction::MatchState& state);

// `a=1; cvc=2`.
MaskedText mask_cookies(std::string_view text, const Redaction& redaction,
                        const Redaction::MatchState& state);

// Elements and attributes, as in `<cvc>2</cvc>` and `<card cvc="2"/>`.
MaskedText mask_xml(std::string_view text, const Redaction& redaction);

// The literals of arguments and input fields, as in `pay(cvc: "2")`, and of variables' defaults.
MaskedText mask_graphql(std::string_view text, const Redaction& redaction);

// The variables that redacted arguments and input fields use, such as `code` in `pay(cvc: $code)`.
std::set<std::string> find_redacted_variables(std::string_view document,
                                              const Redaction& redaction);

}  // namespace holdpoint::policy
