#pragma once

#include <array>
#include <cstdint>
#include <memory>
#include <string>
#include <string_view>
#include <vector>

#include "policy/base/error.hpp"
#include "policy/body/field.hpp"
#include "policy/model/operand.hpp"

namespace re2 {
class RE2;
}

namespace holdpoint::policy {

// A part of a call that a condition tests or a summary shows, such as `body.items[*].price`.
struct CallField {
  // Only a summary can have the source `lookup`.
  enum class Source : std::uint8_t {
    body,
    query,
    graphql,
    git,
    header,
    path,
    agent,
    requester,
    lookup
  };

  [[nodiscard]] static Expected<CallField> parse(std::string_view text);

  std::string text;
  Source source = Source::body;
  std::string name;  // of a header, a placeholder or a lookup
  FieldPath path;    // for a lookup, or a source that has_field_path()

  [[nodiscard]] bool has_field_path() const { return source <= Source::git; }
  [[nodiscard]] bool is_lookup() const { return source == Source::lookup; }
  // Whether the value differs between the root fields or the ref updates of one call.
  [[nodiscard]] bool is_per_operation() const {
    return source == Source::graphql || source == Source::git;
  }
};

struct Condition {
  enum class Test : std::uint8_t {
    equals,
    in,
    not_in,
    gt,
    gte,
    lt,
    lte,
    matches,
    present,
    contains,
    starts_with
  };
  static constexpr std::array<std::string_view, 11> test_names = {
      "equals", "in",      "not_in",  "gt",       "gte",        "lt",
      "lte",    "matches", "present", "contains", "starts_with"};

  CallField field;
  Test test = Test::equals;
  std::vector<Operand> operands;  // exactly one, except for `in` and `not_in`
  OperandSet operand_set;         // `operands`, for `equals`, `in` and `not_in`
  // For `matches`. In `multiline_pattern`, a dot also matches a line break.
  std::shared_ptr<const re2::RE2> pattern, multiline_pattern;
};

}  // namespace holdpoint::policy
