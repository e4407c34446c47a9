#include "gateway/config/read_identities.hpp"

#include <algorithm>
#include <set>
#include <unordered_set>
#include <utility>

#include "gateway/config/values.hpp"
#include "policy/base/ascii.hpp"
#include "policy/base/encoding.hpp"
#include "policy/base/web_url.hpp"

namespace holdpoint::config {
namespace {

void read_key_hash(const yaml::Value& value, std::string& output) {
  const auto text = value.read_text();
  if (!text) return;
  if (text->size() == 64 && from_hex(*text)) {
    output = ascii::to_lower(*text);
  } else {
    value.report_error(
        "must be the key's SHA-256 as 64 hex digits; `holdpoint keys add` writes it");
  }
}

Key read_key(const yaml::Value& value) {
  const auto fields = value.read_map(
      {"agent", "person", "frontend", "acts_for", "apis", "roles", "tenant", "sha256"});
  Key key;
  int kinds = 0;
  for (const auto kind : {Key::Kind::agent, Key::Kind::person, Key::Kind::frontend}) {
    if (!fields.has_key(to_string(kind))) continue;
    ++kinds;
    key.kind = kind;
    read_name(fields[to_string(kind)], key.name);
  }
  if (kinds != 1) {
    fields.report_error(
        "needs exactly one of agent, person and frontend: no key both asks and decides");
    return key;
  }
  if (key.kind != Key::Kind::agent) {
    for (const auto* name : {"acts_for", "apis"})
      fields[name].report_error("is only for an agent's key");
  }
  if (key.kind != Key::Kind::person) fields["roles"].report_error("is only for a person's key");
  read_name_or_star(fields["acts_for"], key.acts_for);
  read_api_names(fields["apis"], key.apis);
  read_roles(fields["roles"], key.roles);
  read_name(fields["tenant"], key.tenant);
  read_key_hash(fields.require_key("sha256"), key.sha256);
  return key;
}

void read_keys(const yaml::Value& list, std::vector<Key>& keys) {
  std::unordered_set<std::string> hashes;
  for (const auto& item : list.read_list()) {
    const Key& key = keys.emplace_back(read_key(item));
    if (!key.sha256.empty() && !hashes.insert(key.sha256).second) {
      item.report_error("has the sha256 of an earlier key; each needs a key of its own");
    }
  }
}

void read_people(const yaml::Value& list, std::vector<Person>& people) {
  std::set<std::pair<std::string, std::string>> names;
  std::unordered_set<std::string> slack_users;
  for (const auto& item : list.read_list()) {
    const auto fields = item.read_map({"person", "tenant", "roles", "slack_user"});
    Person& person = people.emplace_back();
    read_name(fields.require_key("person"), person.name);
    read_name(fields["tenant"], person.tenant);
    read_roles(fields["roles"], person.roles);
    read_name(fields["slack_user"], person.slack_user);
    if (!names.emplace(person.tenant, person.name).second)
      fields["person"].report_error("is listed twice");
    if (!slack_users.insert(person.slack_user).second) {
      fields["slack_user"].report_error("belongs to an earlier person");
    }
  }
}

bool is_entra_issuer(std::string_view issuer) {
  constexpr std::array<std::string_view, 8> hosts{
      "login.microsoftonline.com", "login.microsoftonline.us", "login.microsoft.com",
      "login.windows.net",         "sts.windows.net",          "login.partner.microsoftonline.cn",
      "login.chinacloudapi.cn",    "sts.chinacloudapi.cn"};
  const auto url = parse_web_url(issuer);
  return url && (std::ranges::contains(hosts, url->host) || url->host.ends_with(".ciamlogin.com"));
}

void read_claims(const yaml::Fields& entry, Issuer& issuer) {
  const auto fields = entry["claims"].read_map({"subject", "client", "roles", "tenant"});
  // Entra ID's `sub` differs for each application; `oid` is the same for all.
  if (is_entra_issuer(issuer.issuer)) issuer.claims.subject = "oid";
  issuer.claims.has_default_subject = issuer.claims.subject == "sub" && !fields["subject"];
  read_text(fields["subject"], issuer.claims.subject);
  read_text(fields["client"], issuer.claims.client);
  read_text(fields["roles"], issuer.claims.roles);
  read_text(fields["tenant"], issuer.claims.tenant);
  read_name(entry["tenant"], issuer.tenant);
  if (entry.has_key("tenant"))
    fields["tenant"].report_error("cannot be used beside the issuer's own tenant");
}

Issuer read_issuer(const yaml::Value& value, const std::filesystem::path& directory) {
  const auto fields =
      value.read_map({"issuer", "jwks_url", "public_key_file", "agent_audience",
                      "approver_audience", "audience_claim", "algorithms", "leeway_s", "refresh_s",
                      "max_act_depth", "tenant", "claims"});
  Issuer issuer;
  const bool by_discovery = !fields.has_key("jwks_url") && !fields.has_key("public_key_file");
  (by_discovery ? read_safe_url : read_text)(fields.require_key("issuer"), issuer.issuer);
  read_safe_url(fields["jwks_url"], issuer.jwks_url);
  read_path(fields["public_key_file"], directory, issuer.public_key_file);
  if (fields.has_key("jwks_url"))
    fields["public_key_file"].report_error("cannot be used beside jwks_url");

  read_text(fields["agent_audience"], issuer.agent_audience);
  read_text(fields["approver_audience"], issuer.approver_audience);
  read_text(fields["audience_claim"], issuer.audience_claim);
  if (!fields.has_key("agent_audience") && !fields.has_key("approver_audience")) {
    fields.report_error("needs agent_audience, approver_audience or both");
  } else if (issuer.agent_audience == issuer.approver_audience) {
    fields["approver_audience"].report_error(
        "must differ from agent_audience, or no token is a person's");
  }

  for (const auto& item : fields["algorithms"].read_nonempty_list()) {
    if (const auto index = item.read_choice_index(signing_algorithms))
      issuer.algorithms.emplace_back(signing_algorithms.at(*index));
  }
  read_seconds(fields["leeway_s"], 0, 300, issuer.leeway);
  read_seconds(fields["refresh_s"], 1, 86400, issuer.refresh);
  read_count(fields["max_act_depth"], 0, 20, issuer.max_act_depth);
  read_claims(fields, issuer);
  return issuer;
}

void read_issuers(const yaml::Value& list, Config& config) {
  std::unordered_set<std::string> names;
  for (const auto& item : list.read_list()) {
    const Issuer& issuer = config.jwt.emplace_back(read_issuer(item, config.file.parent_path()));
    if (!issuer.issuer.empty() && !names.insert(issuer.issuer).second) {
      item.report_error("repeats an earlier issuer; one entry holds both of its audiences");
    }
  }
}

Oidc read_oidc(const yaml::Value& value, const std::vector<Issuer>& issuers,
               const std::filesystem::path& directory) {
  const auto fields = value.read_map({"issuer", "client_id", "client_secret_env",
                                      "client_secret_file", "scope", "tenant", "claims"});
  Oidc oidc;
  read_safe_url(fields.require_key("issuer"), oidc.provider.issuer);
  read_text(fields.require_key("client_id"), oidc.client_id);
  oidc.client_secret = yaml::read_secret_source(fields, "client_secret", directory);
  read_text(fields["scope"], oidc.scope);
  if ((" " + oidc.scope + " ").find(" openid ") == std::string::npos) {
    fields["scope"].report_error("must include openid");
  }

  const auto same = std::ranges::find(issuers, oidc.provider.issuer, &Issuer::issuer);
  if (same == issuers.end()) {
    read_claims(fields, oidc.provider);
  } else {
    oidc.provider = *same;
    for (const auto* name : {"tenant", "claims"}) {
      fields[name].report_error(
          "belongs in this issuer's jwt entry, so that each person has one id");
    }
    if (oidc.client_id == same->agent_audience) {
      fields["client_id"].report_error("must differ from this issuer's agent_audience");
    }
  }
  oidc.provider.approver_audience = oidc.client_id;
  oidc.provider.audience_claim = "aud";
  return oidc;
}

TokenExchange read_token_exchange(const yaml::Value& value,
                                  const std::filesystem::path& directory) {
  const auto fields = value.read_map({"token_url", "client_id", "client_secret_env",
                                      "client_secret_file", "client_auth", "subject_token_type"});
  TokenExchange exchange;
  read_safe_url(fields.require_key("token_url"), exchange.token_url);
  read_text(fields.require_key("client_id"), exchange.client_id);
  exchange.client_secret = yaml::require_secret_source(fields, "client_secret", directory);
  exchange.client_auth = fields["client_auth"]
                             .read_choice<policy::ClientAuth>({"basic", "post"})
                             .value_or(policy::ClientAuth::basic);
  read_text(fields["subject_token_type"], exchange.subject_token_type);
  return exchange;
}

}  // namespace

void read_identities(const yaml::Fields& root, Config& config) {
  read_keys(root["keys"], config.keys);
  read_people(root["people"], config.people);
  read_roles(root["auditor_roles"], config.auditor_roles);
  read_roles(root["admin_roles"], config.admin_roles);
  read_issuers(root["jwt"], config);
  if (const auto exchange = root["token_exchange"])
    config.token_exchange = read_token_exchange(exchange, config.file.parent_path());

  const auto inbox = root["inbox"].read_map({"session_s", "oidc"});
  read_seconds(inbox["session_s"], 60, 2'592'000, config.inbox.session);
  if (const auto oidc = inbox["oidc"])
    config.inbox.oidc = read_oidc(oidc, config.jwt, config.file.parent_path());
}

}  // namespace holdpoint::config
