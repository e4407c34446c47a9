#pragma once

#include <expected>
#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "approval/budget.hpp"
#include "approval/lookup_result.hpp"
#include "approval/principal.hpp"
#include "approval/requirements.hpp"
#include "gateway/net/executor.hpp"
#include "policy/base/message.hpp"
#include "policy/base/time.hpp"

namespace holdpoint::policy {
struct Api;
struct Call;
}  // namespace holdpoint::policy

// The interface through which the approval service reaches the policy and the upstreams.
namespace holdpoint::approvals {

// A stored call whose digest has just been verified.
struct StoredRequest {
  std::string approval_id;
  approval::Principal caller;
  std::string api, run;
  Request request;    // the target is relative to the base URL
  std::string token;  // the user's token, for `forward` and `exchange`
};
using StoredRequestPtr = std::shared_ptr<const StoredRequest>;

using CallInspection = std::function<void(const policy::Api&, const policy::Call&)>;

struct PolicyEvaluation {
  std::string api_hash;  // of the API in the policy used; empty if the API was removed
  // Empty unless that policy allows the call and gates it.
  std::optional<approval::ApprovalRequirements> requirements;
  std::vector<approval::BudgetUse> budgets;
  // If no rule gates the call: the requirements of each of `budgets` that has approvers.
  std::vector<approval::ApprovalRequirements> excess_requirements;
};

// Why a request could not be prepared. `message` is shown to the caller and to approvers.
struct PrepareError {
  enum class Kind : std::uint8_t {
    transient,      // retry after a delay
    token_expired,  // wait until an identical call brings a fresh user token
    permanent,      // the approval fails
  };
  Kind kind = Kind::transient;
  std::string message;
};

struct SendResult {
  enum class Kind : std::uint8_t {
    responded,    // a final status line was received
    not_written,  // no byte of the request was written
    needs_token,  // the upstream did nothing, because StoredRequest::token is no longer valid
    unknown,
  };
  Kind kind = Kind::unknown;
  Response response;  // decoded, with secrets masked
  // With Kind::responded, it is set only if the body is missing, and completes the sentence "The
  // upstream answered, but ...".
  std::string failure_reason;
  bool may_retry = false;  // the API's protocol guarantees that a 429 had no effect
};

// The larger limit applies to a response that a held caller is waiting for.
inline constexpr std::size_t max_stored_response_bytes = std::size_t{8} << 20U;
inline constexpr std::size_t max_held_response_bytes = std::size_t{64} << 20U;

// A request that has its rate token, credential and connection. It is used and destroyed on the
// executor that prepared it. Destroying it unsent refunds what it was charged.
class PreparedRequest {
 public:
  virtual ~PreparedRequest() = default;
  // Called at most once, after the claim is committed. Writes nothing if the first byte cannot be
  // written by `write_deadline`, and never retries.
  virtual Task<SendResult> send_request(Instant write_deadline) = 0;
};
using PrepareResult = std::expected<std::unique_ptr<PreparedRequest>, PrepareError>;

// `precondition` reads only the lookups that have a `must_not_change` field.
enum class LookupPurpose : std::uint8_t { parking, precondition, review };

// The tasks run on the executor that select_executor() returned.
class UpstreamClient {
 public:
  virtual ~UpstreamClient() = default;

  // Returns the event loop for the next request. Called on the ledger's thread.
  virtual Executor& select_executor() = 0;

  // Evaluates `request` against the current policy.
  virtual Task<PolicyEvaluation> evaluate_request(StoredRequestPtr request) = 0;

  // Runs `inspection` on a worker thread, unless the current policy cannot read `request`.
  virtual Task<> inspect_request(StoredRequestPtr request, const CallInspection& inspection) = 0;

  // Reads the lookups of the rule that gates `request` in the current policy. Returns nullopt if
  // `api_hash` is neither empty nor the API's hash, or if the request cannot be evaluated. By
  // default no rule has lookups.
  virtual Task<std::optional<approval::Lookups>> read_lookups(StoredRequestPtr /*request*/,
                                                              LookupPurpose /*purpose*/,
                                                              std::string /*api_hash*/) {
    co_return approval::Lookups{};
  }

  // Waits up to `timeout` for a rate token, then gets the credential and a connection. Writes
  // nothing. Fails with Kind::transient if the API's hash is no longer `api_hash`.
  virtual Task<PrepareResult> prepare_request(StoredRequestPtr request, std::string api_hash,
                                              Duration timeout) = 0;
};

}  // namespace holdpoint::approvals
