#include "policy/match/evaluate.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <map>

#include "policy/base/printable.hpp"
#include "policy/base/unicode.hpp"
#include "policy/body/form.hpp"
#include "policy/match/api_index.hpp"
#include "policy/match/call_reader.hpp"
#include "policy/match/entry_match.hpp"
#include "policy/match/pagination.hpp"
#include "policy/model/describe.hpp"

namespace holdpoint::policy {
namespace {

using Cause = Verdict::Cause;

struct RuleMatch {
  const Rule* rule = nullptr;
  const Entry* entry = nullptr;
  MatchResult result = MatchResult::no;
  ConditionFailure failure;
};

// Whether an upstream could route the valid `path` to the API's `graphql.path`.
bool may_reach_graphql_path(const Api& api, std::string_view path) {
  EntryRefs found;
  api.index->graphql_endpoint.find_by_path(path, found);
  return !found.empty();
}

// Identifies one of the several operations that a call may have, with a leading space.
std::string describe_operation(const Operation& operation) {
  if (const GitRefUpdate* update = operation.ref_update) {
    return escape_unprintable(fmt::format(" {} {}", to_string(update->action), update->ref));
  }
  if (operation.field == nullptr) return {};
  return fmt::format(" {} {}", to_string(operation.field->type),
                     truncate_text(operation.field->name, 100));
}

// Runs the checks on one call, in the order that docs/policy.md specifies.
class CallEvaluator {
 public:
  CallEvaluator(const Api& api, const Call& call, const BodyView& body, Verdict& verdict,
                bool explains_conditions = true)
      : api_(api),
        call_(call),
        body_(body),
        verdict_(verdict),
        reader_(api, call, body),
        explains_conditions_(explains_conditions) {}

  void evaluate_call() {
    const bool has_passed = check_request_line() &&
                            for_each_operation(&CallEvaluator::check_operation) &&
                            check_parameters() && for_each_operation(&CallEvaluator::select_rule);
    if (has_passed && !api_.budgets.empty()) for_each_operation(&CallEvaluator::match_budgets);
    verdict_.tested = reader_.get_tested_parts();
    if (!has_passed) return;
    if (verdict_.rule == nullptr && verdict_.attributes.a2a_decision == A2aDecision::approve) {
      deny_call(Cause::ungated_approval, "the message approves a call, and no rule gates it");
      return;
    }
    if (verdict_.rule == nullptr && call_.exceeded_budget != nullptr) {
      verdict_.rule = &call_.exceeded_budget->rule;
      verdict_.covered_by = exceeded_entry_;
    }
    verdict_.kind = verdict_.rule != nullptr ? Verdict::Kind::gate : Verdict::Kind::allow;
    if (verdict_.allowed_by != nullptr) verdict_.operation_id = verdict_.allowed_by->operation_id;
    if (verdict_.rule != nullptr) build_summary();
  }

 private:
  bool deny_call(Cause cause, std::string reason, int line = 0) {
    verdict_.denial_line = line;
    verdict_.cause = cause;
    verdict_.reason = std::move(reason);
    verdict_.rule = nullptr;
    verdict_.budgets.clear();
    return false;
  }

  // Names the keys, if any, with which the API would accept the invalid path.
  std::string_view describe_path_options() const {
    const auto is_valid = [&](PathOptions options) {
      return validate_path(call_.path, options).empty();
    };
    if (is_valid({true, api_.allow_semicolons}))
      return ", which needs encoded_slashes: true in the policy";
    if (is_valid({api_.encoded_slashes, true}))
      return ", which needs allow_semicolons: true in the policy";
    return is_valid({true, true})
               ? ", and needs encoded_slashes: true and allow_semicolons: true in the policy"
               : "";
  }

  bool check_request_line() {
    const auto path_error =
        api_.is_s3() ? validate_s3_path(call_.path)
                     : validate_path(call_.path, {api_.encoded_slashes, api_.allow_semicolons});
    const bool is_graphql_path =
        api_.graphql_path && path_error.empty() && may_reach_graphql_path(api_, call_.path);
    verdict_.attributes = read_protocol_attributes(
        is_graphql_path ? Protocol::graphql : api_.protocol, call_.method, call_.path, call_.query,
        call_.headers, body_, api_.index->reads_graphql_arguments, api_.response_secrets);
    if (api_.protocol == Protocol::aws) {
      read_aws_operation(api_.auth.aws.service, call_.path, call_.query, call_.headers, body_,
                         verdict_.attributes);
    }
    const auto method = parse_method(call_.method);
    if (!method) {
      return deny_call(Cause::method,
                       "the method is not GET, HEAD, POST, PUT, PATCH, DELETE or OPTIONS");
    }
    verdict_.method = *method;
    if (!verdict_.attributes.error.empty())
      return deny_call(Cause::protocol, verdict_.attributes.error);
    if (!path_error.empty())
      return deny_call(Cause::path,
                       fmt::format("the path {}{}", path_error, describe_path_options()));
    if (is_graphql_path &&
        !matches(api_.graphql_path->strict, normalize_strict(strip_trailing_slash(call_.path)))) {
      return deny_call(Cause::path,
                       fmt::format("the path may reach the GraphQL endpoint; use exactly {}",
                                   api_.graphql_path->text));
    }
    return api_.allowed_methods.contains(verdict_.method) ||
           deny_call(Cause::method,
                     fmt::format("allowed_methods of {} lacks {}", api_.name, call_.method));
  }

  bool check_parameters() {
    if (api_.protocol == Protocol::git) return true;  // read_git accepts no other parameter
    if ((!call_.query.empty() && has_method_override(call_.query)) ||
        (call_.body != nullptr && !api_.is_s3() && body_.has_method_override())) {
      const bool is_multipart =
          call_.body != nullptr && body_.get_type().format == BodyType::Format::multipart;
      return deny_call(
          Cause::method_override,
          fmt::format(
              "a _method field{} could change the call's method",
              is_multipart ? ", or a part's header that is too long or cannot be read," : ""));
    }
    const auto& pages = api_.pagination;
    return !pages || are_page_sizes_valid(*pages, call_.query) ||
           deny_call(Cause::pagination, fmt::format("pagination: {} must be from 1 to {}",
                                                    pages->page_size_param, pages->max_page_size));
  }

  [[nodiscard]] std::size_t count_operations() const {
    const ProtocolAttributes& attributes = verdict_.attributes;
    return std::max<std::size_t>(
        1, attributes.git ? attributes.git->push.updates.size() : attributes.graphql_fields.size());
  }

  [[nodiscard]] bool has_several_operations() const { return count_operations() > 1; }

  [[nodiscard]] std::string_view get_operation_noun() const {
    return verdict_.attributes.git ? "refs" : "fields";
  }

  [[nodiscard]] Operation get_operation(std::size_t index) const {
    const ProtocolAttributes& attributes = verdict_.attributes;
    Operation operation{verdict_.method, call_.path, attributes};
    if (const auto& git = attributes.git) {
      operation.path = git->repository;
      if (!git->push.updates.empty()) operation.ref_update = &git->push.updates[index];
    } else if (!attributes.graphql_fields.empty()) {
      operation.field = &attributes.graphql_fields[index];
    }
    return operation;
  }

  bool for_each_operation(bool (CallEvaluator::*check)(const Operation&)) {
    for (operation_index_ = 0; operation_index_ < count_operations(); ++operation_index_) {
      if (!(this->*check)(get_operation(operation_index_))) return false;
    }
    return true;
  }

  void find_candidates(const EntryIndex& index, const Operation& operation, EntryRefs& found) {
    found.clear();
    if (has_several_operations()) {
      const auto [known, added] = found_by_path_.try_emplace(&index);
      if (added) index.find_by_path(operation.path, known->second);
      found = known->second;
    } else {
      index.find_by_path(operation.path, found);
    }
    const ProtocolAttributes& attributes = operation.attributes;
    if (reads_body(attributes.protocol) || attributes.protocol == Protocol::aws) {
      index.find_by_name(attributes.rpc_method, found);
      if (attributes.lenient_rpc_method != attributes.rpc_method) {
        index.find_by_name(attributes.lenient_rpc_method, found);
      }
      index.find_by_name(operation.field != nullptr ? operation.field->name : attributes.tool,
                         found);
    }
    if (found.size() > 1) std::ranges::sort(found);
  }

  RuleMatch match_restriction(EntryRef ref, const Operation& operation) {
    const Rule* rule = ref.rule == EntryRef::no_rule ? nullptr : &api_.rules[ref.rule];
    const Entry& entry = (rule != nullptr ? rule->operations : api_.denied)[ref.entry];
    if (!matches_restriction(entry, operation)) return {};
    const MatchResult limit = entry.unresolved ? MatchResult::indeterminate : MatchResult::yes;
    const MatchResult result = reader_.evaluate_conditions(entry, operation, false);
    return {rule, &entry, std::min(limit, result), reader_.get_last_failure()};
  }

  std::string report_failure(const ConditionFailure& failure) {
    verdict_.condition_failure = get_failure_code(failure.result);
    return explain_failure(failure, api_.redact);
  }

  std::string report_indeterminacy(const RuleMatch& match) {
    std::string text(describe_indeterminacy(*match.entry));
    if (match.entry->unresolved || match.failure.condition == nullptr) return text;
    return fmt::format("{}: {}", text, report_failure(match.failure));
  }

  bool check_operation(const Operation& operation) {
    find_candidates(api_.index->restrictions, operation, restrictions_);
    RuleMatch denial;
    for (const EntryRef ref : restrictions_) {
      if (ref.rule != EntryRef::no_rule || denial.result == MatchResult::yes) break;
      if (const RuleMatch next = match_restriction(ref, operation); next.result > denial.result)
        denial = next;
    }
    if (denial.result == MatchResult::no)
      return api_.allowed.empty() || check_allow_list(operation);
    verdict_.covered_by = denial.entry;
    verdict_.is_indeterminate = denial.result != MatchResult::yes;
    if (!explains_conditions_) return deny_call(Cause::denied, {});
    auto reason = fmt::format("denied_operations has {} (line {})", describe_target(*denial.entry),
                              denial.entry->at.line);
    if (verdict_.is_indeterminate) {
      reason += ", and " + report_indeterminacy(denial);
    } else if (!denial.entry->when.empty()) {
      reason += " when " + explain_conditions(denial.entry->when, api_.redact);
    }
    return deny_call(Cause::denied, std::move(reason), denial.entry->at.line);
  }

  // Names the first entry of `allows_` that would select `operation` if it had another method.
  [[nodiscard]] std::string describe_method_mismatch(Operation operation) const {
    for (const EntryRef ref : allows_) {
      const Entry& entry = api_.allowed[ref.entry];
      for (const Method method : all_methods) {
        operation.method = method;
        if (!api_.allowed_methods.contains(method) || !matches_allow_entry(entry, operation))
          continue;
        return fmt::format("; line {} has {}, but the call's method is {}", entry.at.line,
                           describe_target(entry), call_.method);
      }
    }
    return {};
  }

  bool check_allow_list(const Operation& operation) {
    find_candidates(api_.index->allows, operation, allows_);
    // The entry that is reported is the first of those in which the most conditions held.
    const Entry* failed_entry = nullptr;
    ConditionFailure failure;
    int failed_count = 0;
    for (const EntryRef ref : allows_) {
      const Entry& entry = api_.allowed[ref.entry];
      if (!matches_allow_entry(entry, operation)) continue;
      if (reader_.evaluate_conditions(entry, operation, true) == MatchResult::yes) {
        verdict_.allowed_by = &entry;
        return true;
      }
      const ConditionFailure& next = reader_.get_last_failure();
      if (failed_count++ == 0 ||
          next.condition - entry.when.data() > failure.condition - failed_entry->when.data()) {
        failed_entry = &entry;
        failure = next;
      }
    }
    if (operation.attributes.needs_no_allow_entry) {
      allows_.clear();
      api_.index->endpoints.find_by_path(operation.path, allows_);
      if (!allows_.empty()) return true;
    }
    verdict_.allowed_by = nullptr;
    if (!explains_conditions_) return deny_call(Cause::not_allowed, {});
    if (failed_entry == nullptr) {
      return deny_call(
          Cause::not_allowed,
          fmt::format("no entry in allowed_operations of {} matches{}{}", api_.name,
                      describe_operation(operation), describe_method_mismatch(operation)));
    }
    auto reason =
        fmt::format("allowed_operations has {} (line {}), but it requires {}",
                    describe_target(*failed_entry), failed_entry->at.line, report_failure(failure));
    if (has_several_operations()) reason += ", in" + describe_operation(operation);
    if (failed_count > 1) {
      reason += fmt::format("; it is the closest of {} entries for this call", failed_count);
    }
    return deny_call(Cause::not_allowed, std::move(reason), failed_entry->at.line);
  }

  [[nodiscard]] const std::vector<std::size_t>& get_method_rules() const {
    return api_.index->rules_by_method[static_cast<std::size_t>(verdict_.method)];
  }

  RuleMatch find_first_gate(const Operation& operation) {
    RuleMatch best;
    if (!get_method_rules().empty())
      best = {&api_.rules[get_method_rules().front()], nullptr, MatchResult::yes};
    for (const EntryRef ref : restrictions_) {
      if (ref.rule == EntryRef::no_rule) continue;
      if (best.rule != nullptr && std::cmp_greater(ref.rule, best.rule->index)) break;
      const RuleMatch next = match_restriction(ref, operation);
      if (next.result == MatchResult::yes) return next;
      if (next.result == MatchResult::indeterminate && next.rule != best.rule) best = next;
    }
    return best;
  }

  // Finds a later rule that covers `operation` with different approvers than `rule`.
  const Rule* find_conflicting_rule(const Rule& rule, const Operation& operation) {
    for (const EntryRef ref : restrictions_) {
      if (std::cmp_less_equal(ref.rule, rule.index)) continue;
      const Rule& has_longer_match = api_.rules[ref.rule];
      if (has_longer_match.deciders != rule.deciders &&
          match_restriction(ref, operation).result != MatchResult::no)
        return &has_longer_match;
    }
    for (const std::size_t index : get_method_rules()) {
      if (api_.rules[index].deciders != rule.deciders) return &api_.rules[index];
    }
    return nullptr;
  }

  bool select_rule(const Operation& operation) {
    if (api_.rules.empty() || operation.is_preliminary()) return true;
    if (has_several_operations())
      find_candidates(api_.index->restrictions, operation, restrictions_);
    const RuleMatch gate = find_first_gate(operation);
    if (gate.rule == nullptr) return true;
    const Rule* other = verdict_.rule;
    if (other != nullptr && other != gate.rule &&
        (other->deciders != gate.rule->deciders || !other->lookups.empty() ||
         !gate.rule->lookups.empty())) {
      return deny_call(Cause::ambiguous,
                       fmt::format("rule {} (line {}) and rule {} (line {}) gate different {} of "
                                   "the call with different {}; send them as separate calls",
                                   other->index, other->at.line, gate.rule->index,
                                   gate.rule->at.line, get_operation_noun(),
                                   other->deciders != gate.rule->deciders ? "deciders" : "lookups"),
                       other->at.line);
    }
    if (other == nullptr ||
        std::pair(gate.rule->timeout, gate.rule->index) < std::pair(other->timeout, other->index)) {
      verdict_.rule = gate.rule;
      verdict_.covered_by = gate.entry;
      gated_operation_index_ = operation_index_;
      verdict_.is_indeterminate = gate.result != MatchResult::yes;
    }
    ++gated_operations_;
    const Rule* conflicting =
        gate.result == MatchResult::yes ? nullptr : find_conflicting_rule(*gate.rule, operation);
    if (conflicting == nullptr) return true;
    return deny_call(
        Cause::ambiguous,
        fmt::format("rule {} may cover the call (line {}: {}), and rule {} (line {}) has "
                    "other deciders, so it is unclear who must approve",
                    gate.rule->index, gate.entry->at.line, report_indeterminacy(gate),
                    conflicting->index, conflicting->at.line),
        gate.entry->at.line);
  }

  // Adds the operation's amount to each budget that covers it, or may cover it.
  bool match_budgets(const Operation& operation) {
    if (operation.is_preliminary()) return true;
    find_candidates(api_.index->budgets, operation, restrictions_);
    for (auto ref = restrictions_.begin(); const Budget& budget : api_.budgets) {
      const Entry* entry = nullptr;
      for (; ref != restrictions_.end() && ref->rule == &budget - api_.budgets.data(); ++ref) {
        const Entry& candidate = budget.rule.operations[ref->entry];
        if (entry == nullptr && matches_restriction(candidate, operation) &&
            reader_.evaluate_conditions(candidate, operation, false) != MatchResult::no) {
          entry = &candidate;
        }
      }
      if (entry != nullptr || budget.rule.methods.add_implied_head().contains(operation.method)) {
        add_budget_amount(budget, entry, operation);
      }
    }
    return true;
  }

  // Each root field of a GraphQL call has its own effect, but a git push counts once.
  void add_budget_amount(const Budget& budget, const Entry* entry, const Operation& operation) {
    auto match = std::ranges::find(verdict_.budgets, &budget, &BudgetMatch::budget);
    if (match == verdict_.budgets.end()) {
      match = verdict_.budgets.insert(match, BudgetMatch{&budget, 0});
      if (&budget == call_.exceeded_budget && verdict_.rule == nullptr) {
        exceeded_entry_ = entry;
        gated_operation_index_ = operation_index_;
      }
    } else if (operation.ref_update != nullptr) {
      return;
    }
    match->amount =
        add_amounts(match->amount,
                    budget.sum ? reader_.read_amount(*budget.sum, entry, operation) : amount_unit);
  }

  // `allow` is the allow entry whose summary and placeholders may be used, or null.
  PartialSummary fill_summary(const Entry* allow, const Operation& operation) {
    const Entry* entry = verdict_.covered_by;
    PartialSummary summary;
    // The summary of an unresolved entry may describe a different operation.
    if (entry != nullptr && entry->unresolved) return summary;
    if (entry != nullptr && entry->summary) {
      summary = reader_.fill_summary(*entry->summary, entry, operation);
    } else if (verdict_.rule->summary) {
      summary = reader_.fill_summary(*verdict_.rule->summary, get_path_entry(allow), operation);
    } else if (allow != nullptr && allow->summary) {
      summary = reader_.fill_summary(*allow->summary, allow, operation);
    } else if (operation.ref_update != nullptr) {
      summary.parts.push_back(
          {{fmt::format("git push to {}:{}", operation.path.empty() ? "/" : operation.path,
                        describe_operation(operation))}});
    }
    if (gated_operations_ > 1 && !summary.parts.empty()) {
      summary.parts.push_back(
          {{fmt::format(" (one of {} gated {})", gated_operations_, get_operation_noun())}});
    }
    return summary;
  }

  // Returns the entry that names the placeholders for the rule's own summary.
  [[nodiscard]] const Entry* get_path_entry(const Entry* allow) const {
    const Entry* entry = verdict_.covered_by;
    return entry != nullptr && entry->path ? entry : allow;
  }

  void build_summary() {
    const Entry* entry = verdict_.covered_by;
    if (entry != nullptr && !entry->unresolved && !entry->operation_id.empty())
      verdict_.operation_id = entry->operation_id;
    const Entry* allow = has_several_operations() ? nullptr : verdict_.allowed_by;
    const Operation operation = get_operation(gated_operation_index_);
    PartialSummary summary = fill_summary(allow, operation);
    verdict_.summary = format_summary(summary, nullptr, api_.redact);
    if (verdict_.rule->lookups.empty()) return;

    LookupPlan plan{.summary = std::move(summary)};
    const auto read_argument = [&](const CallField& field) {
      // One lookup cannot cover the values of several operations.
      if (field.is_per_operation() && gated_operations_ > 1)
        return LookupArgument{Field::State::ambiguous};
      if (field.source != CallField::Source::path)
        return reader_.read_lookup_argument(field, entry, operation);
      for (const Entry* candidate : {entry, allow}) {
        if (candidate != nullptr && candidate->path &&
            std::ranges::contains(candidate->path->names, field.name)) {
          return reader_.read_lookup_argument(field, candidate, operation);
        }
      }
      // The placeholder belongs to another entry of the rule, unless this one has no fixed path.
      const bool has_fixed_path =
          entry != nullptr && entry->path && !entry->path->has_multi_segment();
      return LookupArgument{has_fixed_path ? Field::State::missing : Field::State::ambiguous};
    };
    for (const Lookup& lookup : verdict_.rule->lookups) {
      plan.requests.push_back(build_lookup_request(api_, lookup, read_argument));
    }
    verdict_.lookups = std::make_shared<const LookupPlan>(std::move(plan));
  }

  // Reused by the thread's next call, so that evaluation does not allocate.
  static inline thread_local EntryRefs restrictions_, allows_;

  const Api& api_;
  const Call& call_;
  const BodyView& body_;
  Verdict& verdict_;
  CallReader reader_;
  bool explains_conditions_;  // false if the verdict is provisional, and its reason is unused
  // Path look-ups that the operations of one call share.
  std::map<const EntryIndex*, EntryRefs> found_by_path_;
  std::size_t operation_index_ = 0, gated_operation_index_ = 0;
  int gated_operations_ = 0;
  const Entry* exceeded_entry_ = nullptr;  // of Call::exceeded_budget
};

}  // namespace

std::string_view to_string(Verdict::Kind kind) {
  constexpr std::array<std::string_view, 3> names = {"allow", "deny", "gate"};
  return names[static_cast<std::size_t>(kind)];
}

Verdict evaluate_call(const Api& api, const Call& call) {
  Verdict verdict;
  const BodyView none;
  CallEvaluator(api, call, call.body != nullptr ? *call.body : none, verdict).evaluate_call();
  return verdict;
}

bool must_buffer(const Api& api, const Call& head) {
  // Every AWS service except S3 requires the signature to cover the body.
  if (api.auth.mode == Auth::Mode::aws_sigv4 && api.auth.aws.service != "s3") return true;
  if (reads_body(api.protocol)) return true;
  if (api.graphql_path &&
      validate_path(head.path, {api.encoded_slashes, api.allow_semicolons}).empty() &&
      may_reach_graphql_path(api, head.path)) {
    return true;
  }
  if (!api.index->may_need_body) return false;
  // Unless a condition tests the body, this is the verdict that the call gets with its body.
  Verdict verdict;
  const BodyView no_body;
  CallEvaluator(api, head, no_body, verdict, /*explains_conditions=*/false).evaluate_call();
  // A budget recognizes a retry by its idempotency key and its body.
  return verdict.tested.body || verdict.may_need_approval() ||
         (!verdict.budgets.empty() && !api.idempotency_header.empty());
}

}  // namespace holdpoint::policy
