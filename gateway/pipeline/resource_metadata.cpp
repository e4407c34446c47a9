#include "gateway/pipeline/resource_metadata.hpp"

#include <fmt/format.h>

#include <algorithm>

#include "policy/base/json_writer.hpp"
#include "policy/model/path.hpp"

namespace holdpoint::pipeline {
namespace {

bool issues_agent_tokens(const config::Issuer& issuer) { return !issuer.agent_audience.empty(); }

// In a tunnel, the well-known path belongs to the upstream's origin.
bool has_resource_metadata(const RequestContext& call) {
  return call.stream.get_tunnel() == nullptr && call.stream.get_target().starts_with('/') &&
         std::ranges::any_of(call.snapshot.config.jwt, issues_agent_tokens);
}

}  // namespace

std::optional<Response> render_resource_metadata(const RequestContext& call) {
  const auto path = call.stream.get_path().substr(resource_metadata_path.size());
  if (call.stream.get_method() != "GET" || !has_resource_metadata(call) ||
      !(path.empty() || path.starts_with('/')) || !ascii::is_visible(path)) {
    return std::nullopt;
  }
  const std::string url = get_gateway_url(call) + std::string(path);
  std::string_view resource = url;
  std::vector<std::string> issuers, scopes;
  for (const auto& issuer : call.snapshot.config.jwt) {
    if (!issues_agent_tokens(issuer)) continue;
    issuers.push_back(issuer.issuer);
    if (issuer.audience_claim == "scope" || issuer.audience_claim == "scp") {
      scopes.push_back(issuer.agent_audience);
    }
    // The client requests a token for `resource`, which becomes the token's audience (RFC 8707).
    const auto audience_url = policy::strip_trailing_slash(issuer.agent_audience);
    if (issuers.size() == 1 && (url + '/').starts_with(std::string(audience_url) + '/')) {
      resource = issuer.agent_audience;
    }
  }
  Response response{.headers = {{"Content-Type", "application/json"}}};
  JsonWriter out(response.body);
  out.begin_object().write_field("resource", resource);
  out.write_array_field("authorization_servers", issuers);
  if (!scopes.empty()) out.write_array_field("scopes_supported", scopes);
  out.write_key("bearer_methods_supported").write_raw(R"(["header"])").end_object();
  return response;
}

void add_resource_metadata_url(const RequestContext& call, Response& response) {
  // git answers only its Basic challenge.
  const auto challenge = find_header(response.headers, "WWW-Authenticate").value_or("");
  if (!has_resource_metadata(call) || challenge.starts_with("Basic")) return;
  // An unusual path is left out, since it could need escaping.
  const auto path = call.stream.get_path();
  const bool is_plain = path.size() <= 200 && std::ranges::all_of(path, [](char c) {
                          return ascii::is_alnum(c) || std::string_view("/-_.").contains(c);
                        });
  set_header(
      response.headers, "WWW-Authenticate",
      fmt::format(R"(Bearer realm="holdpoint", resource_metadata="{}{}{}")", get_gateway_url(call),
                  resource_metadata_path, is_plain && path != "/" ? path : ""));
}

}  // namespace holdpoint::pipeline
