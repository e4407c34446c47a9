#include "approval/standing.hpp"

#include "policy/base/json_writer.hpp"

namespace holdpoint::approval {

StandingPermission create_standing_permission(std::string id, const Record& approved,
                                              const Principal& granter, const StandingLimit& limit,
                                              Time now) {
  return {.id = std::move(id),
          .approval_id = approved.id,
          .caller = approved.caller,
          .granter = granter,
          .api = approved.api,
          .method = approved.method,
          .path = approved.path,
          .operation_id = approved.operation_id,
          .scope = approved.standing_scope,
          .requirements = approved.requirements,
          .uses_left = limit.uses,
          .created_at = now,
          .expires_at = now + limit.duration,
          .header_hash = approved.header_hash,
          .query_hash = approved.query_hash};
}

bool covers_call(const StandingPermission& standing, const Record& call, Time now) {
  const bool has_same_head =
      standing.header_hash.empty() ||
      (standing.header_hash == call.header_hash && standing.query_hash == call.query_hash);
  return standing.scope == call.standing_scope && has_same_head && call.repeats.empty() &&
         standing.uses_left > 0 && now < standing.expires_at;
}

std::string to_json(const StandingPermission& standing) {
  std::string json;
  JsonWriter out(json);
  out.begin_object()
      .write_field("standing_id", standing.id)
      .write_field("approval_id", standing.approval_id);
  out.write_field("api", standing.api)
      .write_field("method", standing.method)
      .write_field("path", standing.path);
  out.write_field_or_null("operation_id", standing.operation_id)
      .write_field("rule", standing.requirements.rule);
  out.write_field_or_null("requester", standing.caller.person)
      .write_field("agent", standing.caller.actor);
  out.write_field("granted_by", standing.granter.person)
      .write_field("uses_left", standing.uses_left);
  out.write_key("when").write_raw(standing.when.empty() ? "[]" : standing.when);
  out.write_field("created_at", format_time(standing.created_at));
  out.write_field("expires_at", format_time(standing.expires_at)).end_object();
  return json;
}

}  // namespace holdpoint::approval
