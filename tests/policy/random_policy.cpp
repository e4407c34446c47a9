#include "tests/policy/random_policy.hpp"

#include <fmt/format.h>

#include "tests/policy/policy_support.hpp"

namespace holdpoint::policy::testing {

RandomPolicies::RandomPolicies(unsigned seed)
    : random_(seed),
      protocol_(seed % 2 == 0 ? Protocol::http : static_cast<Protocol>(1 + seed / 2 % 4)),
      encoded_slashes_(seed % 6 == 0) {}

std::string RandomPolicies::generate_condition() {
  if (pick_index(2) == 0) {
    return fmt::format("{{field: query.n, {}: {}}}",
                       pick_option({"gt", "gte", "lt", "lte", "equals"}),
                       pick_option({"1", "2", "3"}));
  }
  return pick_option({"{field: query.n, present: false}", "{field: query.n, in: [1, 2]}",
                      "{field: query.k, equals: a}", "{field: query.k, in: [a, b]}",
                      "{field: query.k, not_in: [a]}", "{field: 'query.k[*]', equals: b}",
                      "{field: query.k, matches: 'a.*'}", "{field: caller.agent, equals: bot}",
                      "{field: query.k, contains: b}", "{field: query.k, starts_with: a}",
                      "{field: query.k, starts_with: ab}", "{field: query.k, in: [a, A]}"});
}

std::string RandomPolicies::generate_entry() {
  std::vector<std::string> keys;
  if (protocol_ != Protocol::http && pick_index(4) > 0) {
    const std::array<std::string, 4> by_protocol = {
        pick_option({"rpc_method: a", "rpc_method: A", "rpc_method: b", "rpc_method: '*'"}),
        pick_option({"rpc_method: SendMessage", "rpc_method: sendMessage", "rpc_method: GetTask",
                     "rpc_method: SendStreamingMessage", "rpc_method: 'Send*'",
                     "a2a_operation: approve", "a2a_operation: reject",
                     "rpc_method: SendMessage, a2a_operation: approve"}),
        pick_option({"tool: a", "tool: A", "tool: b", "tool: 'a*'", "tool: '*b'",
                     "rpc_method: tools/call", "rpc_method: ping"}),
        pick_option({"graphql: {field: a}", "graphql: {type: mutation}",
                     "graphql: {type: mutation, field: b}", "graphql: {type: query, field: a}"})};
    keys.push_back(by_protocol[static_cast<std::size_t>(protocol_) - 1]);
  }
  if (pick_index(keys.empty() ? 10 : 2) > (keys.empty() ? 0 : pick_index(2))) {
    std::string path;
    for (auto count = 1 + pick_index(2); count > 0; --count) {
      path += '/' + pick_option({"a", "a", "b", "A", "a.b", "{x}", "{x}", "a{x}", "{x}.b",
                                 "{x}.{y}", "{x}b{y}b", "**", "{x...}", "{x...}.b"});
    }
    keys.push_back("path: '" + path + "'");
  }
  if (keys.empty() || pick_index(8) == 0)
    keys.push_back("operationId: " + pick_option({"one", "two"}));
  if (pick_index(3) == 0)
    keys.push_back("methods: " + pick_option({"[GET]", "[POST]", "[GET, POST]", "[HEAD]"}));
  if (pick_index(3) == 0)
    keys.push_back("when: [" + generate_condition() +
                   (pick_index(4) == 0 ? ", " + generate_condition() : "") + "]");
  return fmt::format("{{{}}}", fmt::join(keys, ", "));
}

std::string RandomPolicies::generate_requirements() {
  return pick_option({"approvers: [requester]", "approvers: ['role:a']", "approvers: ['role:a']",
                      "approvers: ['role:a', 'role:b']", "approvers: ['role:a'], quorum: 2",
                      "approvers: ['role:a'], timeout_s: 60",
                      "approvers: ['role:a'], standing: {max_uses: 2, max_s: 60}",
                      "approvers: [requester], decide_with: relayed, relayers: [bot]"});
}

RandomPolicies::Rule RandomPolicies::generate_rule(std::size_t max_entries) {
  Rule result{pick_index(4) == 0 ? pick_option({"[POST]", "[GET]", "['*']"}) : "",
              {},
              generate_requirements()};
  for (auto count = pick_index(max_entries) + (result.methods.empty() ? 1 : 0); count > 0; --count)
    result.operations.push_back(generate_entry());
  return result;
}

RandomPolicies::Draft RandomPolicies::generate_draft(std::size_t max_entries) {
  Draft result{pick_option({"[GET, POST]", "[GET, HEAD, POST]", "[POST]"})};
  for (auto count = pick_index(2) * pick_index(3 * max_entries); count > 0; --count)
    result.allowed.push_back(generate_entry());
  for (auto count = pick_index(max_entries); count > 0; --count)
    result.denied.push_back(generate_entry());
  for (auto count = pick_index(4); count > 0; --count)
    result.rules.push_back(generate_rule(max_entries));
  return result;
}

void RandomPolicies::mutate(std::vector<std::string>& entries) {
  const auto at = entries.begin() + static_cast<std::ptrdiff_t>(pick_index(entries.size() + 1));
  if (at == entries.end()) {
    entries.push_back(generate_entry());
  } else if (const auto when = at->find("when: "); when != at->npos && pick_index(2) == 0) {
    *at = at->substr(0, when) + "when: [" + generate_condition() + "]}";
  } else if (pick_index(2) == 0) {
    entries.erase(at);
  } else {
    *at = generate_entry();
  }
}

void RandomPolicies::mutate(Draft& draft) {
  auto& rules = draft.rules;
  const auto pick_rule = [&] {
    return rules.begin() + static_cast<std::ptrdiff_t>(pick_index(rules.size()));
  };
  switch (pick_index(rules.empty() ? 4 : 10)) {
    case 0:
      return mutate(draft.allowed);
    case 1:
      return mutate(draft.denied);
    case 2:
      draft.methods = pick_option({"[GET, POST]", "[GET, HEAD, POST]", "[POST]"});
      return;
    case 3:
      rules.insert(rules.empty() ? rules.end() : pick_rule(), generate_rule(2));
      return;
    case 4:
      rules.erase(pick_rule());
      return;
    case 5:
      return std::iter_swap(rules.begin(), pick_rule());
    case 6:
      pick_rule()->requirements = generate_requirements();
      return;
    default:
      return mutate(pick_rule()->operations);
  }
}

std::string RandomPolicies::to_yaml(const Draft& draft) const {
  const auto list = [](const char* key, const std::vector<std::string>& items, const char* end) {
    return items.empty() ? "" : fmt::format("{}: [{}]{}", key, fmt::join(items, ", "), end);
  };
  std::vector<std::string> rules;
  rules.reserve(draft.rules.size());
  for (const Rule& one : draft.rules) {
    rules.push_back(fmt::format("{{required_for: {{{}{}}}, {}}}",
                                one.methods.empty() ? "" : "methods: " + one.methods + ", ",
                                list("operations", one.operations, ""), one.requirements));
  }
  return build_shop_policy(
      fmt::format("auth: forward\nprotocol: {}\n{}encoded_slashes: {}\nallowed_methods: {}\n{}{}{}",
                  to_string(protocol_), protocol_ == Protocol::a2a ? "a2a: {path: /a}\n" : "",
                  encoded_slashes_, draft.methods, list("allowed_operations", draft.allowed, "\n"),
                  list("denied_operations", draft.denied, "\n"), list("approval", rules, "\n")));
}

std::string RandomPolicies::generate_body() {
  if (protocol_ == Protocol::graphql) {
    return fmt::format(R"({{"query": "{} {{ {} }}"}})", pick_option({"query", "mutation"}),
                       pick_option({"a", "b", "c", "a b", "a c"}));
  }
  const std::array<std::string, 3> methods = {
      pick_option({"a", "A", "b", "c"}),
      pick_option({"SendMessage", "sendMessage", "message/stream", "GetTask"}),
      pick_option({"tools/call", "tools/call", "ping", "other"})};
  return fmt::format(
      R"({{"jsonrpc": "2.0", "id": 1, "method": "{}", "params": {{"name": "{}", "message": {{"parts": [{}]}}}}}})",
      methods[static_cast<std::size_t>(protocol_) - 1], pick_option({"a", "A", "b", "ab", "c"}),
      pick_option(
          {"", R"({"data": {"decision": "approve"}})", R"({"data": {"decision": "reject"}})"}));
}

SampleCall RandomPolicies::generate_call() {
  std::string target;
  for (auto count = 1 + pick_index(2) + pick_index(4) / 3; count > 0; --count) {
    target += '/' + pick_option({"a", "a", "b", "A", "ab", "a.b", "a.b.c", "b.b", "abbb", "%61",
                                 "%2561", "c", "a%2Fb"});
  }
  target += '?' + pick_option({"n=0", "n=1", "n=2", "n=3", "n=4", "n=x", "z=1"}) +
            pick_option({"", "&k=a", "&k=b", "&k=ab", "&k=A", "&k=a&k=b"});
  const bool has_body = protocol_ != Protocol::http && pick_index(8) > 0;
  SampleCall result = has_body ? make_shop_call("POST", target, generate_body())
                               : make_shop_call(pick_option({"GET", "HEAD", "POST"}), target);
  result.agent = pick_option({"bot", "other"});
  return result;
}

}  // namespace holdpoint::policy::testing
