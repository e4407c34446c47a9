#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

namespace holdpoint::policy {

// The replacement for a masked value.
inline constexpr std::string_view redacted_text = "[redacted]";

// Whether a header conventionally carries a credential, as Authorization and X-Api-Key do.
bool is_credential_header(std::string_view name);
// Whether a query parameter conventionally carries one, as access_token and api_key do.
bool is_credential_parameter(std::string_view name);

// An API's `redact` names. A name is its parts between dots and brackets, compared without case or
// word separators: `cvc` matches `card[CVC]`, `card_number` matches `cardNumber`, and `card.number`
// matches `number` only inside `card`.
class Redaction {
 public:
  // The matching state at one field. The default is the root of a query, a body or the headers.
  struct MatchState {
    bool is_redacted = false;
    std::vector<std::uint32_t> pending_parts;  // the next index in `parts_` of each partial match
  };

  Redaction() = default;
  explicit Redaction(std::vector<std::string> get_names);

  // The names as written in the policy.
  const std::vector<std::string>& get_names() const { return names_; }
  bool empty() const { return parts_.empty(); }

  MatchState enter_field(const MatchState& parent, std::string_view key) const;
  bool is_redacted_name(std::string_view name) const { return enter_field({}, name).is_redacted; }

  // For unparsed text: whether a name occurs anywhere in it, and whether one occurs in field
  // syntax, as in `cvc=` or `"cvc":`.
  bool is_mentioned_in(std::string_view text) const;
  bool is_field_in(std::string_view text) const;

 private:
  struct Part {
    std::string folded;
    bool first, last;
  };
  bool matches_last_part(std::string_view key) const;

  std::vector<std::string> names_;
  std::vector<Part> parts_;
};

}  // namespace holdpoint::policy
