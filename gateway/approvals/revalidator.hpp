#pragma once

#include <optional>
#include <string>

#include "gateway/approvals/approval_repository.hpp"
#include "gateway/approvals/replica_registry.hpp"
#include "gateway/approvals/upstream_client.hpp"

namespace holdpoint::approvals {

// A stored call that matches its digest, and that the current policy gates as it was approved.
struct ValidatedCall {
  ApprovalPtr approval;
  StoredRequestPtr request;
  std::string api_hash;                      // in that policy
  std::vector<approval::BudgetUse> budgets;  // in the policy of `api_hash`
};

// Checks an approval's digest, binding and principals, and voids it if one no longer holds.
class Revalidator {
 public:
  Revalidator(ApprovalRepository& repository, const ReplicaRegistry& replicas,
              UpstreamClient& client)
      : repository_(repository), replicas_(replicas), client_(client) {}

  // If `record` is unsent and its agent or one of its approvers is no longer authorized, returns
  // the reason to void it. Otherwise returns an empty string. Principals that acted after `cutoff`
  // are not checked.
  [[nodiscard]] std::string_view find_revocation(const approval::Record& record,
                                                 Time cutoff = Time::max()) const;

  // Whether `record` is unsent and either has a revocation, or was parked under another API hash
  // and this replica may void it.
  [[nodiscard]] bool needs_revalidation(const approval::Record& record) const;

  // Returns nothing if the approval was voided, is terminal, or cannot be checked by this replica
  // now.
  Task<std::optional<ValidatedCall>> revalidate_approval(ApprovalPtr approval);
  // Like revalidate_approval(), for callers that do not send.
  Task<> void_if_invalid(ApprovalPtr approval);

  [[nodiscard]] bool is_policy_current(std::string_view api, std::string_view api_hash) const {
    return repository_.has_api_hash(api, api_hash) && replicas_.has_current_policy(api);
  }

 private:
  // Always returns nothing.
  Task<std::optional<ValidatedCall>> void_approval(ApprovalPtr approval, std::string_view reason);

  ApprovalRepository& repository_;
  const ReplicaRegistry& replicas_;
  UpstreamClient& client_;
};

// Returns null if a blob is missing or the digest does not match.
StoredRequestPtr decode_verified_request(const Approval& approval);

}  // namespace holdpoint::approvals
