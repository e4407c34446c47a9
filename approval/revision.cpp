#include "approval/revision.hpp"

#include "approval/access.hpp"
#include "policy/base/json_writer.hpp"

namespace holdpoint::approval {
namespace {

// An identical call that ended after the change request may already have had the requested effect.
bool may_duplicate_effect(const Record& original, const Record* repeated, const Record& revision) {
  if (revision.repeats.empty()) return false;
  return repeated == nullptr || !is_terminal(*repeated) || repeated->status == Status::unknown ||
         repeated->ended_at > original.ended_at;
}

}  // namespace

bool awaits_revision(const Record& original, Time now) {
  return !original.deduplication_keys.revision_keys.empty() && now < original.expires_at;
}

AuditEvent mark_revised(Record& original, Record& revision, const TransitionContext& context) {
  original.deduplication_keys.revision_keys.clear();
  original.revised_by = revision.id;
  revision.revises = original.id;
  return build_audit_event("revised", original, context,
                           [&](JsonWriter& out) { out.write_field("revised_by", revision.id); });
}

std::optional<AuditEvent> carry_vote(const Record& original, const Principal& approver,
                                     const Record* repeated, Record& revision,
                                     const TransitionContext& context) {
  const bool has_same_upstream = original.requirements.base_url == revision.requirements.base_url &&
                                 original.requirements.revision == revision.requirements.revision;
  // A restore can undo an earlier use of the vote.
  const bool may_be_used = original.ended_at < context.restore_time;
  if (!has_same_upstream || may_be_used || !revision.decides.empty() ||
      may_duplicate_effect(original, repeated, revision) ||
      check_decision_permission(approver, revision.caller, revision.requirements)) {
    return std::nullopt;
  }
  revision.decisions.push_back(
      {.person = approver.person, .via = approver.via, .actor = approver.actor, .at = context.now});
  const bool has_quorum = revision.requirements.quorum == 1;
  if (has_quorum) mark_approved(revision, context.now);
  return build_audit_event(has_quorum ? "approved" : "voted", revision, context,
                           [&](JsonWriter& out) {
                             write_principal(out, approver);
                             out.write_field("revises", original.id);
                           });
}

}  // namespace holdpoint::approval
