#pragma once

#include <cstdint>
#include <functional>
#include <string>
#include <string_view>
#include <vector>

#include "policy/base/error.hpp"
#include "policy/body/document.hpp"

namespace holdpoint::policy {

// What follows `body.` or `query.` in a condition or a summary: `a.b`, `items[*].price`, `to[0]`.
struct FieldPath {
  struct Step {
    enum class Kind : std::uint8_t { key, index, wildcard } kind = Kind::key;
    std::string key;  // an index has its digits here
    bool operator==(const Step&) const = default;
  };

  // May begin with a bracket, for a body that is a list.
  [[nodiscard]] static Expected<FieldPath> parse_path(std::string_view text);

  std::string text;
  std::vector<Step> steps;
  bool operator==(const FieldPath&) const = default;
};

// The result of resolving a FieldPath, or one element of a `[*]`.
struct Field {
  enum class State : std::uint8_t {
    found,
    missing,    // definitely absent
    ambiguous,  // duplicated, in another case, under the wrong type, or in an unparsed body
  };
  State state = State::missing;
  Value value;  // only when found. Every value of a query or a form is a string.
};

using FieldVisitor = std::function<void(const Field&)>;

// The fields of a query or a body.
struct Fields {
  Document document;
  // From `a[b]=1` names, where a list may also be written `a=1&a=2` or `a[0]=1&a[1]=2`.
  bool from_form = false;
  // An upstream could parse different fields from the same bytes, so every lookup is ambiguous.
  bool is_ambiguous = false;
  // Top-level names whose lookups are ambiguous. Sorted.
  std::vector<std::string> ambiguous_names;

  // Calls `visit` exactly once or, for a path with `[*]`, once for each element.
  void visit_matches(const FieldPath& path, const FieldVisitor& visit) const;
};

}  // namespace holdpoint::policy
