#include "gateway/cli/client/client.hpp"

#include <fmt/format.h>

#include <limits>
#include <optional>
#include <utility>
#include <vector>

#include "gateway/approval_text/approval_text.hpp"
#include "gateway/approval_text/escape.hpp"
#include "gateway/cli/command.hpp"
#include "gateway/http/fetch_blocking.hpp"
#include "policy/base/encoding.hpp"
#include "policy/base/json_writer.hpp"

namespace holdpoint::cli {
namespace {

constexpr std::size_t full_id_size = 32;

}  // namespace

Expected<Client> Client::from_environment(const std::string& token_variable) {
  Client client;
  client.url_ = get_env_variable("HOLDPOINT_URL");
  if (client.url_.empty()) client.url_ = "http://127.0.0.1:8481";
  if (!client.url_.starts_with("http://") && !client.url_.starts_with("https://")) {
    return std::unexpected(Error{"HOLDPOINT_URL must begin with http:// or https://"});
  }
  if (client.url_.ends_with('/')) client.url_.pop_back();
  client.token_ = get_env_variable(token_variable);
  if (client.token_.empty())
    return std::unexpected(Error{"set " + token_variable + " to your key or token"});
  if (client.url_.starts_with("https:")) {
    const auto trust = TlsContext::create_client(get_env_variable("HOLDPOINT_CA_FILE"));
    if (!trust) return std::unexpected(Error{"HOLDPOINT_CA_FILE: " + trust.error().message});
    client.trust_ = *trust;
  }
  return client;
}

Expected<policy::Document> Client::send_request(std::string method, std::string_view target,
                                                std::string json) const {
  return send_to_route(std::move(method), fmt::format("/approvals{}", target), std::move(json));
}

Expected<policy::Document> Client::send_to_route(std::string method, std::string_view target,
                                                 std::string json) const {
  const Request request{
      .method = std::move(method),
      .target = fmt::format("{}{}", url_, target),
      .headers = {{"Authorization", "Bearer " + token_}, {"Content-Type", "application/json"}},
      .body = std::move(json)};
  const http::FetchOptions options{.trust = trust_,
                                   .read_timeout = std::chrono::seconds(30),
                                   .max_response_bytes = std::numeric_limits<std::int32_t>::max()};
  auto response = http::fetch_blocking(request, options);
  if (!response)
    return std::unexpected(Error{approval_text::escape_invisible_characters(
        "no answer from " + url_ + ": " + response.error().message)});

  auto document = approval_text::parse_approvals(response->body);
  const policy::Value response_value = document.get_root();
  if (response->status == 200 && response_value.is_object()) return document;
  if (response_value["detail"]) {
    return std::unexpected(Error{approval_text::get_escaped_member(response_value, "detail") +
                                 " (" + approval_text::get_escaped_member(response_value, "code") +
                                 ")"});
  }
  return std::unexpected(
      Error{fmt::format("{} answered {}; HOLDPOINT_URL must be the approvers' port",
                        approval_text::escape_invisible_characters(url_), response->status)});
}

Expected<void> Client::for_each_approval(const std::string& query,
                                         const std::function<bool(policy::Value)>& visit) const {
  for (std::string cursor;;) {
    const auto page =
        send_request("GET", fmt::format("?content=false&{}&cursor={}", query, cursor));
    if (!page) return std::unexpected(page.error());
    for (const auto approval : page->get_root()["approvals"].get_items()) {
      if (!visit(approval)) return {};
    }
    const policy::Value next = page->get_root()["next_cursor"];
    if (!next.is_string()) return {};
    cursor = percent_encode(next.get_text());
  }
}

Expected<policy::Document> Client::find_approval(const std::string& id) const {
  if (id.size() < short_id_size) {
    return std::unexpected(
        Error{fmt::format("give at least {} characters of the id", short_id_size)});
  }
  if (id.size() >= full_id_size) return send_request("GET", "/" + percent_encode(id));
  std::vector<std::string> ids;
  const auto search = [&](std::string_view statuses) {
    const auto query = fmt::format("id_prefix={}&status={}", percent_encode(id), statuses);
    return for_each_approval(query, [&](policy::Value approval) {
      ids.push_back(approval_text::get_escaped_member(approval, "approval_id"));
      return ids.size() < 5;
    });
  };
  // A search of all statuses can be slow, so the prefix is first looked up among open approvals.
  auto listed = search("pending,unknown");
  if (listed && ids.empty()) listed = search("");
  if (!listed) return std::unexpected(listed.error());
  if (ids.size() == 1) return send_request("GET", "/" + percent_encode(ids.front()));
  if (ids.empty())
    return std::unexpected(Error{"no approval that you may see begins with " +
                                 approval_text::escape_invisible_characters(id)});
  return std::unexpected(Error{
      fmt::format("several approvals have this id prefix, such as {}", fmt::join(ids, ", "))});
}

Expected<policy::Document> Client::submit_decision(
    policy::Value approval, const approval::DecisionRequest& decision) const {
  std::string json;
  JsonWriter out(json);
  out.begin_object()
      .write_field("decision", get_decision_name(decision))
      .write_field("grant", approval["grant"].get_text())
      .write_field("digest", approval["digest"].get_text())
      .write_field("comment", decision.comment);
  if (!decision.changes.empty()) out.write_key("changes").write_raw(decision.changes);
  if (decision.standing) {
    out.write_key("standing").begin_object().write_field("uses", decision.standing->uses);
    if (!decision.when.empty()) out.write_key("when").write_raw(decision.when);
    out.write_field("seconds", decision.standing->duration / std::chrono::seconds(1)).end_object();
  }
  out.end_object();
  return send_request("POST", get_approval_path(approval), std::move(json));
}

std::string get_approval_path(policy::Value approval) {
  return "/" + percent_encode(approval["approval_id"].get_text());
}

}  // namespace holdpoint::cli
