#include "approval/view.hpp"

#include <array>

#include "approval/access.hpp"
#include "policy/base/json_writer.hpp"

namespace holdpoint::approval {
namespace {

void hide_secrets(Record& record, bool with_grant, Time now) {
  record.salt.clear();
  record.deduplication_keys = {};
  if (!with_grant) record.grant.clear();
  if (record.status == Status::pending && now >= record.expires_at) {
    record.status = Status::expired;
    record.ended_at = record.expires_at;
  }
}

void apply_lookup_access(Record& record, bool has_access) {
  if (!has_access) {
    record.lookups = {};
    record.current_lookups.clear();
  } else if (!record.lookups.summary.empty()) {
    record.summary = record.lookups.summary;
  }
}

// Adds the members of the JSON object `source` to the non-empty JSON object `target`.
void merge_json_members(std::string& target, std::string_view source) {
  source = ascii::trim(source);
  if (source.size() < 2 || ascii::trim(source.substr(1, source.size() - 2)).empty()) return;
  target.back() = ',';
  target.append(source.substr(1));
}

void write_requirements(JsonWriter& out, const ApprovalRequirements& requirements) {
  constexpr std::array<std::string_view, 3> priorities{"high", "normal", "low"};
  out.write_field("rule", requirements.rule);
  out.write_field("priority", priorities.at(static_cast<std::size_t>(requirements.priority)));
  out.write_array_field("approvers", requirements.approvers)
      .write_field("quorum", requirements.quorum);
  out.write_field("decide_with", requirements.relayed ? "relayed" : "direct")
      .write_array_field("relayers", requirements.relayers);
  out.write_key("standing");
  if (!requirements.standing) {
    out.write_null();
    return;
  }
  out.begin_object().write_field("max_uses", requirements.standing->uses);
  out.write_field("max_s", requirements.standing->duration / std::chrono::seconds(1)).end_object();
}

void write_decisions(JsonWriter& out, const std::vector<Decision>& decisions) {
  out.write_key("decisions").begin_array();
  for (const auto& decision : decisions) {
    out.begin_object().write_field("who", decision.person).write_field("via", decision.via);
    out.write_field_or_null("actor", decision.actor)
        .write_field("decision", to_string(decision.kind));
    out.write_field_or_null("comment", decision.comment)
        .write_field("at", format_time(decision.at));
    out.end_object();
  }
  out.end_array();
}

}  // namespace

std::optional<View> build_view(const Record& record, const Principal& reader, Time now) {
  std::optional<View> view;
  if (can_view(reader, record.caller, record.requirements)) {
    const bool can_decide = !check_decision_permission(reader, record.caller, record.requirements);
    hide_secrets(view.emplace(record).record, can_decide, now);
    apply_lookup_access(view->record, can_read_lookups(reader, record.caller, record.requirements));
  }
  return view;
}

View build_channel_view(const Record& record, Time now, bool with_lookups) {
  View view{record};
  hide_secrets(view.record, false, now);
  apply_lookup_access(view.record, with_lookups);
  return view;
}

std::string encode_content(const policy::RedactedRequest& card, std::string_view relay) {
  std::string json;
  json.reserve(card.query.size() + card.headers.size() + card.body.size() + relay.size() + 80);
  JsonWriter out(json);
  out.begin_object()
      .write_key("query")
      .write_raw(card.query)
      .write_key("headers")
      .write_raw(card.headers);
  out.write_field("body_kind", card.body_kind)
      .write_array_field("notes", card.notes)
      .write_key("body")
      .write_raw(card.body);
  out.end_object();
  merge_json_members(json, relay);
  return json;
}

std::string to_json(const View& view) {
  const Record& record = view.record;
  std::string json;
  json.reserve(1024 + view.get_content().size());
  JsonWriter out(json);
  out.begin_object()
      .write_field("approval_id", record.id)
      .write_field("status", to_string(record.status));
  out.write_field("api", record.api)
      .write_field("method", record.method)
      .write_field("path", record.path);
  out.write_field_or_null("operation_id", record.operation_id)
      .write_field_or_null("summary", record.summary);
  out.write_field_or_null("tenant", record.caller.tenant);
  out.write_field_or_null("requester", record.caller.person)
      .write_field("agent", record.caller.actor);
  out.write_array_field("chain", record.caller.chain).write_field_or_null("run", record.run);
  out.write_field_or_null("tool", record.tool).write_field_or_null("reason", record.reason);
  write_requirements(out, record.requirements);
  out.write_field("digest", record.digest).write_field_or_null("grant", record.grant);
  out.write_field_or_null("repeats", record.repeats)
      .write_field_or_null("standing_from", record.standing_from);
  out.write_array_field("decides", record.decides);
  out.write_field_or_null("revises", record.revises)
      .write_field_or_null("revised_by", record.revised_by);
  const std::string& changes = record.change_request.changes;
  out.write_key("changes").write_raw(changes.empty() ? "null" : changes);
  out.write_key("proposed_when")
      .write_raw(record.proposed_when.empty() ? "null" : record.proposed_when);
  out.write_field("request_count", record.joined_count + 1)
      .write_field("restored", record.was_restored);
  write_decisions(out, record.decisions);
  write_budget_uses(out, record.budgets);
  if (!record.lookups.results.empty())
    write_lookups(out, record.lookups.results, record.current_lookups);
  out.write_key("upstream_status");
  record.upstream_status == 0 ? out.write_null() : out.write_value(record.upstream_status);
  out.write_field_or_null("problem", record.failure_reason)
      .write_field("resending", record.attempts.resending);
  out.write_field("created_at", format_time(record.created_at));
  out.write_field("expires_at", format_time(record.expires_at));
  out.write_field_or_null("ended_at", is_open(record.status) ? "" : format_time(record.ended_at));
  out.write_field("erased", record.payloads.view_bytes == 0).end_object();
  merge_json_members(json, view.get_content());
  return json;
}

}  // namespace holdpoint::approval
