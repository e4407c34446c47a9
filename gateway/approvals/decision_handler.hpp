#pragma once

#include <string>
#include <vector>

#include "gateway/approvals/approval_service.hpp"
#include "gateway/approvals/dispatcher.hpp"
#include "gateway/approvals/standing_permissions.hpp"

namespace holdpoint::approvals {

// Returns `record` as `reader` may see it, or approval_not_found. The content is taken from
// `source`, a version of the same approval that was loaded with its view blob.
ServiceResult<approval::View> build_reader_view(const ApprovalRepository& repository,
                                                const approval::Record& record,
                                                const Approval& source,
                                                const approval::Principal& reader);

// Commits decisions, withdrawals and resolutions. ApprovalService documents their contracts.
class DecisionHandler {
 public:
  using ViewResult = ServiceResult<approval::View>;

  DecisionHandler(ApprovalRepository& repository, StandingPermissionService& permissions,
                  UpstreamClient& client, Revalidator& revalidator, Dispatcher& dispatcher)
      : repository_(repository),
        permissions_(permissions),
        client_(client),
        revalidator_(revalidator),
        dispatcher_(dispatcher) {}

  Task<ViewResult> decide_approval(std::string id, approval::Decide decision);
  // Applies `mutator` to approval `id`, and returns the result as `reader` may see it.
  Task<ViewResult> update_and_view(approval::Principal reader, std::string id, Mutator mutator);
  Task<ServiceResult<RunWithdrawalResult>> withdraw_run(approval::Principal principal,
                                                        std::string run);

 private:
  Task<ServiceResult<ApprovalPtr>> load_for_decision(const std::string& id,
                                                     const approval::Decide& decision);
  Task<ViewResult> try_decide(const std::string& id, const approval::Decide& decision,
                              bool revalidate);
  Task<> record_refusal(ApprovalPtr approval, approval::DecisionRefused event);

  ApprovalRepository& repository_;
  StandingPermissionService& permissions_;
  UpstreamClient& client_;
  Revalidator& revalidator_;
  Dispatcher& dispatcher_;
};

}  // namespace holdpoint::approvals
