#include <fmt/format.h>
#include <re2/re2.h>

#include "policy/base/printable.hpp"
#include "policy/load/readers.hpp"
#include "policy/load/value_readers.hpp"

namespace holdpoint::policy {
namespace {

Operand make_boolean_operand(bool flag) {
  return {Operand::Type::boolean, flag ? "true" : "false"};
}

Operand read_operand(const yaml::Value& value) {
  Operand operand{.text = value.read_text().value_or("")};
  if (const auto flag = value.get_node()->to_boolean()) return make_boolean_operand(*flag);
  operand.number = Decimal::parse_decimal(operand.text);
  if (operand.number && !value.get_node()->quoted) operand.type = Operand::Type::number;
  return operand;
}

Operand read_bound(const yaml::Value& value) {
  const auto text = value.read_text();
  Operand bound{Operand::Type::number, text.value_or(""),
                Decimal::parse_decimal(text.value_or(""))};
  if (text && !bound.number) {
    value.report_error(
        fmt::format("must be a number such as 1000 or 99.95, with no separator or unit, not {}",
                    quote_text(*text)));
  }
  return bound;
}

// Whether a top-level alternative of the valid regular expression has only one of the two anchors.
bool is_half_anchored(std::string pattern) {
  static const RE2 literal(
      R"(\\Q.*?(?:\\E|$)|\\[pP]\{[^}]*\}|\\[^Az]|\[\^?\]?(?:\[:\^?\w+:\]|\\.|[^\]])*\])");
  RE2::GlobalReplace(&pattern, literal, "x");
  pattern += '|';
  bool has_start = false, has_end = false;
  int depth = 0;
  for (std::size_t i = 0; i < pattern.size(); ++i) {
    const auto rest = std::string_view(pattern).substr(i);
    has_start |= rest.starts_with('^') || rest.starts_with("\\A");
    has_end |= rest.starts_with('$') || rest.starts_with("\\z");
    depth += int{rest[0] == '('} - int{rest[0] == ')'};
    if (rest[0] != '|' || depth > 0) continue;
    if (has_start != has_end) return true;
    has_start = has_end = false;
  }
  return false;
}

void read_pattern(const yaml::Value& value, Condition& condition) {
  const auto text = value.read_text().value_or("");
  RE2::Options options(RE2::Quiet);
  condition.operands = {{.text = text}};
  condition.pattern = std::make_shared<const RE2>(text, options);
  options.set_dot_nl(true);
  condition.multiline_pattern = std::make_shared<const RE2>(text, options);
  if (!condition.pattern->ok()) {
    value.report_error("is not an RE2 pattern: " + escape_unprintable(condition.pattern->error()));
  } else if (is_half_anchored(text)) {
    value.report_error(fmt::format(
        "{} has only one of ^ and $, but a pattern always matches the whole value; write .* for "
        "the open end and no anchor, or use starts_with or contains",
        quote_text(text)));
  }
}

void read_test(const yaml::Value& value, Condition& condition) {
  using Test = Condition::Test;
  switch (condition.test) {
    case Test::equals:
    case Test::in:
    case Test::not_in:
      for (const auto& item :
           condition.test == Test::equals ? std::vector{value} : value.read_nonempty_list()) {
        condition.operand_set.add_operand(condition.operands.emplace_back(read_operand(item)));
      }
      break;
    case Test::matches:
      read_pattern(value, condition);
      break;
    case Test::contains:
    case Test::starts_with: {
      const auto text = value.read_text();
      if (text == "") value.report_error("must not be empty");
      condition.operands = {{.text = text.value_or("")}};
      break;
    }
    case Test::present:
      condition.operands = {make_boolean_operand(value.read_boolean().value_or(true))};
      break;
    default:
      condition.operands = {read_bound(value)};
  }
}

}  // namespace

std::vector<Condition> read_conditions(const yaml::Value& when) {
  std::vector<std::string_view> keys(Condition::test_names.begin(), Condition::test_names.end());
  keys.emplace_back("field");
  std::vector<Condition> conditions;
  for (const yaml::Value& item : when.read_nonempty_list()) {
    const yaml::Fields fields = item.read_map(keys);
    Condition condition{.field = read_call_field(fields.require_key("field"))};
    int tests = 0;
    for (std::size_t i = 0; i < Condition::test_names.size(); ++i) {
      if (const yaml::Value value = fields[Condition::test_names[i]]) {
        condition.test = static_cast<Condition::Test>(i);
        read_test(value, condition);
        ++tests;
      }
    }
    if (tests == 0)
      fields.report_error(fmt::format("needs one of {}", fmt::join(Condition::test_names, ", ")));
    if (tests > 1)
      fields.report_error("has more than one test; give each its own item, with the same field");
    conditions.push_back(std::move(condition));
  }
  return conditions;
}

}  // namespace holdpoint::policy
