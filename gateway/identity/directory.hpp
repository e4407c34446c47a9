#pragma once

#include <map>
#include <optional>
#include <set>
#include <string>
#include <string_view>
#include <tuple>
#include <unordered_map>
#include <utility>
#include <vector>

#include "approval/principal.hpp"
#include "approval/requirements.hpp"
#include "gateway/config/config.hpp"

namespace holdpoint::identity {

// The keys, people and issuers of holdpoint.yaml. Immutable, so safe from any thread.
class Directory {
 public:
  explicit Directory(const config::Config& config);
  bool operator==(const Directory&) const = default;

  [[nodiscard]] const config::Key* find_key(const std::string& sha256_hex) const;
  // `person` is empty for a frontend key and for `acts_for: "*"`.
  [[nodiscard]] approval::Principal get_key_principal(const config::Key& key) const;
  [[nodiscard]] std::optional<approval::Principal> find_person(std::string_view tenant,
                                                               std::string_view id) const;
  [[nodiscard]] std::optional<approval::Principal> find_slack_user(std::string_view user_id) const;

  [[nodiscard]] std::vector<std::string> list_agent_names(const std::string& tenant) const;
  // Whether `principal` is a person with one of `admin_roles`.
  [[nodiscard]] bool is_admin(const approval::Principal& principal) const;
  [[nodiscard]] bool has_admin_roles() const { return !admin_roles_.empty(); }

  // Adds a person's roles from `people`, and sets `auditor`. Other kinds are unchanged.
  void apply_roles(approval::Principal& principal) const;
  // The inverse, for a principal that is stored and later passed to refresh_principal().
  void remove_listed_roles(approval::Principal& principal) const;

  // True if a configured key or issuer could still authenticate `caller` for a call to `api`.
  [[nodiscard]] bool is_caller_current(const approval::Principal& caller,
                                       std::string_view api) const;
  // Returns a stored decider with its current roles, or nullopt if its credential was removed.
  [[nodiscard]] std::optional<approval::Principal> refresh_principal(approval::Principal stored,
                                                                     std::string_view api) const;

  // True if `person`, who approved the call with a credential of kind `via`, could do so again.
  [[nodiscard]] bool can_still_approve(const std::string& person, std::string_view via,
                                       const approval::Principal& caller,
                                       const approval::ApprovalRequirements& requirements) const;
  // False if too few people can sign in to approve the call. An issuer may supply any person.
  [[nodiscard]] bool can_reach_quorum(const approval::Principal& caller,
                                      const approval::ApprovalRequirements& requirements) const;
  // One message for each role in `approvers` that nobody holds, or for an unreachable `quorum`.
  [[nodiscard]] std::vector<std::string> check_approvers(const std::vector<std::string>& approvers,
                                                         int quorum) const;

  // Returns a JSON object with one member for each key ("key:" and its hash) and for each list of
  // roles. Each value is the detail of an audit event. The names are part of the stored format.
  [[nodiscard]] std::string describe_access() const;

 private:
  using PersonId = std::pair<std::string, std::string>;  // tenant, name
  struct Person {
    std::vector<std::string> listed_roles, key_roles;
    bool has_key = false, has_slack_user = false;
    bool operator==(const Person&) const = default;
  };
  using KeyOwner = std::tuple<config::Key::Kind, std::string, std::string>;  // kind, tenant, name

  [[nodiscard]] bool has_person_issuer(const std::string& tenant) const;
  [[nodiscard]] bool can_requester_decide(const approval::Principal& caller,
                                          const approval::ApprovalRequirements& requirements) const;

  std::unordered_map<std::string, config::Key> keys_;
  std::multimap<KeyOwner, config::Key> keys_by_owner_;
  std::map<PersonId, Person> people_;
  std::map<std::string, PersonId, std::less<>> slack_users_;
  // By "role:NAME", the holders who have a key or a Slack user.
  std::map<std::string, std::set<PersonId>> role_holders_;
  std::vector<std::string> auditor_roles_, admin_roles_;
  // The `tenant` of each issuer, where an empty one means any tenant.
  std::set<std::string> agent_issuer_tenants_, approver_issuer_tenants_, oidc_tenants_;
  std::set<std::string> frontend_tenants_;
};

}  // namespace holdpoint::identity
