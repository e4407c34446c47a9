#pragma once

#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "approval/outcome.hpp"
#include "approval/record.hpp"
#include "policy/base/message.hpp"
#include "policy/body/redacted_request.hpp"

// The input and the results of ApprovalService::submit_call().
namespace holdpoint::approvals {

// The fields that only a gated call has.
struct GateDetails {
  approval::ApprovalRequirements requirements;
  std::string api_hash;  // in the policy that evaluated the call
  policy::RedactedRequest approver_view;
  std::string summary, operation_id;
  // The MCP tool, `rpc_method` and GraphQL root fields. A standing permission covers only calls
  // with the same value.
  std::string operation;
  bool has_lookups = false;

  // The parts of the canonical call that a revision or a standing permission compares.
  std::string canonical_headers, revision_text;
  std::string proposed_when;  // as in Record

  // For an A2A message that decides other approvals.
  std::string relay;  // a JSON object, with `effect` and `nested`
  std::vector<std::string> decides;
  std::optional<Time> not_after;  // upper bound of the expiry time
};

struct Submission {
  approval::Principal caller;
  std::string api;
  // The upstream request without its credential. The target is relative to the base URL. The
  // service adds the API's `idempotency_header` if it is missing.
  Request request;
  std::string canonical;  // the call's canonical form, equal for identical calls
  // Empty for an allowed call, which is only matched against existing approvals.
  std::optional<GateDetails> gate;

  std::string run, tool, reason, call_id, approval_id;  // the Holdpoint-* headers
  std::string idempotency_key;  // from the API's `idempotency_header`, else from Idempotency-Key
  std::string token;            // the user's token, for `forward` and `exchange`
  std::string traceparent;      // the span of the call; empty unless it is sampled
  Duration hold{};              // how long the caller waits, counted from submit_call()
  bool can_abandon = false;     // Hold::abandon_call() may be called
  std::vector<approval::BudgetUse> budgets;  // those that cover the call
};

struct Outcome {
  enum class Kind : std::uint8_t {
    waiting,    // committed and not terminal: return `error` if the hold ends now
    responded,  // `response` is the upstream's, with the Holdpoint-* headers added
    refused,    // `error` is final
    unrelated,  // an allowed call that matches no approval: forward it
  };

  Kind kind = Kind::refused;
  HttpError error;
  Response response;
  // `status` and `expires_at` are valid unless `approval_id` is empty.
  std::string approval_id;
  approval::Status status = approval::Status::pending;
  Time expires_at;
};

// Called on any thread. It must not block.
using OutcomeListener = std::function<void(Outcome)>;

// A handle to one submitted call. Destroying it stops the wait, and the approval continues.
class Hold {
 public:
  virtual ~Hold() = default;
  // Call only after a `responded` or `refused` outcome was completely written to the caller.
  // Otherwise the outcome goes to the next identical call.
  virtual void confirm_delivery() = 0;
  // Call after the first outcome if the client cancelled the call before it had the approval's id.
  // The approval is withdrawn if it is unsent and all its calls were cancelled.
  virtual void abandon_call() = 0;
};

}  // namespace holdpoint::approvals
