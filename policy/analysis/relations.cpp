#include "policy/analysis/relations.hpp"

#include <algorithm>
#include <span>

#include "policy/base/unicode.hpp"
#include "policy/model/policy_hash.hpp"

#include "policy/match/entry_match.hpp"
#include "policy/model/glob.hpp"

namespace holdpoint::policy {
namespace {

bool has_operands_of(const Condition& superset, const Condition& subset) {
  return std::ranges::all_of(
      subset.operands, [&](const Operand& item) { return superset.operand_set.contains(item); });
}

// Whether `broad` is true whenever `narrow` is, and at least indeterminate whenever `narrow` is.
bool condition_implies(const Condition& narrow, const Condition& broad) {
  using Test = Condition::Test;
  if (narrow.field.text != broad.field.text) return false;
  const auto are_both_of = [&](Test item, Test other) {
    return (narrow.test == item || narrow.test == other) &&
           (broad.test == item || broad.test == other);
  };
  if (are_both_of(Test::equals, Test::in)) return has_operands_of(broad, narrow);
  if (are_both_of(Test::gt, Test::gte) || are_both_of(Test::lt, Test::lte)) {
    const auto order = *narrow.operands[0].number <=> *broad.operands[0].number;
    if (std::is_neq(order)) return std::is_gt(order) == are_both_of(Test::gt, Test::gte);
    return narrow.test == broad.test || narrow.test == Test::gt || narrow.test == Test::lt;
  }
  if (narrow.test != broad.test) return false;
  if (narrow.test == Test::not_in) return has_operands_of(narrow, broad);
  const std::string &narrow_text = narrow.operands[0].text, &broad_text = broad.operands[0].text;
  // Unicode folding of a path placeholder may compose characters across the shorter operand's end.
  const bool is_substring_safe = is_ascii(narrow_text);
  if (narrow.test == Test::contains && is_substring_safe) return narrow_text.contains(broad_text);
  if (narrow.test == Test::starts_with && is_substring_safe)
    return narrow_text.starts_with(broad_text);
  return narrow_text == broad_text;
}

bool has_same_placeholders(const Entry& a, const Entry& b) {
  return a.path && b.path && a.path->strict == b.path->strict && a.path->names == b.path->names &&
         a.path->multi_segment_name == b.path->multi_segment_name;
}

// Whether `other` is indeterminate whenever `condition` is.
bool implies_indeterminate(const Condition& condition, const Condition& other) {
  using Test = Condition::Test;
  if (to_canonical_text(condition) == to_canonical_text(other)) return true;
  const CallField& field = condition.field;
  if (field.text != other.field.text || field.source == CallField::Source::path ||
      field.text.find("[*]") != std::string::npos) {
    return false;
  }
  if (condition.test == Test::present) return true;
  const auto are_all_operands = [&](auto is_kind) {
    return std::ranges::all_of(condition.operands, is_kind) &&
           std::ranges::all_of(other.operands, is_kind);
  };
  if (condition.test > Test::lte || other.test > Test::lte) return false;
  if (are_all_operands(
          [](const Operand& operand) { return operand.type == Operand::Type::number; }))
    return true;
  if (!are_all_operands([](const Operand& operand) {
        return operand.type == Operand::Type::text && !operand.number;
      })) {
    return false;
  }
  // `equals` and `in` are also indeterminate for a value that differs from an operand only in case.
  const auto is_case_variant = [&](const Operand& operand) {
    return !condition.operand_set.contains(operand) &&
           condition.operand_set.contains_caseless(operand.text);
  };
  return condition.test == Test::not_in ||
         (other.test != Test::not_in && has_operands_of(other, condition) &&
          std::ranges::none_of(other.operands, is_case_variant));
}

// Only the first literals can conflict, since a restriction also matches any ".extension".
bool segments_may_overlap(const SegmentPattern& a, const SegmentPattern& b) {
  const bool a_shorter = a.literals[0].size() <= b.literals[0].size();
  const SegmentPattern& shorter = a_shorter ? a : b;
  const std::string& start = shorter.literals[0];
  const std::string& longer = (a_shorter ? b : a).literals[0];
  return longer.starts_with(start) &&
         (!shorter.is_literal() || longer.size() == start.size() || longer[start.size()] == '.');
}

// Compares from the end, until either pattern reaches its `**`. At least one of them has one.
bool suffixes_may_overlap(std::span<const SegmentPattern> a, std::span<const SegmentPattern> b) {
  for (; !a.empty() && !b.empty(); a = a.first(a.size() - 1), b = b.first(b.size() - 1)) {
    if (a.back().is_multi_segment || b.back().is_multi_segment) return true;
    if (!segments_may_overlap(a.back(), b.back())) return false;
  }
  return a.size() + b.size() == 1;
}

bool paths_may_overlap(std::span<const SegmentPattern> a, std::span<const SegmentPattern> b,
                       bool encoded_slashes) {
  for (; !a.empty() && !b.empty(); a = a.subspan(1), b = b.subspan(1)) {
    if (a[0].is_multi_segment || b[0].is_multi_segment) {
      return encoded_slashes || suffixes_may_overlap(a, b);
    }
    if (!segments_may_overlap(a[0], b[0])) return false;
    // The normal forms of one path can then differ in their number of segments.
    if (encoded_slashes && !(a[0].is_literal() && b[0].is_literal())) return true;
  }
  return std::ranges::all_of(a.empty() ? b : a, &SegmentPattern::is_multi_segment);
}

bool git_selectors_overlap(const GitSelector& a, const GitSelector& b) {
  return (a.actions & b.actions).any() &&
         (a.ref.empty() || b.ref.empty() || globs_overlap(a.ref, b.ref));
}

// An empty `broad` includes every name.
bool name_includes(std::string_view broad, std::string_view narrow, bool in_allow) {
  return broad.empty() ||
         (!narrow.empty() && (in_allow ? matches_glob : matches_glob_caseless)(broad, narrow));
}

bool git_includes(const Entry& broad, const Entry& narrow, bool in_allow) {
  if (!broad.git) return true;
  if (!narrow.git) return broad.git->actions.all();
  return (narrow.git->actions & ~broad.git->actions).none() &&
         name_includes(broad.git->ref, narrow.git->ref, in_allow);
}

bool graphql_includes(const GraphqlSelector& broad, const Entry& narrow, bool in_allow) {
  return narrow.graphql && (!broad.type || broad.type == narrow.graphql->type) &&
         name_includes(broad.field, narrow.graphql->field, in_allow);
}

// Whether `a` covers one of the methods that `b` implies.
bool covers_implied_method(const Entry& a, const Entry& b) {
  return std::ranges::any_of(b.implied_rpc_methods,
                             [&](const auto& method) { return covers_rpc_method(a, method); });
}

bool names_may_overlap(const Entry& a, const Entry& b) {
  const auto may_be_equal = [](std::string_view x, std::string_view y) {
    return x.empty() || y.empty() || globs_overlap(x, y);
  };
  if (a.graphql && b.graphql) {
    return (!a.graphql->type || !b.graphql->type || a.graphql->type == b.graphql->type) &&
           may_be_equal(a.graphql->field, b.graphql->field);
  }
  if (a.a2a_operation == A2aDecision::none && b.a2a_operation == A2aDecision::none) {
    return (may_be_equal(get_rpc_method(a), get_rpc_method(b)) && may_be_equal(a.tool, b.tool)) ||
           covers_implied_method(a, b) || covers_implied_method(b, a);
  }
  if (a.rpc_method.empty() && b.rpc_method.empty()) return a.a2a_operation == b.a2a_operation;
  const auto may_send_message = [&](const Entry& entry) {
    return entry.rpc_method.empty() || covers_rpc_method(entry, "SendMessage") ||
           covers_rpc_method(entry, "SendStreamingMessage");
  };
  return may_send_message(a) && may_send_message(b);
}

}  // namespace

bool conditions_include(const Entry& broad, const Entry& narrow) {
  return std::ranges::all_of(broad.when, [&](const Condition& required) {
    if (required.field.source == CallField::Source::path && !has_same_placeholders(broad, narrow)) {
      return false;
    }
    return std::ranges::any_of(
        narrow.when, [&](const Condition& known) { return condition_implies(known, required); });
  });
}

bool allow_includes(const Entry& broad, const Entry& narrow) {
  if (!broad.is_named()) return git_includes(broad, narrow, true);
  return (!broad.graphql || graphql_includes(*broad.graphql, narrow, true)) &&
         name_includes(broad.rpc_method, narrow.rpc_method, true) &&
         name_includes(broad.tool, narrow.tool, true) &&
         (broad.a2a_operation == A2aDecision::none ||
          broad.a2a_operation == narrow.a2a_operation) &&
         (!broad.path ||
          (narrow.path && matches(broad.path->strict, build_generic_path(narrow.path->strict))));
}

std::string_view get_rpc_method(const Entry& entry) {
  return entry.tool.empty() ? std::string_view(entry.rpc_method) : "tools/call";
}

bool restriction_includes(const Entry& broad, const Entry& narrow) {
  if (!broad.is_named()) {
    return (!broad.path || !narrow.is_named() || narrow.is_path_fixed) &&
           git_includes(broad, narrow, false);
  }
  if (!narrow.is_named()) return false;
  if (!broad.tool.empty()) return name_includes(broad.tool, narrow.tool, false);
  if (broad.graphql) return graphql_includes(*broad.graphql, narrow, false);
  const auto is_covered = [&](std::string_view method) { return covers_rpc_method(broad, method); };
  return !narrow.graphql &&
         (get_rpc_method(narrow).empty() || is_covered(get_rpc_method(narrow))) &&
         std::ranges::all_of(narrow.implied_rpc_methods, is_covered) &&
         (narrow.a2a_operation == A2aDecision::none || narrow.a2a_operation == broad.a2a_operation);
}

bool is_indeterminate_whenever(const Entry& entry, const Entry& reference) {
  if (entry.unresolved || reference.unresolved) return entry.unresolved;
  return std::ranges::all_of(reference.when, [&](const Condition& item) {
    if (item.field.source == CallField::Source::path && !has_same_placeholders(entry, reference))
      return false;
    return std::ranges::any_of(
        entry.when, [&](const Condition& other) { return implies_indeterminate(item, other); });
  });
}

bool may_overlap(const Entry& a, const Entry& b, bool encoded_slashes) {
  if (a.is_named() && b.is_named()) return names_may_overlap(a, b);
  if (a.git && b.git && !git_selectors_overlap(*a.git, *b.git)) return false;
  const auto matches_any_path = [](const Entry& entry) {
    return !entry.path || (entry.is_named() && !entry.is_path_fixed);
  };
  if (matches_any_path(a) || matches_any_path(b)) return true;
  const PathTemplate &x = *a.path, &y = *b.path;
  return paths_may_overlap(x.lenient, y.lenient, encoded_slashes) ||
         ((x.per_character || y.per_character) &&
          paths_may_overlap(x.per_character ? *x.per_character : x.lenient,
                            y.per_character ? *y.per_character : y.lenient, encoded_slashes));
}

}  // namespace holdpoint::policy
