#include "policy/match/call_reader.hpp"

#include <algorithm>

#include "policy/base/encoding.hpp"
#include "policy/base/json_writer.hpp"
#include "policy/base/unicode.hpp"
#include "policy/body/form.hpp"
#include "policy/body/json.hpp"
#include "policy/body/redacted_value.hpp"
#include "policy/match/condition_match.hpp"
#include "policy/match/header_filter.hpp"

namespace holdpoint::policy {

using Source = CallField::Source;

namespace {

std::string format_git_fields(const Operation& operation) {
  std::string text;
  JsonWriter json(text);
  json.begin_object();
  if (const GitRefUpdate* update = operation.ref_update) {
    json.write_field("action", to_string(update->action)).write_field("ref", update->ref);
    json.write_field("old", update->old_id).write_field("new", update->new_id);
    json.write_array_field("options", operation.attributes.git->push.options);
  } else {
    json.write_field("action", to_string(GitAction::fetch));
  }
  json.end_object();
  return text;
}

}  // namespace

bool may_hold_credential(const CallField& field) {
  return field.source == Source::header &&
         (is_same_header(field.name, "Authorization") || is_same_header(field.name, "X-Api-Key"));
}

MatchResult CallReader::evaluate_conditions(const Entry& entry, const Operation& operation,
                                            bool in_allow) {
  const bool has_siblings = operation.field != nullptr || operation.ref_update != nullptr;
  MatchResult result = MatchResult::yes;
  last_failure_ = {};
  for (const Condition& condition : entry.when) {
    ConditionResult next{};
    if (has_siblings && !condition.field.is_per_operation()) {
      const auto [cached, is_new] = shared_results_.try_emplace(&condition);
      if (is_new) cached->second = evaluate_condition(condition, entry, operation, in_allow);
      next = cached->second;
    } else {
      next = evaluate_condition(condition, entry, operation, in_allow);
    }
    if (result == MatchResult::yes && next != ConditionResult::holds) {
      last_failure_ = {&condition, next};
    }
    result = std::min(result, to_match_result(next));
    if (result == MatchResult::no) break;
  }
  return result;
}

ConditionResult CallReader::evaluate_condition(const Condition& condition, const Entry& entry,
                                               const Operation& operation, bool in_allow) {
  const CallField& field = condition.field;
  // The refs are not known yet. The condition is evaluated on the request that follows.
  if (field.source == Source::git && operation.is_preliminary())
    return to_condition_result(in_allow);
  tested_.body |= field.source == Source::body;
  tested_.query |= field.source == Source::query;
  tested_.headers |= field.source == Source::header;
  if (field.has_field_path()) {
    if (is_in_query_and_body(field, operation)) return ConditionResult::in_query_and_body;
    ConditionResult result = to_condition_result(in_allow);
    const auto visit = [&](const Field& match) {
      ConditionResult next = evaluate_field(
          condition, match.state, {match.value.get_type(), match.value.get_text()}, in_allow);
      // For many servers, a[]=1 and a[b]=1 leave the parameter `a` absent.
      if (to_match_result(next) == MatchResult::no && field.source == Source::query &&
          match.state == Field::State::found &&
          (match.value.is_array() || match.value.is_object())) {
        next =
            match.value.is_array() ? ConditionResult::array_value : ConditionResult::object_value;
      }
      result = in_allow ? std::min(result, next) : std::max(result, next);
    };
    const Fields& fields = get_fields(field.source, operation);
    fields.visit_matches(field.path, std::ref(visit));
    return fields.is_ambiguous && result == ConditionResult::ambiguous_field
               ? ConditionResult::unparsed_fields
               : result;
  }
  const Text text = read_text(field, &entry, operation.path);
  const auto evaluate_text = [&](std::string_view value, bool is_folded) {
    return evaluate_field(condition, text.state, {Value::Type::string, value, is_folded}, in_allow);
  };
  const ConditionResult result = evaluate_text(text.value, false);
  if (field.source != Source::path || text.state != Field::State::found) return result;
  // Literal segments are compared leniently, so placeholder values must be too.
  const std::string lenient = fold_nfkc(percent_decode(text.value));
  const auto has_same_result = [&](std::string_view value, bool is_folded) {
    return to_match_result(evaluate_text(value, is_folded)) == to_match_result(result);
  };
  if (lenient.contains(';') && (!has_same_result(strip_path_parameters(text.value), false) ||
                                !has_same_result(strip_path_parameters(lenient), true))) {
    return ConditionResult::path_encoding;
  }
  if (condition.test == Condition::Test::matches && result == ConditionResult::holds) return result;
  return has_same_result(lenient, true) ? result : ConditionResult::path_encoding;
}

std::optional<Amount> CallReader::read_amount(const CallField& field, const Entry* entry,
                                              const Operation& operation) {
  tested_.body |= field.source == Source::body;
  tested_.query |= field.source == Source::query;
  tested_.headers |= field.source == Source::header;
  if (!field.has_field_path()) return parse_amount(read_text(field, entry, operation.path).value);
  if (is_in_query_and_body(field, operation)) return std::nullopt;
  std::optional<Amount> total = 0;
  bool has_value = false;
  const auto visit = [&](const Field& match) {
    has_value = true;
    const bool is_scalar =
        match.state == Field::State::found && !match.value.is_array() && !match.value.is_object();
    total = add_amounts(total, is_scalar ? parse_amount(match.value.get_text()) : std::nullopt);
  };
  get_fields(field.source, operation).visit_matches(field.path, std::ref(visit));
  return has_value ? total : std::nullopt;
}

const Fields& CallReader::get_fields(Source source, const Operation& operation) {
  if (source == Source::body) return body_.get_fields();
  if (source == Source::query) {
    if (!query_) query_ = parse_query(call_.query);
    return *query_;
  }
  const void* const key =
      source == Source::git ? static_cast<const void*>(operation.ref_update) : operation.field;
  if (!operation_fields_ || parsed_operation_ != key) {
    std::string json = operation.field != nullptr ? operation.field->arguments : "{}";
    if (source == Source::git) json = format_git_fields(operation);
    auto document = parse_json(json);
    operation_fields_ = document ? Fields{std::move(*document)} : Fields{.is_ambiguous = true};
    parsed_operation_ = key;
  }
  return *operation_fields_;
}

// Many frameworks merge the query with the body, and they differ on which has precedence.
bool CallReader::is_in_query_and_body(const CallField& field, const Operation& operation) {
  if (field.is_per_operation()) return false;
  const bool in_body = field.source == Source::body;
  if (in_body ? call_.query.empty() : body_.get_type().format != BodyType::Format::form)
    return false;
  if (field.path.steps.front().kind != FieldPath::Step::Kind::key) return false;
  bool is_present = false;
  get_fields(in_body ? Source::query : Source::body, operation)
      .visit_matches({.steps = {field.path.steps.front()}}, [&](const Field& other) {
        is_present |= other.state != Field::State::missing;
      });
  return is_present;
}

CallReader::Text CallReader::read_text(const CallField& field, const Entry* entry,
                                       std::string_view path) const {
  if (field.source == Source::path) {
    auto value =
        entry && entry->path ? entry->path->capture_placeholder(path, field.name) : std::nullopt;
    return value ? Text{Field::State::found, std::move(*value)} : Text{Field::State::ambiguous};
  }
  if (field.source != Source::header) {
    const auto name = field.source == Source::agent ? call_.agent : call_.requester;
    return name.empty() ? Text{} : Text{Field::State::found, std::string(name)};
  }
  if (may_hold_credential(field)) return {Field::State::ambiguous};
  Text text;
  if (!HeaderFilter(api_, call_.headers).is_forwarded(field.name)) return text;
  for (const HeaderView& header : call_.headers) {
    if (!is_same_header(header.name, field.name)) continue;
    if (text.state != Field::State::missing || !ascii::iequals(header.name, field.name)) {
      return {Field::State::ambiguous};
    }
    text = {Field::State::found, std::string(header.value)};
  }
  return text;
}

std::string CallReader::format_field(const CallField& field, const Entry* entry,
                                     const Operation& operation) {
  if (field.has_field_path()) {
    if (is_in_query_and_body(field, operation)) return std::string(ambiguous_text);
    if (is_redacted_field(field, api_.redact)) return std::string(redacted_text);
    return format_summary_field(get_fields(field.source, operation), field.path, api_.redact);
  }
  const Text text = read_text(field, entry, operation.path);
  if (text.state != Field::State::found) {
    return std::string(text.state == Field::State::missing ? missing_text : ambiguous_text);
  }
  if (is_redacted_field(field, api_.redact)) return std::string(redacted_text);
  return format_summary_text(field.name, text.value, api_.redact);
}

PartialSummary CallReader::fill_summary(const Summary& summary, const Entry* entry,
                                        const Operation& operation) {
  const auto read_term = [&](const CallField& field) -> PartialSummary::Term {
    if (field.is_lookup()) return {{}, &field};
    return {format_field(field, entry, operation)};
  };
  PartialSummary filled;
  for (const auto& part : summary.parts) {
    filled.parts.push_back({{part.literal}});
    if (!part.field) continue;
    PartialSummary::Part next{read_term(*part.field)};
    next.has_fixed_currency = !part.currency_code.empty();
    if (next.has_fixed_currency) next.currency = PartialSummary::Term{part.currency_code};
    if (part.currency_field) next.currency = read_term(*part.currency_field);
    filled.parts.push_back(std::move(next));
  }
  return filled;
}

LookupArgument CallReader::read_lookup_argument(const CallField& field, const Entry* entry,
                                                const Operation& operation) {
  LookupArgument argument;
  if (!field.has_field_path()) {
    Text text = read_text(field, entry, operation.path);
    argument = {text.state, std::move(text.value)};
  } else if (is_in_query_and_body(field, operation)) {
    argument.state = Field::State::ambiguous;
  } else {
    get_fields(field.source, operation).visit_matches(field.path, [&](const Field& match) {
      argument = {match.state, std::string(match.value.get_text())};
      if (match.state != Field::State::found || match.value.is_string()) return;
      const Value::Type type = match.value.get_type();
      if (type == Value::Type::number) return;
      argument.state = type == Value::Type::null ? Field::State::missing : Field::State::ambiguous;
    });
  }
  argument.is_redacted = format_field(field, entry, operation).contains(redacted_text);
  return argument;
}

}  // namespace holdpoint::policy
