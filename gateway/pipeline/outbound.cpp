#include "gateway/pipeline/outbound.hpp"

#include <fmt/format.h>

#include <array>

#include "gateway/http/prefer.hpp"
#include "policy/base/crypto.hpp"
#include "policy/base/encoding.hpp"
#include "policy/base/search.hpp"
#include "policy/base/serialization.hpp"
#include "policy/body/decompressor.hpp"
#include "policy/match/header_filter.hpp"

namespace holdpoint::pipeline {
namespace {

// Keeps the codings that the gateway can decode, since masking needs the decoded response.
std::string filter_decodable_codings(std::string_view accept_encoding) {
  std::string codings;
  ascii::for_each_item(accept_encoding, ',', [&](std::string_view item) {
    const std::array header{HeaderView{"Content-Encoding", ascii::split_once(item, ';').first}};
    if (policy::parse_content_coding(header))
      codings.append(codings.empty() ? "" : ", ").append(item);
  });
  return codings.empty() ? "identity" : codings;
}

// Callers share the upstream's account, and so its space of idempotency keys. The result has
// the form of a version 4 UUID, which some APIs require.
std::string derive_upstream_idempotency_key(const approval::Principal& caller,
                                            std::string_view key) {
  const bool is_quoted = key.size() >= 2 && key.front() == '"' && key.back() == '"';
  if (is_quoted) key = key.substr(1, key.size() - 2);
  const std::string hash =
      to_hex(compute_sha256(serialize(caller.tenant, caller.actor, caller.person, key)));
  const std::string_view digits = hash;
  return fmt::format("{0}{1}-{2}-4{3}-8{4}-{5}{0}", is_quoted ? "\"" : "", digits.substr(0, 8),
                     digits.substr(8, 4), digits.substr(12, 3), digits.substr(15, 3),
                     digits.substr(18, 12));
}

}  // namespace

bool contains_credential(const RequestContext& call, std::string_view text, bool is_escaped) {
  const auto& credential = call.caller->credential;
  if (text.size() < credential.size()) return false;
  if (find_bytes(text, credential) != std::string_view::npos) return true;
  return is_escaped && text.find('%') != std::string_view::npos &&
         find_bytes(percent_decode(text), credential) != std::string_view::npos;
}

HttpError make_credential_leak_error(std::string_view location) {
  return make_denial(fmt::format(
      "Not sent: the call's {} contains your Holdpoint credential, which must not reach the "
      "upstream. Send it only in Authorization or X-Api-Key.",
      location));
}

void add_outbound_headers(const RequestContext& call, http::OutboundRequest& request) {
  const auto headers = call.stream.get_headers();
  const policy::HeaderFilter filter(call.get_api(), headers);
  const identity::Caller& caller = *call.caller;
  // Through the proxy, these two headers hold the client's placeholder for the API's credential.
  const bool has_placeholder = call.get_api().auth.mode != policy::Auth::Mode::none;
  const bool drops_authorization = call.proxy ? has_placeholder : caller.in_authorization;
  const bool drops_api_key = call.proxy ? has_placeholder : caller.in_api_key;
  for (const auto& [name, value] : headers) {
    const bool is_caller_credential =
        (drops_authorization && ascii::iequals(name, "Authorization")) ||
        (drops_api_key && ascii::iequals(name, "X-Api-Key")) || contains_credential(call, value);
    if (is_caller_credential || !filter.is_forwarded(name) || ascii::iequals(name, "Expect")) {
      continue;
    }
    std::string_view forwarded = value;
    if (ascii::iequals(name, "Accept-Encoding")) {
      // A range of a compressed response could not be decoded.
      forwarded = call.stream.get_header("Range")
                      ? "identity"
                      : request.store_text(filter_decodable_codings(value));
    } else if (call.verdict.kind == policy::Verdict::Kind::gate && ascii::iequals(name, "Prefer")) {
      forwarded = request.store_text(http::remove_applied_preferences(value));
      if (forwarded.empty()) continue;
    } else if (ascii::iequals(name, "Sec-WebSocket-Extensions")) {
      continue;  // compressed messages could not be masked
    } else if (!value.empty() && (ascii::iequals(name, "Idempotency-Key") ||
                                  ascii::iequals(name, call.get_api().idempotency_header))) {
      forwarded = request.store_text(derive_upstream_idempotency_key(caller.principal, value));
    }
    request.headers.push_back({name, forwarded});
  }
  const auto& requester = caller.principal.person;
  if (!call.get_api().requester_header.empty() && !requester.empty()) {
    request.headers.push_back({call.get_api().requester_header, requester});
  }
}

}  // namespace holdpoint::pipeline
