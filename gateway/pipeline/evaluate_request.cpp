#include "gateway/pipeline/evaluate_request.hpp"

#include <fmt/format.h>

#include <algorithm>

#include "gateway/pipeline/budget_steps.hpp"
#include "gateway/pipeline/git_steps.hpp"
#include "gateway/pipeline/outbound.hpp"
#include "gateway/pipeline/submission.hpp"
#include "policy/base/check.hpp"
#include "policy/body/body_view.hpp"
#include "policy/match/call_body.hpp"
#include "policy/match/header_filter.hpp"

namespace holdpoint::pipeline {
namespace {

constexpr std::size_t max_inline_body_bytes = std::size_t{32} << 10U;

// The body is evaluated and displayed as these headers describe it. If they were not forwarded, the
// upstream could parse the same bytes differently.
OptionalError check_content_headers(const RequestContext& call) {
  const auto headers = call.stream.get_headers();
  for (const auto& [name, value] : headers) {
    if (!ascii::iequals(name, "Content-Type") && !ascii::iequals(name, "Content-Encoding"))
      continue;
    if (contains_credential(call, value)) return make_credential_leak_error(name);
    if (!policy::HeaderFilter(call.get_api(), headers).is_forwarded(name)) {
      return HttpError::make_malformed(fmt::format("Connection may not name {}.", name));
    }
  }
  return std::nullopt;
}

// Such a header is not forwarded, so a rule must not rely on it.
bool has_misplaced_credential(const RequestContext& call) {
  const policy::HeaderFilter filter(call.get_api(), call.stream.get_headers());
  return std::ranges::any_of(call.stream.get_headers(), [&](const HeaderView& header) {
    return filter.is_forwarded(header.name) && !ascii::iequals(header.name, "Authorization") &&
           !ascii::iequals(header.name, "X-Api-Key") && contains_credential(call, header.value);
  });
}

// Evaluates a git push on its command list. Returns whether the pack can stay unbuffered, which is
// the case unless the push is gated.
Task<std::expected<bool, HttpError>> evaluate_git_commands(RequestContext& call) {
  const auto prefix = co_await read_git_commands(call.stream);
  if (!prefix) co_return std::unexpected(prefix.error());
  if (call.stream.is_body_complete()) co_return false;
  const auto body = policy::BodyView::decode_body({}, *prefix);
  if (!body) co_return std::unexpected(body.error());
  // The stored attributes let a later body_too_large error be reported for each ref.
  call.verdict = policy::evaluate_call(call.get_api(), make_policy_call(call, &*body));
  call.body_bytes = prefix->size();
  co_return !call.verdict.may_need_approval();
}

// Parsing and parking make a document, an approver view and an encrypted copy of the body. The
// document also has a header for each value.
std::size_t estimate_working_memory(std::string_view body) {
  constexpr std::size_t copy_count = 3, bytes_per_value = 6;
  return body.size() * copy_count +
         static_cast<std::size_t>(std::ranges::count(body, ',')) * bytes_per_value;
}

// Decodes the body, and reserves the memory that evaluating and parking it will take.
OptionalError decode_within_share(RequestContext& call, policy::BodyView& body) {
  const std::string_view raw = call.body.value_or(call.stream.get_buffered_body());
  const std::size_t limit = call.snapshot.config.limits.body_bytes;
  const std::size_t max_size =
      is_slow_to_evaluate(call)
          ? std::min(limit, std::max(raw.size(), call.stream.get_max_reservable_memory()))
          : limit;
  auto decoded = policy::decode_call_body(call.get_api(), call.stream.get_headers(), raw, max_size);
  if (!decoded) {
    const bool is_over_share = decoded.error().status == 413 && max_size < limit;
    return is_over_share ? http::make_share_error(http::Resource::buffer_bytes) : decoded.error();
  }
  body = std::move(*decoded);
  const std::string_view bytes = body.get_bytes();
  std::size_t size = bytes.size();
  if (size > max_inline_body_bytes &&
      (call.may_be_duplicate ||
       policy::must_buffer(call.get_api(), make_policy_call(call, nullptr)))) {
    size += estimate_working_memory(bytes);
  }
  if (call.stream.try_reserve_memory(size)) return std::nullopt;
  return http::make_share_error(http::Resource::buffer_bytes);
}

}  // namespace

policy::Call make_policy_call(const RequestContext& call, const policy::BodyView* body) {
  const auto& caller = call.caller->principal;
  return {call.stream.get_method(),
          call.get_path(),
          call.get_query(),
          call.stream.get_headers(),
          caller.actor,
          caller.person,
          body};
}

Task<OptionalError> read_body(RequestContext& call) {
  auto& stream = call.stream;
  if (contains_credential(call, call.target, true)) co_return make_credential_leak_error("URL");
  call.target_is_loggable = true;
  const bool names_approval = !call.control_headers.approval_id.empty();
  // git sends each ref's old id, so the upstream itself rejects a repeat of a push that succeeded.
  const bool is_git = call.get_api().protocol == policy::Protocol::git;
  call.may_be_duplicate =
      names_approval || (!is_git && call.approval_service.may_match_approval(
                                        call.caller->principal, call.get_api().name,
                                        stream.get_method(), call.get_path()));
  if (!stream.has_body()) {
    call.body.emplace();
    co_return std::nullopt;
  }

  if (auto error = check_content_headers(call)) co_return error;
  auto type = policy::BodyType::parse_headers(call.get_api().is_s3() ? HeaderViews()
                                                                     : stream.get_headers());
  if (!type) co_return type.error();
  const std::size_t limit = call.snapshot.config.limits.body_bytes;
  const bool fits_body_limit = stream.get_head().content_length.value_or(0) <= limit;
  call.may_be_duplicate = names_approval || (call.may_be_duplicate && fits_body_limit);
  if (!call.may_be_duplicate && !type->must_buffer() &&
      !policy::must_buffer(call.get_api(), make_policy_call(call, nullptr))) {
    call.multipart_boundary = std::move(type->boundary);
    co_return std::nullopt;
  }
  if (is_git && !call.may_be_duplicate && !type->must_buffer() &&
      !stream.get_header("Content-Encoding") &&
      policy::is_git_push(stream.get_method(), call.get_path())) {
    const auto is_streamed = co_await evaluate_git_commands(call);
    if (!is_streamed) co_return is_streamed.error();
    if (*is_streamed) co_return std::nullopt;
  }
  const auto body = co_await stream.read_body(limit);
  if (!body) co_return body.error();
  call.body = *body;
  call.body_bytes = body->size();
  co_return std::nullopt;
}

bool is_slow_to_evaluate(const http::ServerStream& stream, std::uint64_t body_bytes) {
  return body_bytes > max_inline_body_bytes ||
         (body_bytes > 0 && stream.get_header("Content-Encoding"));
}

OptionalError evaluate_request(RequestContext& call, policy::BodyView* decoded_body) {
  policy::BodyView local_body;
  policy::BodyView& body = decoded_body != nullptr ? *decoded_body : local_body;
  if (call.body_bytes > 0) {
    if (auto error = decode_within_share(call, body)) return error;
  }
  policy::Call policy_call = make_policy_call(call, call.body_bytes > 0 ? &body : nullptr);
  policy_call.exceeded_budget = call.exceeded_budget;
  call.verdict = policy::evaluate_call(call.get_api(), policy_call);
  call.is_evaluated = true;
  if (call.verdict.kind == policy::Verdict::Kind::deny) return make_denial(call.verdict.reason);
  if (call.verdict.tested.headers && has_misplaced_credential(call))
    return make_credential_leak_error("set of headers");
  if (contains_credential(call, body.get_bytes(),
                          body.get_type().format == policy::BodyType::Format::form)) {
    return make_credential_leak_error("body");
  }
  if (call.verdict.kind == policy::Verdict::Kind::allow && !call.may_be_duplicate &&
      !needs_budget_submission(call)) {
    call.stream.shrink_reserved_memory(
        std::max(call.stream.get_buffered_capacity(), body.get_bytes().size()));
    return std::nullopt;
  }
  HOLDPOINT_CHECK(call.body);
  return prepare_submission(call, body);
}

Task<OptionalError> evaluate_request_on_worker(RequestContext& call,
                                               policy::BodyView* decoded_body) {
  OptionalError error;
  const std::function<void()> work = [&] { error = evaluate_request(call, decoded_body); };
  try {
    co_await call.stream.run_on_worker(work);
  } catch (const std::bad_alloc&) {
    error = HttpError::make_overloaded("Not sent: the gateway ran out of memory for this body.");
  }
  co_return error;
}

}  // namespace holdpoint::pipeline
