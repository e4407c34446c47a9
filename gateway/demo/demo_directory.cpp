#include "gateway/demo/demo_directory.hpp"

#include <fmt/core.h>

#include <cerrno>
#include <cstdlib>
#include <system_error>

#include "gateway/config/key_lines.hpp"
#include "policy/base/file.hpp"

namespace holdpoint::demo {
namespace {

constexpr std::string_view shop_policy =
    R"(# The demo's policy. Save a change, and the gateway follows it.
apis:
  shop:
    description: A small orders API
    base_url_env: SHOP_URL
    auth: bearer
    token_env: SHOP_KEY
    allowed_methods: [GET, POST, PUT]
    redact: [card_number]
    budgets:
      - name: daily_refunds
        applies_to: {operations: [{path: /refunds, methods: [POST]}]}
        sum: body.amount
        max: 200000
        window_s: 86400
        per: agent
    approval:
      - required_for:
          operations:
            - path: /refunds
              methods: [POST]
              when: [{field: body.amount, gt: 100000}]
        lookups: &order_lookup
          order:
            path: "/orders/{body.order}"
            show: [customer, item, total, status]
            must_not_change: [refunded]
        summary: &refund_summary >-
          Refund {body.amount | money: lookup.order.currency} to {lookup.order.customer}
          for order {body.order}
        approvers: ["role:finance"]
        quorum: 2
        priority: high
        timeout_s: 3600
      - required_for: {operations: [{path: /refunds, methods: [POST]}]}
        lookups: *order_lookup
        summary: *refund_summary
        approvers: [requester, "role:support"]
        standing: {max_uses: 5, max_s: 600}
        timeout_s: 3600
      - required_for:
          methods: [POST, PUT]
          operations:
            - path: /orders/{id}/cancel
              summary: "Cancel order {path.id}"
              methods: [POST]
            - path: /orders/{id}/address
              summary: "Ship order {path.id} to {body.street}, {body.city}"
              methods: [PUT]
        approvers: [requester, "role:support"]
        standing: {max_uses: 5, max_s: 600}
        timeout_s: 3600
)";

constexpr std::string_view shop_config = R"(policy: api-policy.yaml
listen:
  agents: 127.0.0.1:{}
  approvers: 127.0.0.1:{}
call_log: calls.jsonl
hold_s: 120
keys:
)";

}  // namespace

Expected<DemoKeys> DemoDirectory::write_files(std::uint16_t agents_port,
                                              std::uint16_t approvers_port) {
  std::string name = std::filesystem::temp_directory_path() / "holdpoint-demo-XXXXXX";
  if (mkdtemp(name.data()) == nullptr) {
    return std::unexpected(
        Error{fmt::format("cannot make {}: {}", name, std::generic_category().message(errno))});
  }
  path_ = name;

  std::string deployment = fmt::format(shop_config, agents_port, approvers_port);
  const auto add = [&](config::Key key) {
    std::string secret = generate_key_secret(key);
    deployment += fmt::format("  - {}\n", to_yaml(key));
    return secret;
  };
  constexpr auto person = config::Key::Kind::person;
  DemoKeys keys;
  keys.agent = add({.name = "support-bot", .acts_for = "alice"});
  keys.alice = add({.kind = person, .name = "alice"});
  keys.bob = add({.kind = person, .name = "bob", .roles = {"support", "finance"}});
  keys.carol = add({.kind = person, .name = "carol", .roles = {"finance"}});

  auto saved = write_file(path_ / "api-policy.yaml", shop_policy);
  if (saved) saved = write_file(path_ / "holdpoint.yaml", deployment);
  if (!saved) return std::unexpected(saved.error());
  return keys;
}

DemoDirectory::~DemoDirectory() {
  std::error_code ignored_error;
  if (!path_.empty()) std::filesystem::remove_all(path_, ignored_error);
}

}  // namespace holdpoint::demo
