#pragma once

#include <memory>
#include <utility>

#include "approval/serialization.hpp"
#include "gateway/approvals/approval_repository.hpp"
#include "gateway/approvals/upstream_client.hpp"

namespace holdpoint::approvals {

// Runs `inspection` on the call of `record`, off the ledger's thread. It does not run if
// `encoded_request` is null or the current policy cannot read the call.
inline Task<> inspect_stored_call(ApprovalRepository& repository, UpstreamClient& client,
                                  const approval::Record& record, SharedBytes encoded_request,
                                  const CallInspection& inspection) {
  auto request = encoded_request ? approval::decode_request(*encoded_request) : std::nullopt;
  if (!request) co_return;
  const auto stored = std::make_shared<const StoredRequest>(record.id, record.caller, record.api,
                                                            record.run, std::move(*request));
  co_await run_on(client.select_executor(), client.inspect_request(stored, inspection), repository);
}

inline HttpError make_call_unreadable_error() {
  return {409, "approval_stale", "The current policy cannot read this approval's call."};
}

}  // namespace holdpoint::approvals
