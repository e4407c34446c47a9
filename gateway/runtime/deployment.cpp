#include "gateway/runtime/deployment.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <ranges>
#include <set>
#include <tuple>

#include "gateway/config/ledger_settings.hpp"
#include "gateway/identity/directory.hpp"
#include "gateway/net/ip_address.hpp"
#include "gateway/sandbox/profile.hpp"
#include "policy/base/crypto.hpp"
#include "policy/base/file.hpp"
#include "policy/load/load.hpp"

namespace holdpoint::runtime {
namespace {

constexpr const char* freeze_file_suffix = ".freezes";

Expected<void> load_certificates(Deployment& output, const Deployment* previous) {
  const auto& config = output.config;
  if (!config.upstream_ca_file.empty()) {
    auto text = read_file(config.upstream_ca_file);
    if (!text) return std::unexpected(text.error());
    output.upstream_ca = std::move(*text);
  }
  // The connection pool is keyed by TLS context, so an unchanged context is reused.
  if (previous != nullptr && previous->upstream_ca == output.upstream_ca) {
    output.trust = previous->trust;
  } else {
    auto trust = TlsContext::create_client(config.upstream_ca_file);
    if (!trust) return std::unexpected(trust.error());
    output.trust = std::move(*trust);
  }
  for (const auto& [files, context] : {std::pair(&config.tls.agents, &output.agents_tls),
                                       std::pair(&config.tls.approvers, &output.approvers_tls)}) {
    if (!*files) continue;
    auto identity = TlsContext::create_server((*files)->cert_file, (*files)->key_file);
    if (!identity) return std::unexpected(identity.error());
    *context = std::move(*identity);
  }
  return {};
}

Expected<std::string> read_complete_file(const std::filesystem::path& file, FileWatch& watch) {
  return watch.check_files({file}).and_then([&] { return read_file(file); });
}

// A writer that dies leaves a closed file that holds a prefix of the intended text.
Expected<void> check_not_truncated(const std::filesystem::path& file, std::string_view text,
                                   std::string_view loaded_text, const FileWatch& watch) {
  if (text == loaded_text || !loaded_text.starts_with(text) || !watch.was_written_in_place(file)) {
    return {};
  }
  return std::unexpected(Error{fmt::format(
      "{} was rewritten in place without its last {} bytes; if that is intended, send SIGHUP",
      file.string(), loaded_text.size() - text.size())});
}

// True if `text`, a prefix of the loaded configuration, lacks only whole entries of a final `keys`
// or `people` list. That is a revocation, which must not wait for SIGHUP.
bool removes_only_principals(std::string_view text, const Deployment& previous) {
  const auto& loaded = previous.config;
  const auto parsed = config::parse_identities(text, loaded);
  if (!parsed || (parsed->keys == loaded.keys && parsed->people == loaded.people)) return false;
  const auto is_within_list = [](auto line) {
    return line.empty() || std::string_view(" -#\r").contains(line.front());
  };
  const auto is_prefix = [](const auto& prefix, const auto& list) {
    return std::ranges::mismatch(prefix, list).in1 == prefix.end();
  };
  const auto suffix = std::string_view(previous.config_text).substr(text.size());
  return std::ranges::all_of(suffix | std::views::split('\n'), is_within_list) &&
         is_prefix(parsed->keys, loaded.keys) && is_prefix(parsed->people, loaded.people);
}

Expected<std::string> read_config_text(const std::filesystem::path& file,
                                       const Deployment* previous, FileWatch& watch) {
  auto text = read_complete_file(file, watch);
  if (!text || previous == nullptr) return text;
  const auto complete = check_not_truncated(file, *text, previous->config_text, watch);
  if (complete || removes_only_principals(*text, *previous)) return text;
  return std::unexpected(complete.error());
}

Expected<void> load_policy_file(Deployment& output, const Deployment* previous, FileWatch& watch) {
  const auto& file = output.config.policy;
  auto text = read_complete_file(file, watch);
  if (!text) return std::unexpected(text.error());
  output.policy_text = std::move(*text);
  if (previous != nullptr && previous->config.policy == file) {
    auto complete = check_not_truncated(file, output.policy_text, previous->policy_text, watch);
    if (!complete) return complete;
  }
  return policy::load_policy(file).transform([&](auto loaded) { output.policy = loaded; });
}

// It never fails a load: after an error, the previous version of the file stays in use.
void load_shadow_policy(Deployment& output, const Deployment* previous, FileWatch& watch) {
  const auto& file = output.config.shadow_policy;
  if (file.empty()) return;
  output.shadow_files = {file};
  auto loaded = watch.check_files({file}).and_then([&] { return policy::load_policy(file); });
  if (loaded) {
    output.shadow_policy = std::move(*loaded);
  } else {
    output.shadow_error = loaded.error().message;
    if (previous != nullptr && previous->config.shadow_policy == file) {
      output.shadow_policy = previous->shadow_policy;
    }
  }
  if (!output.shadow_policy) return;
  output.shadow_files.append_range(output.shadow_policy->openapi_files);
  std::ignore = watch.check_files(output.shadow_files);  // only to watch them
}

// Removes the issuers and audiences of `current` that `next` no longer has.
void remove_revoked_issuers(config::Config& current, const config::Config& next) {
  std::erase_if(current.jwt, [&](const config::Issuer& issuer) {
    return !std::ranges::contains(next.jwt, issuer.issuer, &config::Issuer::issuer);
  });
  for (auto& issuer : current.jwt) {
    const auto& updated = *std::ranges::find(next.jwt, issuer.issuer, &config::Issuer::issuer);
    if (updated.agent_audience.empty()) issuer.agent_audience.clear();
    if (updated.approver_audience.empty()) issuer.approver_audience.clear();
  }
  if (!next.inbox.oidc) current.inbox.oidc.reset();
}

Expected<void> load_files(Deployment& output, const std::filesystem::path& config_file,
                          const Deployment* previous, FileWatch& watch) {
  auto text = read_config_text(config_file, previous, watch);
  if (!text) return std::unexpected(text.error());
  output.config_text = std::move(*text);
  auto config = config::parse_config(output.config_text, config_file);
  if (!config) return std::unexpected(config.error());
  output.config = std::move(*config);
  if (auto checked = watch.check_files(output.config.list_watched_files()); !checked)
    return checked;
  if (auto loaded = load_policy_file(output, previous, watch); !loaded) return loaded;
  for (const auto& [api, address] : output.config.listen.apis) {
    if (output.policy->find_api(api) != nullptr) continue;
    return std::unexpected(
        Error{fmt::format("{}: listen.apis names \"{}\", which is not an API of {}",
                          config_file.string(), api, output.config.policy.string())});
  }
  if (auto loaded = load_certificates(output, previous); !loaded) return loaded;
  auto identity = identity::Identity::create(
      output.config, output.trust, previous != nullptr ? previous->identity.get() : nullptr);
  if (!identity) return std::unexpected(identity.error());
  output.identity = std::move(*identity);
  return {};
}

sandbox::Profile build_sandbox_profile(const Deployment& deployment,
                                       const config::Environment& environment) {
  const auto& config = deployment.config;
  sandbox::Profile profile;
  for (const auto& [variable, named_by] : environment.get_required_variables()) {
    if (named_by.ends_with("base_url_env")) continue;
    (named_by.starts_with("apis.") ? profile.credential_variables : profile.secret_variables)
        .push_back(variable);
  }
  if (!config.egress_proxy_env.empty()) profile.secret_variables.push_back(config.egress_proxy_env);
  if (!config.ledger.path.empty()) {
    // SQLite puts its own files beside the target of a symbolic link.
    for (const auto& path :
         std::set{absolute(config.ledger.path), weakly_canonical(absolute(config.ledger.path))}) {
      for (const auto* suffix :
           {"", "-wal", "-shm", "-journal", ".lock", ".key", ".key.next", freeze_file_suffix}) {
        profile.secret_files.push_back(path.string() + suffix);
      }
    }
  }
  for (const auto& [file, secret] : deployment.secret_files)
    profile.secret_files.push_back(absolute(file));
  for (const auto& certificate : {config.tls.agents, config.tls.approvers}) {
    if (certificate) profile.secret_files.push_back(absolute(certificate->key_file));
  }
  for (const auto& file : deployment.list_watched_files())
    profile.read_only_files.push_back(absolute(file));
  if (!config.call_log.empty()) profile.read_only_files.push_back(absolute(config.call_log));
  profile.proxies_loopback =
      std::ranges::any_of(
          deployment.upstreams,
          [](const auto& entry) { return is_loopback_host(entry.second.origin.host); }) ||
      std::ranges::any_of(deployment.policy->tunnels,
                          [](const auto& tunnel) { return is_loopback_host(tunnel.host); });
  return profile;
}

std::vector<approvals::GatedScope> list_gated_scopes(const policy::Api& api,
                                                     const policy::Rule& rule) {
  // These settings change which calls a rule matches.
  const std::string rule_hash =
      compute_sha256(fmt::format("{} {} {} {} {} {}", rule.hash, to_string(api.protocol),
                                 api.encoded_slashes, api.allow_semicolons, api.a2a_path,
                                 api.graphql_path ? api.graphql_path->text : ""))
          .substr(0, 8);
  std::vector<approvals::GatedScope> scopes;
  const auto add_scope = [&](policy::Methods methods, std::string path) {
    const auto names = methods.add_implied_head().get_names();
    scopes.push_back({api.name, rule_hash, {names.begin(), names.end()}, std::move(path)});
  };
  add_scope(rule.methods, "");
  for (const auto& entry : rule.operations) {
    const bool has_path = entry.path && !entry.is_named() && !entry.git && !entry.unresolved;
    add_scope(entry.methods, has_path ? entry.path->text : "");
  }
  return scopes;
}

}  // namespace

std::expected<Deployment, LoadError> load_deployment(const std::filesystem::path& config_file,
                                                     config::Environment environment,
                                                     const Deployment* previous, FileWatch& watch) {
  Deployment loaded;
  if (const auto read = load_files(loaded, config_file, previous, watch); !read) {
    return std::unexpected(LoadError{true, read.error().message});
  }
  const auto& config = loaded.config;
  const upstream::Upstreams none;
  if (previous != nullptr) environment.set_previous_files(previous->secret_files);
  loaded.upstreams = upstream::resolve_upstreams(*loaded.policy, config, loaded.trust, environment,
                                                 previous != nullptr ? previous->upstreams : none);
  loaded.routes = api::read_api_settings(config, environment, loaded.identity, loaded.trust);
  loaded.ledger = config::read_ledger_settings(config.ledger, environment);
  if (!config.metrics_token.empty()) {
    loaded.metrics_token = environment.require_secret(config.metrics_token, "metrics_token");
  }
  loaded.secret_files = environment.get_secret_files();
  // Also fails if a write began while the files were being read.
  const auto is_complete = watch.check_files(loaded.list_watched_files());
  if (const auto checked = environment.check_errors(); !checked) {
    return std::unexpected(LoadError{false, checked.error().message});
  }
  if (!is_complete) return std::unexpected(LoadError{true, is_complete.error().message});
  loaded.routes.sandbox_profile = build_sandbox_profile(loaded, environment).to_json();
  load_shadow_policy(loaded, previous, watch);  // last, so that the checks above omit its files
  return loaded;
}

std::optional<Deployment> reload_identities(const Deployment& previous, FileWatch& watch) {
  const auto& file = previous.config.file;
  const auto text = read_config_text(file, &previous, watch);
  if (!text || !watch.check_files({file})) return std::nullopt;
  const bool is_valid_yaml = config::is_valid_yaml(*text);
  auto parsed = is_valid_yaml
                    ? config::parse_identities(*text, previous.config)
                    : config::salvage_identities(*text, previous.config_text, previous.config);
  if (!parsed) return std::nullopt;

  Deployment next = previous;
  if (is_valid_yaml) next.config_text = *text;
  remove_revoked_issuers(next.config, *parsed);
  next.config.keys = std::move(parsed->keys);
  next.config.people = std::move(parsed->people);
  next.config.auditor_roles = std::move(parsed->auditor_roles);
  next.config.admin_roles = std::move(parsed->admin_roles);
  next.identity = previous.identity->with_principals(next.config, next.trust);
  next.routes.inbox.config = next.config.inbox;
  next.routes.inbox.auditor_roles = next.config.auditor_roles;
  next.routes.inbox.identity = next.identity;
  return next;
}

std::optional<Deployment> reload_api_secrets(const Deployment& previous,
                                             config::Environment environment, FileWatch& watch) {
  environment.set_previous_files(previous.secret_files, /*is_fallback=*/true);
  Deployment next = previous;
  next.upstreams = upstream::resolve_upstreams(*next.policy, next.config, next.trust, environment,
                                               previous.upstreams);
  bool is_changed = false;
  for (const auto& [file, secret] : environment.get_secret_files()) {
    if (secret.content == next.secret_files[file].content) continue;
    if (!watch.check_files({file})) return std::nullopt;
    next.secret_files[file] = secret;
    is_changed = true;
  }
  if (!is_changed || !environment.check_errors()) return std::nullopt;
  return next;
}

std::vector<std::string> Deployment::list_approver_warnings() const {
  std::vector<std::string> warnings;
  const auto directory = identity->get_directory();
  for (const auto& [name, upstream] : upstreams) {
    for (const auto& rule : upstream.api->rules) {
      for (const auto& message :
           directory->check_approvers(rule.deciders.approvers, rule.deciders.quorum)) {
        warnings.push_back(fmt::format("warning: {}:{}: in API \"{}\", {}", config.policy.string(),
                                       rule.at.line, name, message));
      }
    }
  }
  return warnings;
}

std::vector<std::filesystem::path> Deployment::list_watched_files() const {
  auto all = config.list_watched_files();
  all.insert(all.end(), policy->openapi_files.begin(), policy->openapi_files.end());
  all.append_range(secret_files | std::views::keys);
  all.append_range(shadow_files);
  return all;
}

approvals::Settings Deployment::build_approval_settings() const {
  approvals::Settings settings{
      .policy_hash = policy->hash,
      .max_pending_per_caller = static_cast<std::int64_t>(config.limits.pending_per_caller),
      .max_parked_bytes_per_agent = static_cast<std::int64_t>(config.limits.parked_bytes_per_agent),
      .retention = {config.retention.payloads, config.retention.views},
      .build_outbox_rows = notifications::make_notification_builder(routes.channels),
      .directory = identity->get_directory()};
  if (!config.ledger.path.empty())
    settings.freeze_file = config.ledger.path.string() + freeze_file_suffix;
  for (const auto& [name, upstream] : upstreams) {
    auto& api = settings.apis[name] = {upstream.policy_hash};
    if (const auto limit = upstream.api->limits.max_concurrent_sends)
      api.max_concurrent_sends = *limit;
    for (const auto& rule : upstream.api->rules) {
      if (rule.deciders.standing) api.rule_hashes.push_back(rule.hash);
      settings.gated_scopes.append_range(list_gated_scopes(*upstream.api, rule));
      api.approvers.append_range(rule.deciders.approvers);
    }
    for (const auto& budget : upstream.api->budgets) {
      api.budgets.push_back(upstream.build_budget_limit(budget));
      if (!budget.has_approvers()) continue;
      settings.gated_scopes.append_range(list_gated_scopes(*upstream.api, budget.rule));
      api.approvers.append_range(budget.rule.deciders.approvers);
    }
  }
  return settings;
}

}  // namespace holdpoint::runtime
