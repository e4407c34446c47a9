#include "gateway/demo/scenario.hpp"

#include <fmt/core.h>

#include <cstdio>

#include "gateway/http/fetch_blocking.hpp"
#include "policy/base/json_fields.hpp"
#include "policy/base/json_writer.hpp"

namespace holdpoint::demo {
namespace {

constexpr std::string_view usage_instructions = R"(
Three more calls are waiting. Open the inbox at {approvers}/ and sign in with a key:

  bob    {bob}   support and finance
  carol  {carol}   finance: the large refund needs her too
  alice  {alice}   the person the agent acts for

Or try these in another terminal:

  export AGENT_KEY={agent}
  export HOLDPOINT_URL={approvers} HOLDPOINT_TOKEN={bob}

  # A read goes straight through, and what the policy does not grant is refused.
  curl -H "Authorization: Bearer $AGENT_KEY" {agents}/shop/orders
  curl -H "Authorization: Bearer $AGENT_KEY" -X DELETE {agents}/shop/orders/1001

  # Approve the waiting cancellation as bob, and see it take effect.
  {holdpoint} approvals list
  {holdpoint} approvals approve {waiting}
  curl -H "Authorization: Bearer $AGENT_KEY" {agents}/shop/orders/1002

  # This call waits, for up to two minutes, until you decide it in the inbox.
  curl -H "Authorization: Bearer $AGENT_KEY" -X POST {agents}/shop/orders/1004/cancel

The policy, which you can edit, and the call log are in {directory}.
Ctrl-C stops the demo and removes them.
)";

// Returns the executable's path, quoted for a shell.
std::string get_executable_command() {
  const std::string path = std::filesystem::read_symlink("/proc/self/exe");
  if (path == "/usr/bin/holdpoint" || path == "/usr/local/bin/holdpoint") return "holdpoint";
  std::string quoted = "'";
  for (const char c : path) quoted += c == '\'' ? std::string(R"('\'')") : std::string(1, c);
  return quoted + "'";
}

// After the first unexpected response it sends and prints nothing, so callers need no error checks.
class DemoRunner {
 public:
  DemoRunner(const DemoEndpoints& endpoints, const DemoKeys& keys)
      : endpoints_(endpoints), keys_(keys) {}

  Response send_agent_call(int expected, std::string method, std::string_view path,
                           std::string body = {}, std::string reason = {}, int wait_s = 0) {
    Request request{std::move(method),
                    fmt::format("{}/shop{}", endpoints_.agents_url, path),
                    {{"Prefer", fmt::format("wait={}", wait_s)}, {"Holdpoint-Run", "ticket-4711"}},
                    std::move(body)};
    if (!reason.empty()) request.headers.push_back({"Holdpoint-Reason", std::move(reason)});
    return send_request(expected, std::move(request), keys_.agent);
  }

  // Returns the approval's id.
  std::string park_call(std::string method, std::string_view path, std::string body,
                        std::string reason) {
    const Response response =
        send_agent_call(403, std::move(method), path, std::move(body), std::move(reason));
    if (find_header(response.headers, "Holdpoint-Code") != "approval_pending")
      record_failure(response.body);
    return std::string(find_header(response.headers, "Holdpoint-Approval").value_or(""));
  }

  // Approves the call, or requests `changes` if that JSON object is given. Returns the approval's
  // summary.
  std::string decide_call(const std::string& id, const std::string& key,
                          std::string_view changes = {}) {
    const std::string url = fmt::format("{}/approvals/{}", endpoints_.approvers_url, id);
    const auto shown = parse_json_object(send_request(200, {"GET", url}, key).body)
                           .value_or(boost::json::object());
    std::string decision;
    JsonWriter json(decision);
    json.begin_object()
        .write_field("decision", changes.empty() ? "approve" : "request_changes")
        .write_field("grant", get_string_member(shown, "grant"));
    if (!changes.empty()) json.write_key("changes").write_raw(changes);
    json.end_object();
    send_request(200, {"POST", url, {}, decision}, key);
    return std::string(get_string_member(shown, "summary"));
  }

  void print_text(std::string_view text) const {
    if (result_) fmt::print("{}", text);
    std::fflush(stdout);
  }
  [[nodiscard]] const Expected<void>& get_result() const { return result_; }

 private:
  Response send_request(int expected, Request request, const std::string& key) {
    if (!result_) return {};
    request.headers.push_back({"Authorization", "Bearer " + key});
    if (!request.body.empty()) request.headers.push_back({"Content-Type", "application/json"});
    auto response = http::fetch_blocking(request);
    if (response && response->status == expected) return std::move(*response);
    record_failure(fmt::format("{} {}: {}", request.method, request.target,
                               response ? response->body : response.error().message));
    return {};
  }

  void record_failure(std::string_view what) {
    if (result_)
      result_ = std::unexpected(Error{fmt::format("unexpected response in the demo: {}", what)});
  }

  const DemoEndpoints& endpoints_;
  const DemoKeys& keys_;
  Expected<void> result_;
};

void run_refund_scenario(DemoRunner& runner, const DemoKeys& keys) {
  const std::string refund = R"({"order": "1001", "amount": 4900})";
  const auto list_refunds = [&] { return runner.send_agent_call(200, "GET", "/refunds").body; };
  runner.print_text("1. The agent reads an order. That is allowed, so it goes straight through.\n");
  runner.print_text("   GET /shop/orders/1001 -> 200 " +
                    runner.send_agent_call(200, "GET", "/orders/1001").body);

  const std::string id = runner.park_call("POST", "/refunds", refund, "The lamp arrived broken.");
  runner.print_text("\n2. It asks for a refund. That needs a person, so the call is parked.\n");
  runner.print_text(fmt::format("   POST /shop/refunds {} -> 403 approval_pending\n", refund));
  runner.print_text("   Refunds at the shop: " + list_refunds());

  const std::string summary = runner.decide_call(id, keys.alice);
  runner.print_text(
      fmt::format("\n3. alice reads \"{}\" and approves.\n   The name is from the shop. The "
                  "gateway checks the order again, and sends the call.\n",
                  summary));

  const Response result = runner.send_agent_call(201, "POST", "/refunds", refund, {}, 5);
  runner.print_text(
      "\n4. The agent repeats its call, and gets the shop's response. It was sent once.\n");
  runner.print_text("   POST /shop/refunds -> 201 " + result.body);
  runner.print_text("   Refunds at the shop: " + list_refunds());
}

void run_revision_scenario(DemoRunner& runner, const DemoKeys& keys) {
  const std::string refund = R"({"order": "1004", "amount": 8900})";
  const std::string id = runner.park_call("POST", "/refunds", refund, "The arm has a scratch.");
  const std::string summary = runner.decide_call(id, keys.bob, R"({"body.amount": 1500})");
  runner.print_text(fmt::format("\n5. bob reads \"{}\" and asks for $15.00 instead.\n", summary));
  const Response refusal = runner.send_agent_call(403, "POST", "/refunds", refund);
  runner.print_text(fmt::format("   POST /shop/refunds {} -> 403 {}\n", refund,
                                find_header(refusal.headers, "Holdpoint-Code").value_or("")));

  const std::string revision = R"({"order": "1004", "amount": 1500})";
  const Response result = runner.send_agent_call(201, "POST", "/refunds", revision, {}, 5);
  runner.print_text(
      "\n6. The agent makes the corrected call. It has bob's vote, and fits the daily budget.\n");
  runner.print_text(fmt::format("   POST /shop/refunds {} -> 201 {}", revision, result.body));
}

}  // namespace

Expected<void> run_scenario(const DemoEndpoints& endpoints, const DemoKeys& keys) {
  DemoRunner runner(endpoints, keys);
  runner.print_text(
      fmt::format("Holdpoint is at {}, in front of a small shop's API.\n\n", endpoints.agents_url));
  run_refund_scenario(runner, keys);
  run_revision_scenario(runner, keys);

  runner.park_call(
      "POST", "/refunds",
      R"({"order": "1003", "amount": 129900, "card_number": "4242424242424242", "notify_customer": true})",
      "The desk's motor failed twice, and the customer wants their money back.");
  const std::string waiting =
      runner.park_call("POST", "/orders/1002/cancel", {}, "The customer ordered the chair twice.");
  runner.park_call("PUT", "/orders/1004/address",
                   R"({"street": "12 Harbour Road", "city": "Bristol", "postcode": "BS1 5TY"})",
                   "The customer has moved.");

  runner.print_text(fmt::format(
      usage_instructions, fmt::arg("agents", endpoints.agents_url),
      fmt::arg("approvers", endpoints.approvers_url), fmt::arg("agent", keys.agent),
      fmt::arg("alice", keys.alice), fmt::arg("bob", keys.bob), fmt::arg("carol", keys.carol),
      fmt::arg("holdpoint", get_executable_command()), fmt::arg("waiting", waiting),
      fmt::arg("directory", endpoints.directory.string())));
  return runner.get_result();
}

}  // namespace holdpoint::demo
