#include "gateway/identity/discovery.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <boost/json/value.hpp>

#include "gateway/config/values.hpp"
#include "gateway/http/fetch.hpp"
#include "gateway/net/event_loop.hpp"
#include "policy/base/json_fields.hpp"
#include "policy/base/printable.hpp"
#include "policy/base/web_url.hpp"

namespace holdpoint::identity {
namespace {

Task<Expected<boost::json::object>> fetch_document(std::string url, TlsContext::Shared trust) {
  const Request request{"GET", url, {{"Accept", "application/json"}}};
  const http::FetchOptions options{.trust = std::move(trust),
                                   .connect_timeout = std::chrono::seconds(3),
                                   .read_timeout = std::chrono::seconds(5),
                                   .max_response_bytes = std::size_t{1} << 20U};
  const auto response = co_await http::fetch_response(request, options);
  if (!response)
    co_return std::unexpected(Error{fmt::format("{}: {}", url, response.error().message)});
  if (response->status != 200)
    co_return std::unexpected(Error{fmt::format("{} answered {}", url, response->status)});
  auto document = parse_json_object(response->body);
  if (!document)
    co_return std::unexpected(Error{fmt::format("{} did not answer with a JSON object", url)});
  co_return std::move(*document);
}

// An issuer with `jwks_url` on another host, or with `public_key_file`, is never contacted.
bool needs_subject_check(const config::Issuer& issuer) {
  if (!issuer.claims.has_default_subject || !issuer.public_key_file.empty()) return false;
  const auto issuer_url = parse_web_url(issuer.issuer), jwks_url = parse_web_url(issuer.jwks_url);
  return issuer_url && (!jwks_url || jwks_url->authority == issuer_url->authority);
}

Error make_pairwise_error(const config::Issuer& issuer) {
  return {fmt::format(
      "the issuer {} has only pairwise subjects, so one person's `sub` differs between clients; "
      "set "
      "claims.subject to a claim that is the same for all clients and that users cannot edit",
      issuer.issuer)};
}

Task<> check_issuer_subject(const config::Issuer& issuer, const TlsContext::Shared& trust,
                            Expected<void>& result) {
  const auto endpoints = co_await discover_endpoints(issuer.issuer, trust);
  if (endpoints && endpoints->is_pairwise_only)
    result = std::unexpected(make_pairwise_error(issuer));
}

}  // namespace

Task<Expected<Endpoints>> discover_endpoints(std::string issuer, TlsContext::Shared trust) {
  const std::string url =
      issuer.substr(0, issuer.find_last_not_of('/') + 1) + "/.well-known/openid-configuration";
  const auto document = co_await fetch_document(url, trust);
  if (!document) co_return std::unexpected(document.error());
  if (const auto named = get_string_member(*document, "issuer"); named != issuer) {
    co_return std::unexpected(Error{
        fmt::format("{} names the issuer {}, which must match exactly", url, quote_text(named))});
  }
  const auto read_endpoint = [&](std::string_view name) {
    const auto text = get_string_member(*document, name);
    return std::string(config::is_safe_url(text) ? text : "");
  };
  Endpoints found{read_endpoint("authorization_endpoint"), read_endpoint("token_endpoint"),
                  read_endpoint("jwks_uri")};
  if (const auto* types = document->if_contains("subject_types_supported");
      types != nullptr && types->is_array()) {
    const auto& list = types->get_array();
    found.is_pairwise_only = !list.empty() && std::ranges::all_of(list, [](const auto& type) {
      return type.is_string() && type.get_string() == "pairwise";
    });
  }
  if (found.jwks.empty())
    co_return std::unexpected(Error{fmt::format("{} gives no https jwks_uri", url)});
  co_return found;
}

Task<Expected<PublicKeys>> fetch_keys(config::Issuer issuer, TlsContext::Shared trust) {
  std::string url = issuer.jwks_url;
  if (url.empty() || needs_subject_check(issuer)) {
    const auto endpoints = co_await discover_endpoints(issuer.issuer, trust);
    if (!endpoints && url.empty()) co_return std::unexpected(endpoints.error());
    if (endpoints && endpoints->is_pairwise_only && issuer.claims.has_default_subject) {
      co_return std::unexpected(make_pairwise_error(issuer));
    }
    if (url.empty()) url = endpoints->jwks;
  }
  const auto document = co_await fetch_document(std::move(url), std::move(trust));
  if (!document) co_return std::unexpected(document.error());
  co_return parse_jwks(*document);
}

Expected<void> check_subject_claims(const config::Config& config, const TlsContext::Shared& trust) {
  auto issuers = config.jwt;
  if (config.inbox.oidc) issuers.push_back(config.inbox.oidc->provider);
  Expected<void> result;
  for (const auto& issuer : issuers) {
    if (needs_subject_check(issuer)) run_task(check_issuer_subject(issuer, trust, result));
  }
  return result;
}

}  // namespace holdpoint::identity
