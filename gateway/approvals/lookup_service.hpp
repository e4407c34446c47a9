#pragma once

#include <optional>
#include <string>

#include "gateway/approvals/approval_repository.hpp"
#include "gateway/approvals/prepared_call.hpp"
#include "gateway/approvals/revalidator.hpp"
#include "gateway/approvals/upstream_client.hpp"

namespace holdpoint::approvals {

// Reads a call's lookups: when it is parked, before it is sent, and while its outcome is unknown.
class LookupService {
 public:
  LookupService(ApprovalRepository& repository, UpstreamClient& client)
      : repository_(repository), client_(client) {}

  // Fills `call.record.lookups`, and clears `call.needs_lookups`.
  Task<> read_for_parking(PreparedCall& call);

  // Whether the `must_not_change` fields of `call` are unchanged. If not, the approval has been
  // voided, or its send deferred.
  Task<bool> verify_preconditions(const ValidatedCall& call);

  // Adds a current reading to `view`, if its outcome is unknown and its reader may see lookups.
  Task<> add_current_reading(approval::View& view);

 private:
  // Returns nullopt if the API's hash is not `api_hash`. An empty `api_hash` matches any.
  Task<std::optional<approval::Lookups>> read_lookups(StoredRequestPtr request,
                                                      LookupPurpose purpose, std::string api_hash);

  ApprovalRepository& repository_;
  UpstreamClient& client_;
};

}  // namespace holdpoint::approvals
