#pragma once

#include "gateway/approvals/approval_repository.hpp"
#include "gateway/approvals/upstream_client.hpp"

// An approval that ends with requested changes owns the ledger keys of the expected revision. The
// commit that parks the revision removes them, so its vote is used once on any number of replicas.
namespace holdpoint::approvals {

// Validates the changes in `mutation`, a change request on `approval`, and adds the keys.
Task<ServiceResult<void>> bind_requested_changes(ApprovalRepository& repository,
                                                 UpstreamClient& client, const Approval& approval,
                                                 Mutation& mutation);

// Links the new call in `mutation` to `original`, which requested exactly this call. Call it before
// approval::park_call().
void link_revision(const ApprovalRepository& repository, const Approval& original,
                   Mutation& mutation);

// Adds the vote of the approver who requested the revision, if it is still valid. Call it after
// approval::park_call(). `repeated` is the approval in Record::repeats, if that is readable.
void add_revision_vote(const ApprovalRepository& repository, const approval::Record& original,
                       const approval::Record* repeated, Mutation& mutation);

}  // namespace holdpoint::approvals
