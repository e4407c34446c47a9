#include "gateway/approvals/revisions.hpp"

#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "approval/revision.hpp"
#include "gateway/approvals/request_inspection.hpp"
#include "gateway/identity/directory.hpp"
#include "policy/protocols/revision.hpp"

namespace holdpoint::approvals {

Task<ServiceResult<void>> bind_requested_changes(ApprovalRepository& repository,
                                                 UpstreamClient& client, const Approval& approval,
                                                 Mutation& mutation) {
  approval::Record& record = mutation.after->record;
  ServiceResult<std::vector<std::string>> texts = std::unexpected(make_call_unreadable_error());
  const CallInspection inspection = [&](const policy::Api& api, const policy::Call& call) {
    texts = policy::predict_revision_texts(api, call, record.change_request.changes);
  };
  co_await inspect_stored_call(repository, client, record, approval.get_blob(ledger::Slot::request),
                               inspection);
  if (!texts) co_return std::unexpected(std::move(texts.error()));

  std::vector<ledger::Lookup> lookups;
  auto& keys = record.deduplication_keys.revision_keys;
  for (const std::string& text : *texts) {
    keys.push_back(repository.get_key_builder().compute_revision_key(record, text));
    lookups.push_back({.key = keys.back()});
  }
  // Of two requests for the same revision, the later one replaces the earlier.
  const auto owners = co_await repository.read_rows(std::move(lookups));
  if (!owners) co_return std::unexpected(owners.error());
  for (std::size_t i = 0; i < keys.size(); ++i) {
    const ledger::LookupResult& owner = (*owners)[i];
    if (owner.row || owner.corrupt) mutation.key_transfers.push_back({keys[i], owner.id});
  }
  if (const auto& directory = repository.get_settings().directory)
    directory->remove_listed_roles(record.change_request.approver);
  co_return {};
}

void link_revision(const ApprovalRepository& repository, const Approval& original,
                   Mutation& mutation) {
  const approval::TransitionContext context = repository.build_context();
  approval::Record updated = original.record;
  auto event = approval::mark_revised(updated, mutation.after->record, context);
  updated.visible_version = original.get_version() + 1;
  mutation.transaction.events.push_back(
      {updated.id, std::string(event.type), context.now, std::move(event.detail)});
  mutation.transaction.writes.push_back({.before = original.row,
                                         .after = repository.get_key_builder().build_row(
                                             updated, context.retention, original.row.get())});
}

void add_revision_vote(const ApprovalRepository& repository, const approval::Record& original,
                       const approval::Record* repeated, Mutation& mutation) {
  approval::Record& record = mutation.after->record;
  std::optional approver = original.change_request.approver;
  if (const auto& directory = repository.get_settings().directory)
    approver = directory->refresh_principal(*approver, record.api);
  if (!approver) return;
  mutation.transition.next_event =
      approval::carry_vote(original, *approver, repeated, record, repository.build_context());
}

}  // namespace holdpoint::approvals
