#include "gateway/pipeline/shadow_policy.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <atomic>
#include <functional>
#include <memory>
#include <new>
#include <utility>

#include "gateway/net/deadline.hpp"
#include "gateway/pipeline/evaluate_request.hpp"
#include "gateway/pipeline/outbound.hpp"
#include "gateway/pipeline/request_context.hpp"
#include "policy/base/json_writer.hpp"
#include "policy/match/call_body.hpp"
#include "policy/model/describe.hpp"

namespace holdpoint::pipeline {
namespace {

constexpr std::size_t max_shadow_body_bytes = std::size_t{16} << 20U;
constexpr std::size_t max_total_shadow_bytes = std::size_t{64} << 20U;
constexpr Duration unread_body_timeout = std::chrono::seconds(1);

std::atomic<std::size_t> total_shadow_bytes = 0;
std::array<std::array<std::atomic<std::uint64_t>, ShadowEvaluation::unknown_index + 1>,
           ShadowEvaluation::unknown_index>
    shadow_difference_counts;

bool needs_shadow_body(const RequestContext& call, const policy::Api& api) {
  if (!call.stream.has_body()) return false;
  const auto type =
      policy::BodyType::parse_headers(api.is_s3() ? HeaderViews() : call.stream.get_headers());
  return !type || type->must_buffer() || policy::must_buffer(api, make_policy_call(call, nullptr));
}

}  // namespace

void ShadowEvaluation::begin_evaluation(RequestContext& call, std::string_view api_name) {
  const policy::Policy* const shadow_policy = call.snapshot.shadow_policy.get();
  if (shadow_policy == nullptr || !call.is_evaluated) return;
  auto shadow = std::make_unique<ShadowEvaluation>();
  shadow->live_kind_ = call.verdict.kind;
  shadow->live_rule_ = call.verdict.rule;
  if (call.proxy && call.upstream == nullptr) {
    const auto has_tunnel = [&](const policy::Policy& candidate) {
      return candidate.find_tunnel(call.proxy->host, call.proxy->port) != nullptr;
    };
    if (has_tunnel(*shadow_policy) == has_tunnel(*call.snapshot.policy)) return;
    shadow->verdict_.emplace().reason = "`tunnels` does not list that host.";
    if (has_tunnel(*shadow_policy)) shadow->verdict_->kind = policy::Verdict::Kind::allow;
  } else if (!call.caller->can_use_api(api_name)) {
    return;
  } else if (shadow->api_ = shadow_policy->find_api(api_name); shadow->api_ == nullptr) {
    shadow->verdict_.emplace().reason = "The policy has no such API.";
  } else if (needs_shadow_body(call, *shadow->api_)) {
    shadow->is_streaming_ = true;
    shadow->append_body(call.body.value_or(call.stream.get_buffered_body()));
    // Of a streamed git push, the command list is already buffered and the pack is not needed.
    if (call.body || call.body_bytes > 0) shadow->is_streaming_ = false;
  }
  call.shadow = std::move(shadow);
}

void ShadowEvaluation::append_body(std::string_view chunk) {
  if (!is_streaming_) return;
  const bool is_over_total = (total_shadow_bytes += chunk.size()) > max_total_shadow_bytes;
  if (!is_over_total && body_.size() + chunk.size() <= max_shadow_body_bytes) {
    body_.append(chunk);
    return;
  }
  total_shadow_bytes -= chunk.size();
  release_body();
  api_ = nullptr;
}

void ShadowEvaluation::release_body() {
  if (!body_.empty()) total_shadow_bytes -= body_.size();
  std::string().swap(body_);
  is_streaming_ = false;
}

// A call that was refused on its head has an unread body.
Task<> ShadowEvaluation::read_remaining_body(RequestContext& call) {
  const Deadline deadline(unread_body_timeout);
  while (is_streaming_ && !call.stream.is_body_complete() && !deadline.has_passed()) {
    const auto chunk = call.stream.read_available();
    if (!chunk) break;
    append_body(*chunk);
    if (!chunk->empty() || call.stream.is_body_complete()) continue;
    if (!co_await call.stream.wait_readable(deadline.get_remaining())) break;
  }
  // A refused git push is discarded without a copy.
  const bool is_short = body_.size() < call.stream.get_head().content_length.value_or(1);
  if (is_short || !call.stream.is_body_complete()) api_ = nullptr;
}

void ShadowEvaluation::evaluate_copied_call(const RequestContext& call) {
  if (body_.empty()) {
    verdict_ = policy::evaluate_call(*api_, make_policy_call(call, nullptr));
    return;
  }
  const std::size_t body_limit = call.snapshot.config.limits.body_bytes;
  const auto body = policy::decode_call_body(*api_, call.stream.get_headers(), body_,
                                             std::min(body_limit, max_shadow_body_bytes));
  if (body_.size() > body_limit) {
    verdict_.emplace().reason = "The body is over limits.body_bytes.";
  } else if (body) {
    verdict_ = policy::evaluate_call(*api_, make_policy_call(call, &*body));
  } else if (body.error().status != 413) {
    verdict_.emplace().reason = fmt::format("The body cannot be read ({}).", body.error().code);
  }
}

Task<> ShadowEvaluation::finish_evaluation(RequestContext& call) {
  if (is_streaming_) co_await read_remaining_body(call);
  if (api_ != nullptr && is_slow_to_evaluate(call.stream, body_.size())) {
    const std::function<void()> work = [&] { evaluate_copied_call(call); };
    try {
      co_await call.stream.run_on_worker(work);
    } catch (const std::bad_alloc&) {
      verdict_.reset();
    }
  } else if (api_ != nullptr) {
    evaluate_copied_call(call);
  }
  release_body();
  is_different_ = !verdict_ || verdict_->kind != live_kind_ ||
                  (verdict_->rule != nullptr && live_rule_ != nullptr &&
                   policy::format_description(verdict_->rule->deciders) !=
                       policy::format_description(live_rule_->deciders));
  if (!is_different_) co_return;
  // The reason may quote a part of the request target.
  if (verdict_ && (contains_credential(call, call.stream.get_target(), true) ||
                   contains_credential(call, verdict_->reason))) {
    verdict_->reason.clear();
  }
  ++shadow_difference_counts.at(std::to_underlying(live_kind_))
        .at(verdict_ ? std::to_underlying(verdict_->kind) : unknown_index);
}

void ShadowEvaluation::write_log_fields(JsonWriter& line) const {
  if (!is_different_) return;
  line.write_field("shadow_verdict",
                   verdict_ ? to_string(verdict_->kind) : get_verdict_name(unknown_index));
  if (!verdict_) return;
  if (const policy::Rule* const rule = verdict_->rule) {
    line.write_field("shadow_rule", rule->index);
    line.write_field("shadow_deciders", policy::format_description(rule->deciders));
  }
  if (verdict_->kind == policy::Verdict::Kind::deny && !verdict_->reason.empty()) {
    line.write_field("shadow_reason", verdict_->reason);
  }
}

std::string_view ShadowEvaluation::get_verdict_name(std::size_t index) {
  return index == unknown_index ? "unknown" : to_string(static_cast<policy::Verdict::Kind>(index));
}

std::uint64_t ShadowEvaluation::get_difference_count(std::size_t live_index,
                                                     std::size_t shadow_index) {
  return shadow_difference_counts.at(live_index).at(shadow_index);
}

}  // namespace holdpoint::pipeline
