#include "gateway/pipeline/lookup_reader.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <functional>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "gateway/net/channel.hpp"
#include "gateway/net/deadline.hpp"
#include "gateway/net/wall_time.hpp"
#include "gateway/pipeline/mcp_send.hpp"
#include "gateway/upstream/response_reader.hpp"
#include "policy/base/crypto.hpp"
#include "policy/body/json.hpp"

namespace holdpoint::pipeline {
namespace {

using approval::LookupResult;
using approvals::LookupPurpose;

// Below the 5 s timeout of httpx, whose caller would otherwise not learn that its call is parked.
constexpr std::chrono::seconds lookup_timeout(4);
constexpr std::int64_t max_lookup_response_bytes = std::int64_t{1} << 20U;

// All other headers are sent, since any of them may select the account, as Stripe-Account does.
bool is_lookup_header(const policy::Api& api, std::string_view name) {
  // These describe the call's body or its one execution, or select a partial or cached response.
  constexpr auto excluded_prefixes = std::to_array<std::string_view>(
      {"content-", "digest", "repr-digest", "x-amz-content-", "x-amz-checksum-", "x-amz-decoded-",
       "x-amz-trailer", "x-amz-target", "idempotency-key", "prefer", "if-", "range", "accept",
       "cache-control", "pragma", "mcp-"});
  return !ascii::iequals(name, api.idempotency_header) &&
         std::ranges::none_of(excluded_prefixes, [&](std::string_view prefix) {
           return ascii::istarts_with(name, prefix);
         });
}

// Shared by the concurrent requests, which may outlive the task that waits for them.
struct LookupBatch {
  std::shared_ptr<const ConfigSnapshot> snapshot;
  approvals::StoredRequestPtr stored;
  std::shared_ptr<const policy::LookupPlan> plan;
  LookupPurpose purpose = LookupPurpose::parking;
  const upstream::Upstream& upstream = *snapshot->find_upstream(stored->api);
  Deadline deadline{lookup_timeout};
  std::vector<Expected<std::string>> bodies;  // by the index in `plan->requests`
};

Error make_lookup_timeout_error() {
  return Error{fmt::format("the API did not answer within {} s", lookup_timeout.count())};
}

Task<Expected<std::string>> fetch_lookup_body(const LookupBatch& batch, std::string_view target) {
  const policy::Api& api = *batch.upstream.api;
  const approvals::StoredRequest& stored = *batch.stored;
  // Only parking is paced by the agent. A precondition must not compete with its own send.
  if (batch.purpose == LookupPurpose::parking && api.limits.rate_per_minute) {
    const policy::Limits limits{.rate_per_minute = api.limits.rate_per_minute};
    const auto wait_time = batch.upstream.rate_limiter->charge_call(
        {limits, stored.caller, stored.run}, Instant::clock::now(), lookup_timeout / 2);
    if (!wait_time) co_return std::unexpected(Error{"limits.rate_per_minute was reached"});
    if (*wait_time > Duration::zero()) co_await sleep_for(*wait_time);
  }
  upstream::UpstreamCall call(batch.upstream, "GET", target, lookup_timeout);
  auto& headers = call.get_request().headers;
  for (const auto& [name, value] : stored.request.headers) {
    if (is_lookup_header(api, name)) headers.push_back({name, value});
  }
  headers.push_back({"Accept", "application/json"});
  headers.push_back({"Cache-Control", "no-cache"});
  std::string user_token(split_stored_token(stored.token).user_token);
  const auto acquired = co_await call.acquire_credential(std::move(user_token), get_wall_time());
  if (!acquired) co_return std::unexpected(Error{acquired.error().message});
  if (batch.deadline.has_passed()) co_return std::unexpected(make_lookup_timeout_error());
  const auto sent = co_await call.send_request(/*may_retry=*/true);
  if (!sent) co_return std::unexpected(Error{sent.error().message});
  if (const int status = call.get_stream().get_head().status; status != 200) {
    co_return std::unexpected(Error{fmt::format("the API answered {}", status)});
  }
  upstream::ResponseReader reader(call, max_lookup_response_bytes);
  auto body = co_await reader.read_body(lookup_timeout, batch.deadline.get_remaining());
  if (!body) co_return std::unexpected(Error{"the API answered, but " + body.error().message});
  co_return body;
}

Task<> run_lookup(std::shared_ptr<LookupBatch> batch, std::size_t index,
                  std::function<void(bool)> on_complete) {
  auto body = co_await fetch_lookup_body(*batch, batch->plan->requests[index].target);
  batch->bodies[index] = std::move(body);
  on_complete(true);
}

// Sets the values of `result.fields` from `body`, and returns the parsed body.
Expected<policy::Fields> read_lookup_fields(const policy::LookupRequest& request,
                                            std::string_view body, const policy::Api& api,
                                            LookupResult& result) {
  auto document = policy::parse_json(policy::replace_lone_surrogates(body));
  if (!document) return std::unexpected(Error{"the response is not valid JSON"});
  policy::Fields response{std::move(*document)};
  // Slack reports an error with the status 200.
  if (api.protocol == policy::Protocol::slack &&
      response.document.get_root()["ok"].get_text() == "false") {
    return std::unexpected(Error{"the API answered with an error"});
  }
  for (std::size_t i = 0; i < result.fields.size(); ++i) {
    const policy::FieldPath& path = request.lookup->fields[i].path;
    approval::LookupField& field = result.fields[i];
    const auto hash = policy::hash_response_field(response, path);
    if (!hash && field.must_not_change) {
      return std::unexpected(Error{field.name + " is ambiguous in the response"});
    }
    field.value = policy::format_response_field(response, path, api.redact);
    // An absent field that is only shown must not be marked as changed when its ancestor changes.
    const bool is_compared = field.must_not_change || field.value != policy::absent_field_text;
    field.digest = compute_sha256(request.target + ' ' + (is_compared ? hash.value_or("") : ""));
  }
  return response;
}

bool is_lookup_needed(const policy::LookupRequest& request, LookupPurpose purpose) {
  return purpose != LookupPurpose::precondition ||
         std::ranges::any_of(request.lookup->fields,
                             &policy::Lookup::ResponseField::must_not_change);
}

approval::Lookups build_lookups(const LookupBatch& batch) {
  using State = policy::LookupRequest::State;
  const policy::Api& api = *batch.upstream.api;
  approval::Lookups lookups;
  policy::LookupResponses responses;
  for (std::size_t i = 0; i < batch.bodies.size(); ++i) {
    const policy::LookupRequest& request = batch.plan->requests[i];
    if (!is_lookup_needed(request, batch.purpose)) continue;
    LookupResult& result = lookups.results.emplace_back(LookupResult{
        .name = request.lookup->name, .path = request.redacted_target, .read_at = get_wall_time()});
    for (const auto& field : request.lookup->fields) {
      result.fields.push_back({.name = field.path.text, .must_not_change = field.must_not_change});
    }
    if (request.state != State::ready) {
      if (request.state == State::skipped) result.status = LookupResult::Status::skipped;
      result.problem = request.problem;
    } else if (const auto& body = batch.bodies[i]; !body) {
      result.problem = body.error().message;
    } else if (auto response = read_lookup_fields(request, *body, api, result); !response) {
      result.problem = response.error().message;
    } else {
      result.status = LookupResult::Status::ok;
      responses.emplace(result.name, std::move(*response));
    }
  }
  lookups.summary = policy::format_summary(batch.plan->summary, &responses, api.redact);
  return lookups;
}

}  // namespace

Task<approval::Lookups> fetch_lookups(std::shared_ptr<const ConfigSnapshot> snapshot,
                                      approvals::StoredRequestPtr stored,
                                      std::shared_ptr<const policy::LookupPlan> plan,
                                      LookupPurpose purpose) {
  const auto batch =
      std::make_shared<LookupBatch>(std::move(snapshot), std::move(stored), plan, purpose);
  batch->bodies.assign(plan->requests.size(), std::unexpected(make_lookup_timeout_error()));
  Channel<bool> completions;
  std::size_t running_count = 0;
  for (std::size_t i = 0; i < plan->requests.size(); ++i) {
    const policy::LookupRequest& request = plan->requests[i];
    if (request.state == policy::LookupRequest::State::ready &&
        is_lookup_needed(request, purpose)) {
      spawn(run_lookup(batch, i, completions.make_sender()));
      ++running_count;
    }
  }
  for (; running_count > 0; --running_count) {
    const auto completion = co_await completions.receive(batch->deadline.get_remaining());
    if (!completion) break;
  }
  // The worker gets its own batch, since a late response still writes to `batch`.
  LookupBatch finished{batch->snapshot, batch->stored, plan, purpose};
  finished.bodies.resize(batch->bodies.size());
  finished.bodies.swap(batch->bodies);
  approval::Lookups lookups;
  const std::function<void()> work = [&] { lookups = build_lookups(finished); };
  co_await run_on_worker(work);
  co_return lookups;
}

}  // namespace holdpoint::pipeline
