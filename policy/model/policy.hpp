#pragma once

#include <array>
#include <bitset>
#include <chrono>
#include <cstdint>
#include <filesystem>
#include <map>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "policy/body/redaction.hpp"
#include "policy/model/amount.hpp"
#include "policy/model/approver_spec.hpp"
#include "policy/model/auth.hpp"
#include "policy/model/condition.hpp"
#include "policy/model/lookup.hpp"
#include "policy/model/methods.hpp"
#include "policy/model/path.hpp"
#include "policy/model/summary.hpp"
#include "policy/protocols/attributes.hpp"
#include "policy/protocols/protocol.hpp"
#include "policy/yaml/position.hpp"

// A loaded api-policy.yaml. It is immutable, so any thread may read it. A string whose key is
// absent from the file is empty. Hashes are 64 hex digits.
namespace holdpoint::policy {

struct GraphqlSelector {
  std::optional<GraphqlType> type;  // absent: any
  std::string field;                // empty: any
};

struct GitSelector {
  std::bitset<git_action_names.size()> actions;  // indexed by GitAction
  std::string ref;                               // a glob; empty: any

  [[nodiscard]] bool has_action(GitAction action) const {
    return actions[std::to_underlying(action)];
  }
  [[nodiscard]] std::size_t count_push_actions() const {
    return actions.count() - std::size_t{has_action(GitAction::fetch)};
  }
};

// An entry that has only an operationId is replaced at load by one entry for each operation with
// that id. `rpc_method`, `tool` and `graphql.field` are globs.
struct Entry {
  yaml::Position at;
  std::string operation_id;
  bool unresolved = false;  // no operation has this id
  Methods methods = Methods::get_all();
  std::optional<PathTemplate> path;
  std::string rpc_method;  // also the value of `aws_operation`
  bool is_aws_operation = false;
  A2aDecision a2a_operation = A2aDecision::none;
  std::string tool;
  std::optional<GraphqlSelector> graphql;
  std::optional<GitSelector> git;
  std::vector<Condition> when;
  std::optional<Summary> summary;

  // In an A2A denial or gate: the other methods that `rpc_method` covers, through their 0.3 names
  // or as its streaming variants.
  std::vector<std::string> implied_rpc_methods;
  // `path` is the API's `graphql.path`, so the entry matches calls to no other path.
  bool is_path_fixed = false;
  // If not empty, the entry's canonical text. It omits what the OpenAPI description implies beyond
  // the operation's path and method, which keeps stored hashes valid.
  std::string canonical_text;

  // Whether it selects by a name in the body. A denial or a gate then ignores `path`.
  [[nodiscard]] bool is_named() const {
    return !rpc_method.empty() || a2a_operation != A2aDecision::none || !tool.empty() || graphql;
  }
};

struct Rule {
  yaml::Position at;
  std::size_t index = 0;  // in Api::rules
  Methods methods;        // every call with one of these is covered
  std::vector<Entry> operations;
  ApproverSpec deciders;
  std::chrono::seconds timeout{900};
  Priority priority = Priority::normal;
  std::optional<Summary> summary;
  std::vector<Lookup> lookups;
  // Depends on the rule's semantics, and not on its position or formatting.
  std::string hash;
};

enum class BudgetScope : std::uint8_t { agent, requester, api };
inline constexpr std::array<std::string_view, 3> budget_scope_names = {"agent", "requester", "api"};

// A limit on the sum of a field, or on the number of calls, in a rolling window.
struct Budget {
  std::string name;
  // The covered calls, and the deciders of an excess, if any. Its index follows those of
  // Api::rules.
  Rule rule;
  std::optional<CallField> sum;  // absent: calls are counted
  Amount max = 0;
  std::chrono::seconds window{};
  BudgetScope per = BudgetScope::agent;
  std::string reconciled_restore;  // the time of a ledger restore that does not suspend the budget

  [[nodiscard]] bool has_approvers() const { return !rule.deciders.approvers.empty(); }
  [[nodiscard]] std::string get_sum_text() const { return sum ? sum->text : ""; }
  // Whether an approval under `gate` is also one by this budget's approvers.
  [[nodiscard]] bool is_decided_by(const Rule& gate) const {
    ApproverSpec deciders = gate.deciders;
    deciders.standing.reset();
    return deciders == rule.deciders;
  }
};

struct Timeouts {
  std::chrono::milliseconds connect{10'000}, read{600'000};
  bool operator==(const Timeouts&) const = default;
};

struct Pagination {
  std::string page_size_param;
  std::int64_t max_page_size = 0;
  bool operator==(const Pagination&) const = default;
};

struct Limits {
  std::optional<std::int64_t> max_calls_per_run, rate_per_minute, max_response_bytes,
      max_concurrent_sends;
  bool operator==(const Limits&) const = default;
};

struct ApiIndex;

struct Api {
  yaml::Position at;
  std::string name, description;

  std::string base_url_env, base_url;  // exactly one is set
  bool allow_http = false;
  Auth auth;
  std::string requester_header, idempotency_header;
  Timeouts timeouts;
  // As `timeouts`, with the defaults that stored hashes were computed with.
  Timeouts hashed_timeouts{std::chrono::seconds(2), std::chrono::seconds(5)};
  Limits limits;

  Protocol protocol = Protocol::http;
  std::string a2a_path;
  std::optional<PathTemplate> graphql_path;  // with Protocol::http: the path that serves GraphQL
  bool websocket = false;
  std::string openapi;  // as written
  bool encoded_slashes = false;
  bool allow_semicolons = false;
  bool rewrite_urls = false;
  Methods allowed_methods;
  std::vector<Entry> allowed;  // empty: any operation
  std::vector<Entry> denied;
  std::optional<Pagination> pagination;

  std::vector<Rule> rules;
  std::vector<Budget> budgets;
  Redaction redact;
  std::vector<std::string> response_secrets;  // names of JSON members; sorted
  std::string revision;
  std::optional<std::chrono::seconds> hold;

  // Does not depend on comments, formatting, `description` or other APIs.
  std::string hash;
  std::shared_ptr<const ApiIndex> index;

  [[nodiscard]] bool is_s3() const { return protocol == Protocol::aws && auth.aws.service == "s3"; }
};

// A destination that the forward proxy relays without TLS interception or a credential.
struct Tunnel {
  yaml::Position at;
  std::string text;  // "*.example.com:443", in lower case
  std::string host;  // lower case, no brackets; for a wildcard the suffix, as in ".example.com"
  std::uint16_t port = 0;
  bool is_wildcard = false;
};

struct Policy {
  std::map<std::string, Api, std::less<>> apis;
  std::vector<Tunnel> tunnels;  // exact hosts precede wildcards
  // Of the APIs' names and hashes, and the tunnels.
  std::string hash;
  // The OpenAPI files that ids were looked up in, including missing ones. The policy must be
  // reloaded when one changes.
  std::vector<std::filesystem::path> openapi_files;

  [[nodiscard]] const Api* find_api(std::string_view name) const {
    const auto found = apis.find(name);
    return found == apis.end() ? nullptr : &found->second;
  }

  // `host` is in lower case, without brackets or a trailing dot. Prefers an exact entry.
  [[nodiscard]] const Tunnel* find_tunnel(std::string_view host, std::uint16_t port) const {
    for (const Tunnel& tunnel : tunnels) {
      const bool matches_host =
          tunnel.is_wildcard ? host.ends_with(tunnel.host) : host == tunnel.host;
      if (matches_host && tunnel.port == port) return &tunnel;
    }
    return nullptr;
  }
};

}  // namespace holdpoint::policy
