#include "gateway/upstream/upstream.hpp"

#include <fmt/format.h>

#include "gateway/secret_masking/url_secrets.hpp"
#include "policy/base/crypto.hpp"
#include "policy/base/encoding.hpp"

namespace holdpoint::upstream {

approval::ApprovalRequirements Upstream::build_requirements(const policy::Rule& rule) const {
  const auto& deciders = rule.deciders;
  approval::ApprovalRequirements requirements{
      .approvers = deciders.approvers,
      .quorum = deciders.quorum,
      .relayed = deciders.decide_with == policy::DecideWith::relayed,
      .relayers = deciders.relayers,
      .base_url = base_url.text,
      .revision = api->revision,
      .rule = static_cast<int>(rule.index),
      .priority = static_cast<approval::Priority>(rule.priority),
      .timeout = rule.timeout,
      .idempotency_header = api->idempotency_header};
  if (deciders.standing) {
    requirements.standing = {deciders.standing->max_uses, deciders.standing->max_time};
    requirements.rule_hash = rule.hash;
  }
  return requirements;
}

approval::BudgetLimit Upstream::build_budget_limit(const policy::Budget& budget) const {
  return {.name = budget.name,
          .sum = budget.get_sum_text(),
          .per = std::string(policy::budget_scope_names.at(static_cast<std::size_t>(budget.per))),
          .max = budget.max,
          .window = budget.window,
          .deciders = approval::serialize_deciders(build_requirements(budget.rule)),
          .reconciled_restore = budget.reconciled_restore};
}

std::vector<approval::BudgetUse> Upstream::build_budget_uses(const policy::Verdict& verdict) const {
  std::vector<approval::BudgetUse> uses;
  uses.reserve(verdict.budgets.size());
  for (const auto& [budget, amount] : verdict.budgets) {
    uses.push_back({build_budget_limit(*budget), amount});
  }
  return uses;
}

Upstreams resolve_upstreams(const policy::Policy& policy, const config::Config& config,
                            const TlsContext::Shared& trust, config::Environment& environment,
                            const Upstreams& previous) {
  Upstreams upstreams;
  for (const auto& [name, api] : policy.apis) {
    Upstream& upstream = upstreams[name];
    upstream.api = &api;
    const auto url = api.base_url_env.empty()
                         ? api.base_url
                         : environment.require_variable(api.base_url_env,
                                                        fmt::format("apis.{}.base_url_env", name));
    auto base_url = policy::parse_base_url(api, url);
    // A URL that is written in the policy is not secret.
    const bool may_have_secrets = base_url && !api.base_url_env.empty();
    upstream.authenticator = Authenticator::create_authenticator(
        api, config, trust, environment,
        secret_masking::find_path_secrets(may_have_secrets ? base_url->prefix : ""));
    if (url.empty()) continue;
    if (!base_url) {
      environment.add_error(base_url.error().message);
      continue;
    }
    const auto& base = upstream.base_url = std::move(*base_url);
    upstream.origin = {base.host, base.port, base.authority, base.tls ? trust : nullptr};
    if (const auto* tunnel = policy.find_tunnel(base.host, base.port)) {
      environment.add_error(fmt::format(
          "tunnels: \"{}\" covers the base URL of apis.{}, so calls could bypass that API's rules",
          tunnel->text, name));
    }
    upstream.policy_hash = to_hex(compute_sha256({api.hash, base.text}).substr(0, 12));
    const auto existing = previous.find(name);
    const bool is_new = existing == previous.end();
    upstream.rate_limiter =
        is_new ? std::make_shared<RateLimiter>() : existing->second.rate_limiter;
    upstream.metrics = is_new ? std::make_shared<CallMetrics>() : existing->second.metrics;
  }
  return upstreams;
}

}  // namespace holdpoint::upstream
