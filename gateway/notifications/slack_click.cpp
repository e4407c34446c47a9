#include "gateway/notifications/slack_click.hpp"

#include <algorithm>
#include <utility>

#include "gateway/net/event_loop.hpp"
#include "gateway/notifications/slack.hpp"
#include "gateway/notifications/slack_card.hpp"
#include "gateway/telemetry/notice.hpp"
#include "policy/base/crypto.hpp"
#include "policy/base/encoding.hpp"
#include "policy/body/json.hpp"

namespace holdpoint::notifications {
namespace {

constexpr std::chrono::seconds max_click_age = std::chrono::minutes(5);

bool is_recent(std::string_view timestamp, Time now) {
  const auto seconds = ascii::parse_integer<std::uint32_t>(timestamp);
  return seconds &&
         std::chrono::abs(now.time_since_epoch() - std::chrono::seconds(*seconds)) <= max_click_age;
}

Task<Expected<void>> submit_decision(const SlackClick& click, const identity::Identity& identity,
                                     approvals::ApprovalService& approval_service) {
  const auto person = identity.find_slack_user(click.user);
  // One tenant's Slack app must not submit decisions for another tenant's users.
  const auto has_same_tenant = [&](const SlackChannel* slack) {
    return slack->config.tenant == person->tenant;
  };
  if (!person || std::ranges::none_of(click.signers, has_same_tenant)) {
    co_return std::unexpected(
        Error{"Holdpoint does not know your Slack account. Ask its operator to list " + click.user +
              " under `people`."});
  }
  const auto view = co_await run_on(approval_service.get_executor(),
                                    approval_service.get_approval(*person, click.approval_id));
  if (!view) co_return std::unexpected(Error{view.error().message});

  const approval::DecisionRequest request{
      .approve = click.action == "approve", .grant = view->record.grant, .digest = click.digest};
  const auto decided =
      co_await run_on(approval_service.get_executor(),
                      approval_service.decide_approval(*person, click.approval_id, request));
  if (!decided) co_return std::unexpected(Error{decided.error().message});
  co_return Expected<void>();
}

}  // namespace

Expected<SlackClick> parse_slack_click(const NotificationChannels& channels, HeaderViews headers,
                                       std::string_view body, Time now) {
  const auto timestamp = find_header(headers, "X-Slack-Request-Timestamp").value_or("");
  const auto signature = find_header(headers, "X-Slack-Signature").value_or("");
  SlackClick click;
  for (const auto& slack : channels.slack) {
    const auto expected = "v0=" + to_hex(Hmac(slack.signing_secret)({"v0:", timestamp, ":", body}));
    if (constant_time_equals(signature, expected)) click.signers.push_back(&slack);
  }
  if (click.signers.empty() || !is_recent(timestamp, now)) {
    return std::unexpected(
        Error{"Slack's signature is missing, wrong or more than five minutes old."});
  }

  const auto document = policy::parse_json(form_decode(ascii::split_once(body, '=').second));
  const policy::Value payload = document ? document->get_root() : policy::Value();
  if (payload["type"].get_text() != "block_actions" || payload["actions"].get_items().empty())
    return click;
  const policy::Value action = *payload["actions"].get_items().begin();
  const auto [id, digest] = ascii::split_once(action["value"].get_text(), ' ');
  click.user = payload["user"]["id"].get_text();
  click.channel = payload["channel"]["id"].get_text();
  if (!digest.empty()) click.action = action["action_id"].get_text();
  click.approval_id = id;
  click.digest = digest;
  return click;
}

Task<> handle_slack_click(const SlackClick& click, const NotificationChannels& channels,
                          const identity::Identity& identity,
                          approvals::ApprovalService& approval_service) {
  if (click.action != "approve" && click.action != "reject") co_return;
  const auto result = co_await submit_decision(click, identity, approval_service);
  if (result) co_return;
  std::string json;
  JsonWriter out(json);
  out.begin_object().write_field("channel", click.channel).write_field("user", click.user);
  out.write_field("text",
                  escape_slack_markup("Your click did not count. " + result.error().message));
  out.end_object();
  const auto posted =
      co_await call_slack(channels, *click.signers.front(), "chat.postEphemeral", std::move(json));
  if (!posted) telemetry::log_notice("Slack chat.postEphemeral failed: " + posted.error().message);
}

}  // namespace holdpoint::notifications
