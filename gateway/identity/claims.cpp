#include "gateway/identity/claims.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <boost/json/value.hpp>

#include "gateway/config/values.hpp"
#include "policy/base/ascii.hpp"
#include "policy/base/json_fields.hpp"

namespace holdpoint::identity {
namespace {

using approval::Principal;
using ClaimSet = boost::json::object;

// It contains a space, so no policy can name it as a relayer.
constexpr std::string_view unnamed_agent = "unnamed agent";

// A claim name may contain dots, as in "https://example.com/claims.roles".
const boost::json::value* find_claim(const ClaimSet& claims, std::string_view path) {
  if (const auto* whole = claims.if_contains(path)) return whole;
  for (auto dot = path.find('.'); dot != std::string_view::npos; dot = path.find('.', dot + 1)) {
    const auto* inner = claims.if_contains(path.substr(0, dot));
    if (inner != nullptr && inner->is_object())
      return find_claim(inner->get_object(), path.substr(dot + 1));
  }
  return nullptr;
}

// Empty unless the claim is a name or an integer.
std::string get_name_claim(const ClaimSet& claims, std::string_view path) {
  const auto* value = find_claim(claims, path);
  if (value == nullptr) return {};
  if (value->is_int64()) return std::to_string(value->get_int64());
  const bool is_valid = value->is_string() && config::is_name(value->get_string());
  return is_valid ? std::string(value->get_string()) : "";
}

// A single string is read as a list of one.
std::vector<std::string> get_list_claim(const ClaimSet& claims, std::string_view path) {
  const auto* value = find_claim(claims, path);
  if (value != nullptr && value->is_string()) return {std::string(value->get_string())};
  std::vector<std::string> texts;
  if (value == nullptr || !value->is_array()) return texts;
  for (const auto& item : value->get_array()) {
    if (item.is_string()) texts.emplace_back(item.get_string());
  }
  return texts;
}

std::vector<std::string> read_audiences(const ClaimSet& claims, std::string_view path) {
  auto audiences = get_list_claim(claims, path);
  if (audiences.size() != 1 || (path != "scope" && path != "scp")) return audiences;
  std::vector<std::string> scopes;
  ascii::for_each_item(audiences.front(), ' ', [&](auto scope) { scopes.emplace_back(scope); });
  return scopes;
}

Error make_claim_error(std::string_view claim) {
  return {fmt::format("its \"{}\" claim is missing or unusable", claim)};
}

Expected<Time> check_times(const ClaimSet& claims, Duration leeway, Time now) {
  const auto expiry = get_time_claim(claims, "exp");
  if (!expiry) return std::unexpected(make_claim_error("exp"));
  if (now >= *expiry + leeway) return std::unexpected(Error{"it has expired"});
  for (const auto* claim : {"nbf", "iat"}) {
    if (!claims.contains(claim)) continue;
    const auto start = get_time_claim(claims, claim);
    if (!start) return std::unexpected(make_claim_error(claim));
    if (*start > now + leeway) return std::unexpected(Error{"it is not valid yet"});
  }
  return *expiry + leeway;
}

Expected<std::string> read_tenant(const ClaimSet& claims, const config::Issuer& issuer) {
  if (!issuer.tenant.empty()) return issuer.tenant;
  if (issuer.claims.tenant.empty() && !claims.contains("tenant")) return std::string();
  const std::string path = issuer.claims.tenant.empty() ? "tenant" : issuer.claims.tenant;
  std::string tenant = get_name_claim(claims, path);
  if (tenant.empty()) return std::unexpected(make_claim_error(path));
  return tenant;
}

// The current actor first (RFC 8693, section 4.1).
Expected<std::vector<std::string>> read_actors(const ClaimSet& claims, std::size_t max_depth) {
  std::vector<std::string> actors;
  for (const auto* act = claims.if_contains("act"); act != nullptr;
       act = act->get_object().if_contains("act")) {
    const bool named =
        act->is_object() && act->get_object().contains("sub") && act->at("sub").is_string();
    std::string actor = named ? get_name_claim(act->get_object(), "sub") : "";
    if (actor.empty()) return std::unexpected(Error{"its \"act\" claim is malformed"});
    if (actors.size() == max_depth)
      return std::unexpected(Error{"its chain of actors is longer than max_act_depth"});
    actors.push_back(std::move(actor));
  }
  return actors;
}

std::string read_client(const ClaimSet& claims, const config::Claims& names) {
  if (!names.client.empty()) return get_name_claim(claims, names.client);
  // RFC 9068's name, OpenID Connect's, Okta's, and that of Entra's version 1 tokens.
  for (const auto* name : {"client_id", "azp", "cid", "appid"}) {
    if (claims.contains(name)) return get_name_claim(claims, name);
  }
  return {};
}

// Claims that providers put only in tokens of service accounts and workloads.
bool has_machine_claims(const ClaimSet& claims) {
  const auto get_text = [&](std::string_view name) { return get_string_member(claims, name); };
  const auto has_all = [&](auto... names) { return (claims.contains(names) && ...); };
  const auto subject = get_text("sub");
  for (const auto* name : {"gty", "grant_type"}) {
    if (get_text(name) == "client-credentials" || get_text(name) == "client_credentials")
      return true;
  }
  // Entra ID. `idtyp` is optional; without it, only an application's `sub` equals its `oid`.
  if (get_text("idtyp") == "app" || get_text("idtyp") == "device") return true;
  if (has_all("tid", "oid") && subject == get_text("oid") && !has_all("scp") && !has_all("nonce")) {
    return true;
  }
  return get_text("preferred_username").starts_with("service-account-") ||  // Keycloak
         has_all("clientHost") || has_all("clientAddress") ||               // Keycloak
         get_text("iss").starts_with("https://token.actions.githubusercontent.com") ||
         has_all("job_workflow_ref") || has_all("repository", "run_id") ||  // GitHub Actions
         has_all("pipeline_id", "job_id") ||
         has_all("pipeline_slug", "job_id") ||  // GitLab, Buildkite
         has_all("oidc.circleci.com/project-id") || has_all("terraform_run_id") ||
         get_text("email").ends_with(".gserviceaccount.com") ||
         subject.starts_with("system:serviceaccount:") || subject.starts_with("spiffe://");
}

// True if the token's subject is not a human.
bool is_machine_token(const ClaimSet& claims, const config::Claims& names) {
  if (has_machine_claims(claims)) return true;
  // RFC 9068, section 2.2: with client credentials, the subject is the client.
  const std::string client = read_client(claims, names);
  if (client.empty()) return false;
  if (!claims.contains("sub")) {
    return !claims.contains("act") && find_claim(claims, names.subject) == nullptr;
  }
  const std::string subject = get_name_claim(claims, "sub");
  return subject == client || subject == client + "@clients";  // Auth0's form
}

Expected<Principal> read_agent(const ClaimSet& claims, const config::Issuer& issuer) {
  Principal agent{.kind = Principal::Kind::agent, .actor = read_client(claims, issuer.claims)};
  const bool is_machine = is_machine_token(claims, issuer.claims);
  if (is_machine && agent.actor.empty()) agent.actor = get_name_claim(claims, "sub");
  if (!is_machine) {
    // Without the requester's id, the requester could approve their own four-eyes call.
    agent.person = get_name_claim(claims, issuer.claims.subject);
    if (agent.person.empty()) return std::unexpected(make_claim_error(issuer.claims.subject));
  }

  const auto actors = read_actors(claims, issuer.max_act_depth);
  if (!actors) return std::unexpected(actors.error());
  if (!actors->empty()) {
    agent.actor = actors->front();
    agent.chain.assign(actors->begin() + 1, actors->end());
  }
  // Unnamed machines would share one identity, and so each other's approvals.
  if (agent.actor.empty() && is_machine) return std::unexpected(make_claim_error("sub"));
  if (agent.actor.empty()) agent.actor = unnamed_agent;
  return agent;
}

Expected<Principal> read_person(const ClaimSet& claims, const config::Claims& names) {
  if (claims.contains("act"))
    return std::unexpected(Error{"it is delegated, and so cannot be a person's"});
  if (is_machine_token(claims, names))
    return std::unexpected(Error{"it is a client's or a machine's, and not a person's"});
  Principal person{.kind = Principal::Kind::person,
                   .person = get_name_claim(claims, names.subject),
                   .roles = get_list_claim(claims, names.roles)};
  if (person.person.empty()) return std::unexpected(make_claim_error(names.subject));
  return person;
}

}  // namespace

Expected<Caller> read_claims(const Jwt& jwt, const config::Issuer& issuer, Time now) {
  const ClaimSet& claims = jwt.get_claims();
  const auto expiry = check_times(claims, issuer.leeway, now);
  if (!expiry) return std::unexpected(expiry.error());

  Caller caller{.audiences = read_audiences(claims, issuer.audience_claim), .expires_at = *expiry};
  if (caller.audiences.empty()) {
    return std::unexpected(Error{fmt::format(
        "it has no \"{}\" claim; audience_claim selects the claim that holds the audience",
        issuer.audience_claim)});
  }
  const bool for_agents = caller.has_audience(issuer.agent_audience);
  if (!for_agents && !caller.has_audience(issuer.approver_audience)) {
    return std::unexpected(Error{"it is meant for another audience"});
  }
  auto principal = for_agents ? read_agent(claims, issuer) : read_person(claims, issuer.claims);
  if (!principal) return std::unexpected(principal.error());
  auto tenant = read_tenant(claims, issuer);
  if (!tenant) return std::unexpected(tenant.error());
  caller.principal = std::move(*principal);
  caller.principal.tenant = std::move(*tenant);
  caller.principal.via = "jwt";
  return caller;
}

std::vector<std::string> read_access_token_roles(const Jwt& access_token, const Jwt& id_token,
                                                 const config::Issuer& issuer) {
  const ClaimSet &claims = access_token.get_claims(), &id_claims = id_token.get_claims();
  const std::string& client_id = issuer.approver_audience;
  const bool is_same_sign_in =
      get_string_member(claims, "sub") == get_string_member(id_claims, "sub") &&
      read_client(claims, issuer.claims) == client_id && !claims.contains("act");
  // A top-level `roles` claim applies to the token's audience, which can be another API.
  const bool applies_here = issuer.claims.roles != "roles" ||
                            std::ranges::contains(get_list_claim(claims, "aud"), client_id);
  if (!is_same_sign_in || !applies_here) return {};
  return get_list_claim(claims, issuer.claims.roles);
}

}  // namespace holdpoint::identity
