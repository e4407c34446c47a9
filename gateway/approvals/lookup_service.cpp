#include "gateway/approvals/lookup_service.hpp"

#include <algorithm>
#include <memory>
#include <utility>
#include <vector>

#include "approval/serialization.hpp"

namespace holdpoint::approvals {

Task<std::optional<approval::Lookups>> LookupService::read_lookups(StoredRequestPtr request,
                                                                   LookupPurpose purpose,
                                                                   std::string api_hash) {
  auto task = client_.read_lookups(std::move(request), purpose, std::move(api_hash));
  co_return co_await run_on(client_.select_executor(), std::move(task), repository_);
}

Task<> LookupService::read_for_parking(PreparedCall& call) {
  call.needs_lookups = false;
  approval::Record& record = call.record;
  auto request =
      std::make_shared<StoredRequest>(record.id, record.caller, record.api, record.run,
                                      approval::decode_request(*call.request).value_or(Request()),
                                      call.token ? *call.token : std::string());
  auto lookups = co_await read_lookups(std::move(request), LookupPurpose::parking, std::string());
  if (lookups) record.lookups = std::move(*lookups);
}

Task<bool> LookupService::verify_preconditions(const ValidatedCall& call) {
  const approval::Record& record = call.approval->record;
  // A newer policy may have added a `must_not_change` field.
  if (call.api_hash == record.api_hash &&
      std::ranges::none_of(record.lookups.results, approval::is_precondition)) {
    co_return true;
  }
  const auto current =
      co_await read_lookups(call.request, LookupPurpose::precondition, call.api_hash);
  if (!current) co_return false;  // the maintenance scan retries under the new policy
  const auto failure = approval::check_preconditions(record.lookups.results, current->results);
  if (!failure) co_return true;
  const auto mutator = [&](const approval::Record& before,
                           const approval::TransitionContext& context) {
    if (!failure->is_permanent) {
      return build_mutation(before, approval::Defer{.failure_reason = failure->reason}, context);
    }
    auto mutation = build_mutation(before, approval::Void{failure->reason}, context);
    if (mutation) mutation->after->record.current_lookups = current->results;
    return mutation;
  };
  std::ignore = co_await repository_.update_approval(call.approval, mutator);
  co_return false;
}

Task<> LookupService::add_current_reading(approval::View& view) {
  if (view.record.status != approval::Status::unknown || view.record.lookups.results.empty()) {
    co_return;
  }
  std::vector blobs{ledger::Slot::request, ledger::Slot::token};
  const auto loaded = co_await repository_.load_approval(view.record.id, std::move(blobs));
  StoredRequestPtr request = loaded ? decode_verified_request(**loaded) : nullptr;
  if (!request) co_return;
  auto current = co_await read_lookups(std::move(request), LookupPurpose::review, std::string());
  if (current) view.record.current_lookups = std::move(current->results);
}

}  // namespace holdpoint::approvals
