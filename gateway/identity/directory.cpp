#include "gateway/identity/directory.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <ranges>

#include "policy/base/json_writer.hpp"

namespace holdpoint::identity {

using approval::Principal;

namespace {

bool serves_tenant(const std::set<std::string>& issuer_tenants, const std::string& tenant) {
  return issuer_tenants.contains("") || issuer_tenants.contains(tenant);
}

}  // namespace

Directory::Directory(const config::Config& config)
    : auditor_roles_(config.auditor_roles), admin_roles_(config.admin_roles) {
  for (const auto& key : config.keys) {
    keys_.emplace(key.sha256, key);
    keys_by_owner_.emplace(KeyOwner(key.kind, key.tenant, key.name), key);
    if (key.kind == config::Key::Kind::frontend) frontend_tenants_.insert(key.tenant);
    if (key.kind != config::Key::Kind::person) continue;
    Person& person = people_[{key.tenant, key.name}];
    person.has_key = true;
    person.key_roles.append_range(key.roles);
  }
  for (const auto& listed : config.people) {
    const PersonId id{listed.tenant, listed.name};
    people_[id].listed_roles = listed.roles;
    people_[id].has_slack_user = !listed.slack_user.empty();
    if (!listed.slack_user.empty()) slack_users_.emplace(listed.slack_user, id);
  }
  for (const auto& [id, person] : people_) {
    if (!person.has_key && !person.has_slack_user) continue;
    for (const auto* roles : {&person.listed_roles, &person.key_roles}) {
      for (const auto& role : *roles) role_holders_["role:" + role].insert(id);
    }
  }
  for (const auto& issuer : config.jwt) {
    if (!issuer.agent_audience.empty()) agent_issuer_tenants_.insert(issuer.tenant);
    if (!issuer.approver_audience.empty()) approver_issuer_tenants_.insert(issuer.tenant);
  }
  if (config.inbox.oidc) oidc_tenants_.insert(config.inbox.oidc->provider.tenant);
}

const config::Key* Directory::find_key(const std::string& sha256_hex) const {
  const auto found = keys_.find(sha256_hex);
  return found == keys_.end() ? nullptr : &found->second;
}

Principal Directory::get_key_principal(const config::Key& key) const {
  Principal principal{.tenant = key.tenant, .roles = key.roles, .via = "key"};
  switch (key.kind) {
    case config::Key::Kind::agent:
      principal.actor = key.name;
      if (key.acts_for != "*") principal.person = key.acts_for;
      break;
    case config::Key::Kind::person:
      principal.kind = Principal::Kind::person;
      principal.person = key.name;
      break;
    case config::Key::Kind::frontend:
      principal.kind = Principal::Kind::frontend;
      principal.actor = key.name;
      break;
  }
  apply_roles(principal);
  return principal;
}

std::optional<Principal> Directory::find_person(std::string_view tenant,
                                                std::string_view id) const {
  const auto found = people_.find(PersonId(tenant, id));
  if (found == people_.end()) return std::nullopt;
  Principal principal{.kind = Principal::Kind::person,
                      .tenant = found->first.first,
                      .person = found->first.second,
                      .roles = found->second.key_roles};
  apply_roles(principal);
  return principal;
}

std::optional<Principal> Directory::find_slack_user(std::string_view user_id) const {
  const auto found = slack_users_.find(user_id);
  if (found == slack_users_.end()) return std::nullopt;
  auto principal = find_person(found->second.first, found->second.second);
  if (principal) principal->via = "slack";
  return principal;
}

std::vector<std::string> Directory::list_agent_names(const std::string& tenant) const {
  std::vector<std::string> names;
  for (const auto& key : keys_ | std::views::values) {
    if (key.kind == config::Key::Kind::agent && key.tenant == tenant) names.push_back(key.name);
  }
  return names;
}

bool Directory::is_admin(const Principal& principal) const {
  return principal.kind == Principal::Kind::person &&
         std::ranges::find_first_of(principal.roles, admin_roles_) != principal.roles.end();
}

void Directory::apply_roles(Principal& principal) const {
  if (principal.kind != Principal::Kind::person) return;
  auto& roles = principal.roles;
  if (const auto found = people_.find({principal.tenant, principal.person});
      found != people_.end()) {
    roles.append_range(found->second.listed_roles);
  }
  std::ranges::sort(roles);
  roles.erase(std::unique(roles.begin(), roles.end()), roles.end());
  principal.auditor = std::ranges::find_first_of(roles, auditor_roles_) != roles.end();
}

void Directory::remove_listed_roles(Principal& principal) const {
  const auto found = people_.find({principal.tenant, principal.person});
  if (found == people_.end()) return;
  std::erase_if(principal.roles, [&](const std::string& role) {
    return std::ranges::contains(found->second.listed_roles, role);
  });
}

bool Directory::is_caller_current(const Principal& caller, std::string_view api) const {
  if (caller.via == "jwt") return serves_tenant(agent_issuer_tenants_, caller.tenant);
  const auto [begin, end] =
      keys_by_owner_.equal_range({config::Key::Kind::agent, caller.tenant, caller.actor});
  return std::any_of(begin, end, [&](const auto& entry) {
    const config::Key& key = entry.second;
    return (key.acts_for == "*" || key.acts_for == caller.person) &&
           (key.apis.empty() || std::ranges::contains(key.apis, api));
  });
}

std::optional<Principal> Directory::refresh_principal(Principal stored,
                                                      std::string_view api) const {
  bool is_current = false;
  if (stored.kind == Principal::Kind::frontend) {
    is_current =
        keys_by_owner_.contains({config::Key::Kind::frontend, stored.tenant, stored.actor});
  } else if (stored.kind == Principal::Kind::agent) {
    // "a2a" does not record whether the relayer used a key or a JWT.
    is_current = is_caller_current(stored, api) ||
                 (stored.via == "a2a" && serves_tenant(agent_issuer_tenants_, stored.tenant));
  } else if (stored.via == "jwt" || stored.via == "oidc") {
    is_current = serves_tenant(stored.via == "jwt" ? approver_issuer_tenants_ : oidc_tenants_,
                               stored.tenant);
  } else if (const auto found = people_.find({stored.tenant, stored.person});
             found != people_.end()) {
    is_current = stored.via == "slack" ? found->second.has_slack_user : found->second.has_key;
    stored.roles = found->second.key_roles;
  }
  if (!is_current) return std::nullopt;
  apply_roles(stored);
  return stored;
}

bool Directory::can_requester_decide(const Principal& caller,
                                     const approval::ApprovalRequirements& requirements) const {
  if (caller.person.empty() || !approval::allows_requester_approval(requirements)) return false;
  const auto found = people_.find({caller.tenant, caller.person});
  return (found != people_.end() && (found->second.has_key || found->second.has_slack_user)) ||
         frontend_tenants_.contains(caller.tenant) ||
         (requirements.relayed && std::ranges::contains(requirements.relayers, caller.actor));
}

bool Directory::has_person_issuer(const std::string& tenant) const {
  return serves_tenant(approver_issuer_tenants_, tenant) || serves_tenant(oidc_tenants_, tenant);
}

bool Directory::can_still_approve(const std::string& person, std::string_view via,
                                  const Principal& caller,
                                  const approval::ApprovalRequirements& requirements) const {
  // The roles in a token cannot be looked up again.
  if (via != "key" && via != "slack" && has_person_issuer(caller.tenant)) return true;
  if (person == caller.person) return can_requester_decide(caller, requirements);
  return std::ranges::any_of(requirements.approvers, [&](const std::string& approver) {
    const auto found = role_holders_.find(approver);
    return found != role_holders_.end() && found->second.contains({caller.tenant, person});
  });
}

bool Directory::can_reach_quorum(const Principal& caller,
                                 const approval::ApprovalRequirements& requirements) const {
  if (has_person_issuer(caller.tenant)) return true;
  const auto quorum = static_cast<std::size_t>(requirements.quorum);
  std::set<std::string_view> deciders;
  if (can_requester_decide(caller, requirements)) deciders.insert(caller.person);
  for (const auto& approver : requirements.approvers) {
    const auto found = role_holders_.find(approver);
    if (found == role_holders_.end()) continue;
    const auto& holders = found->second;
    for (auto holder = holders.lower_bound({caller.tenant, ""});
         holder != holders.end() && holder->first == caller.tenant && deciders.size() < quorum;
         ++holder) {
      // A role never lets the requester approve.
      if (holder->second != caller.person) deciders.insert(holder->second);
    }
  }
  return deciders.size() >= quorum;
}

std::vector<std::string> Directory::check_approvers(const std::vector<std::string>& approvers,
                                                    int quorum) const {
  if (!approver_issuer_tenants_.empty() || !oidc_tenants_.empty()) return {};
  std::vector<std::string> messages;
  std::set<PersonId> holders;
  for (const auto& approver : approvers) {
    if (const auto found = role_holders_.find(approver); found != role_holders_.end()) {
      holders.insert_range(found->second);
    } else if (approver != "requester") {
      messages.push_back(
          fmt::format("no person with a key or a Slack user holds \"{}\"", approver));
    }
  }
  const auto count = std::ssize(holders) + std::ranges::count(approvers, "requester");
  if (messages.empty() && count < quorum) {
    messages.push_back(fmt::format("quorum is {}, but at most {} can approve", quorum, count));
  }
  return messages;
}

std::string Directory::describe_access() const {
  const auto to_sorted_set = [](const std::vector<std::string>& names) {
    return std::set<std::string>(names.begin(), names.end());
  };
  std::string json;
  JsonWriter out(json);
  out.begin_object();
  for (const auto& key : keys_by_owner_ | std::views::values) {
    out.write_key("key:" + key.sha256).begin_object().write_field(to_string(key.kind), key.name);
    if (!key.tenant.empty()) out.write_field("tenant", key.tenant);
    out.write_field("sha256_prefix", key.sha256.substr(0, 8));
    if (!key.acts_for.empty()) out.write_field("acts_for", key.acts_for);
    if (!key.apis.empty()) out.write_array_field("apis", to_sorted_set(key.apis));
    out.end_object();
  }
  for (const auto& [id, person] : people_) {
    auto roles = to_sorted_set(person.key_roles);
    roles.insert_range(person.listed_roles);
    if (roles.empty()) continue;
    out.write_key(fmt::format("person:{}:{}:{}", id.first.size(), id.first, id.second));
    out.begin_object().write_field("person", id.second);
    if (!id.first.empty()) out.write_field("tenant", id.first);
    out.write_array_field("roles", roles).end_object();
  }
  const auto write_setting = [&](std::string_view name, const std::vector<std::string>& roles) {
    out.write_key(name).begin_object().write_field("setting", name);
    out.write_array_field("roles", to_sorted_set(roles)).end_object();
  };
  write_setting("auditor_roles", auditor_roles_);
  write_setting("admin_roles", admin_roles_);
  out.end_object();
  return json;
}

}  // namespace holdpoint::identity
