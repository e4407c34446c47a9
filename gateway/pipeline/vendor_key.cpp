#include "gateway/pipeline/vendor_key.hpp"

#include <fmt/format.h>

#include <vector>

#include "policy/base/printable.hpp"
#include "policy/body/form.hpp"
#include "policy/protocols/aws.hpp"

namespace holdpoint::pipeline {
namespace {

std::optional<policy::AwsCredentialScope> find_aws_scope(const RequestContext& call) {
  if (call.get_api().auth.mode != policy::Auth::Mode::aws_sigv4) return std::nullopt;
  return call.stream.get_header("Authorization").and_then(policy::parse_aws_authorization);
}

}  // namespace

void extract_vendor_key(RequestContext& call) {
  using enum policy::Auth::Mode;
  const policy::Auth& auth = call.get_api().auth;
  if (auth.mode == header && !ascii::iequals(auth.header, "X-Api-Key")) {
    // The key follows any scheme, as in "Bot KEY" and "Token token=KEY".
    std::string_view key = call.stream.get_header(auth.header).value_or("");
    key.remove_prefix(key.rfind(' ') + 1);
    call.vendor_key = key.starts_with("token=") ? ascii::split_once(key, '=').second : key;
  } else if (auth.mode == query) {
    const auto is_token = [&](std::string_view name, std::string_view value) {
      if (!ascii::iequals(name, auth.token_param)) return false;
      call.vendor_key = value;
      return true;
    };
    const std::string remaining = policy::remove_parameters(call.get_query(), is_token);
    std::string target(ascii::split_once(call.target, '?').first);
    if (!remaining.empty()) target.append("?").append(remaining);
    call.set_target(std::move(target));
  } else if (const auto scope = find_aws_scope(call)) {
    call.vendor_key = scope->access_key_id;
  }
}

Task<std::expected<identity::SharedCaller, HttpError>> authenticate_vendor_key(
    const RequestContext& call) {
  const auto headers = call.stream.get_headers();
  const std::string authorization = "Bearer " + call.vendor_key;
  std::vector<HeaderView> substituted{{"Authorization", authorization}};
  std::ranges::copy_if(headers, std::back_inserter(substituted), [](const HeaderView& header) {
    return ascii::iequals(header.name, "X-Api-Key") ||
           ascii::iequals(header.name, "Holdpoint-Requester");
  });
  const identity::Identity& identity = *call.snapshot.identity;
  auto caller =
      co_await identity.authenticate_caller(substituted, identity::AuthScope::calls, call.now);
  const auto original = find_header(headers, "Authorization");
  if (caller || caller.error().status != 401 || !original || original->contains(call.vendor_key)) {
    co_return caller;
  }
  co_return co_await identity.authenticate_caller(headers, identity::AuthScope::calls, call.now);
}

OptionalError check_aws_scope(const RequestContext& call) {
  const auto& aws = call.get_api().auth.aws;
  const auto scope = find_aws_scope(call);
  if (!scope || (scope->service == aws.service && scope->region == aws.region)) return std::nullopt;
  return HttpError::make_malformed(
      fmt::format("Not sent: the call is signed for the service {} in the region {}, but the API "
                  "{} is {} in {}.",
                  quote_text(scope->service), quote_text(scope->region), call.get_api().name,
                  aws.service, aws.region));
}

}  // namespace holdpoint::pipeline
