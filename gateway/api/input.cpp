#include "gateway/api/input.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <map>
#include <optional>
#include <utility>

#include "approval/search_text.hpp"
#include "policy/base/encoding.hpp"
#include "policy/base/period.hpp"
#include "policy/base/printable.hpp"
#include "policy/body/json.hpp"
#include "policy/evaluation/call_conditions.hpp"
#include "policy/protocols/revision.hpp"

namespace holdpoint::api {
namespace {

using Names = std::initializer_list<std::string_view>;
using Parameters = std::map<std::string, std::string>;

constexpr std::size_t max_page_size = 1000, max_bucket_count = 1000;
constexpr std::size_t max_search_bytes = 1000, max_search_term_count = 16;

HttpError make_unknown_name_error(std::string_view name, Names known_names) {
  return make_malformed_error(fmt::format("{} is unknown or repeated. The names here are: {}.",
                                          quote_text(name), fmt::join(known_names, ", ")));
}

bool is_one_of(std::string_view name, Names known_names) {
  return std::ranges::find(known_names, name) != known_names.end();
}

bool is_present(policy::Value value) {
  return value && value.get_type() != policy::Value::Type::null;
}

std::expected<Parameters, HttpError> read_parameters(std::string_view query, Names known_names) {
  Parameters parameters;
  std::optional<HttpError> error;
  ascii::for_each_item(query, '&', [&](std::string_view item) {
    const auto [name, value] = ascii::split_once(item, '=');
    if (is_one_of(name, known_names) && parameters.emplace(name, form_decode(value)).second) return;
    if (!error) error = make_unknown_name_error(name, known_names);
  });
  if (error) return std::unexpected(*error);
  return parameters;
}

// Returns the object as compact JSON.
std::expected<std::string, HttpError> read_changes(policy::Value changes) {
  std::size_t change_count = 0;
  for (const auto [path, value] : changes.get_members()) {
    ++change_count;
    if (is_present(value) && !value.is_array() && !value.is_object()) continue;
    return std::unexpected(make_malformed_error(fmt::format(
        "{} in `changes` must be a string, a number, true or false.", quote_text(path))));
  }
  std::string json = policy::to_json(changes);
  if (change_count == 0 || change_count > policy::max_change_count ||
      json.size() > policy::max_changes_bytes) {
    return std::unexpected(make_malformed_error(fmt::format(
        R"(`changes` must be an object such as {{"body.amount": 15000}}, with 1 to {} fields in at most {} bytes.)",
        policy::max_change_count, policy::max_changes_bytes)));
  }
  return json;
}

std::expected<approval::StandingLimit, HttpError> read_standing_limit(policy::Value standing) {
  const auto uses = ascii::parse_integer<int>(standing["uses"].get_text()).value_or(0);
  const auto seconds = ascii::parse_integer<int>(standing["seconds"].get_text()).value_or(0);
  int members = 0;
  for ([[maybe_unused]] const auto member : standing.get_members()) ++members;
  if (uses < 1 || seconds < 1 || members != (standing["when"] ? 3 : 2)) {
    return std::unexpected(make_malformed_error(
        R"(`standing` must be {"uses": N, "seconds": M}, each 1 or more, with an optional `when`.)"));
  }
  return approval::StandingLimit{uses, std::chrono::seconds(seconds)};
}

std::expected<std::size_t, HttpError> read_count(Parameters& values, const std::string& name,
                                                 std::size_t default_count, std::size_t max_count) {
  if (values[name].empty()) return default_count;
  const auto count = ascii::parse_integer<std::size_t>(values[name]).value_or(0);
  if (count >= 1 && count <= max_count) return count;
  return std::unexpected(
      make_malformed_error(fmt::format("`{}` must be from 1 to {}.", name, max_count)));
}

std::expected<approvals::ApprovalFilter, HttpError> build_filter(Parameters& values, Time now) {
  const auto make_error = [](const std::string& message) {
    return std::unexpected(make_malformed_error(message));
  };
  for (const std::string name : {"content", "decidable"}) {
    if (!is_one_of(values[name], {"", "true", "false"})) {
      return make_error(fmt::format("`{}` must be true or false.", name));
    }
  }
  const auto limit = read_count(values, "limit", approvals::ApprovalFilter().limit, max_page_size);
  if (!limit) return std::unexpected(limit.error());
  const auto period = parse_period(values["since"], values["until"], now);
  if (!period) return make_error(period.error().message + ".");
  approvals::ApprovalFilter filter{.api = values["api"],
                                   .run = values["run"],
                                   .id_prefix = values["id_prefix"],
                                   .limit = *limit,
                                   .cursor = values["cursor"],
                                   .content = values["content"] != "false",
                                   .decidable = values["decidable"] == "true",
                                   .terms = approval::parse_search_terms(values["q"]),
                                   .agent = std::string(ascii::trim(values["agent"])),
                                   .requester = std::string(ascii::trim(values["requester"])),
                                   .decided_by = std::string(ascii::trim(values["decided_by"])),
                                   .since = period->since,
                                   .until = period->until};
  if (values["q"].size() > max_search_bytes || filter.terms.size() > max_search_term_count) {
    return make_error(fmt::format("`q` must have at most {} words and {} bytes.",
                                  max_search_term_count, max_search_bytes));
  }
  if (const auto& decision = values["decision"]; !decision.empty()) {
    if (decision == "approved") filter.decision = approvals::DecisionOutcome::approved;
    if (decision == "rejected") filter.decision = approvals::DecisionOutcome::rejected;
    if (decision == "undecided") filter.decision = approvals::DecisionOutcome::undecided;
    if (!filter.decision) return make_error("`decision` must be approved, rejected or undecided.");
  }
  for (std::string_view rest = values["status"]; !rest.empty();) {
    const auto [name, after] = ascii::split_once(rest, ',');
    const auto status = approval::parse_status(name);
    if (!status) return make_error(quote_text(name) + " is not a status.");
    filter.statuses.push_back(*status);
    rest = after;
  }
  return filter;
}

}  // namespace

std::expected<policy::Document, HttpError> read_object(std::string_view body, Names keys) {
  auto document = policy::parse_json(body);
  if (!document)
    return std::unexpected(
        make_malformed_error(fmt::format("The body is not JSON: {}.", document.error().message)));
  if (!document->get_root().is_object())
    return std::unexpected(make_malformed_error("The body must be one JSON object."));
  const policy::Value root = document->get_root();
  for (const auto [key, value] : root.get_members()) {
    if (!is_one_of(key, keys) || root.is_ambiguous(key))
      return std::unexpected(make_unknown_name_error(key, keys));
    // A `grant` that is not a string is treated as an invalid grant.
    if (key == "standing" || key == "changes" || key == "grant" || value.is_string() ||
        !is_present(value))
      continue;
    return std::unexpected(make_malformed_error(fmt::format("`{}` must be a string.", key)));
  }
  return std::move(*document);
}

std::expected<approval::DecisionRequest, HttpError> read_decision_request(std::string_view body) {
  const auto document =
      read_object(body, {"decision", "grant", "comment", "digest", "standing", "changes"});
  if (!document) return std::unexpected(document.error());
  const policy::Value root = document->get_root();
  const auto decision = root["decision"].get_text();
  if (!is_one_of(decision, {"approve", "reject", "request_changes"})) {
    return std::unexpected(
        make_malformed_error(R"(`decision` must be "approve", "reject" or "request_changes".)"));
  }
  approval::DecisionRequest decision_request{.approve = decision == "approve"};
  if (root["grant"].is_string()) decision_request.grant = root["grant"].get_text();
  if (root["digest"].is_string()) decision_request.digest = root["digest"].get_text();
  if (root["comment"].is_string()) decision_request.comment = root["comment"].get_text();
  if (is_present(root["standing"])) {
    const auto limit = read_standing_limit(root["standing"]);
    if (!limit) return std::unexpected(limit.error());
    decision_request.standing = *limit;
    if (const policy::Value when = root["standing"]["when"]; is_present(when)) {
      decision_request.when = policy::to_json(when);
      if (const auto conditions = policy::parse_when(decision_request.when); !conditions)
        return std::unexpected(make_malformed_error(conditions.error().message + "."));
    }
  }
  if (decision == "request_changes") {
    auto changes = read_changes(root["changes"]);
    if (!changes) return std::unexpected(changes.error());
    decision_request.changes = std::move(*changes);
  } else if (is_present(root["changes"])) {
    return std::unexpected(
        make_malformed_error(R"(`changes` requires the decision "request_changes".)"));
  }
  return decision_request;
}

std::expected<approval::Resolution, HttpError> read_resolution(std::string_view body) {
  const auto document = read_object(body, {"outcome", "comment"});
  if (!document) return std::unexpected(document.error());
  const policy::Value root = document->get_root();
  const auto outcome = root["outcome"].get_text();
  if (!is_one_of(outcome, {"sent", "failed"})) {
    return std::unexpected(make_malformed_error(R"(`outcome` must be "sent" or "failed".)"));
  }
  approval::Resolution resolution{.sent = outcome == "sent"};
  if (root["comment"].is_string()) resolution.comment = root["comment"].get_text();
  return resolution;
}

std::expected<approvals::ApprovalFilter, HttpError> read_filter(std::string_view query, Time now) {
  auto parameters = read_parameters(
      query, {"status", "api", "run", "id_prefix", "q", "agent", "requester", "decided_by",
              "decision", "decidable", "since", "until", "limit", "cursor", "content"});
  if (!parameters) return std::unexpected(parameters.error());
  return build_filter(*parameters, now);
}

std::expected<StatisticsQuery, HttpError> read_statistics_query(std::string_view query, Time now) {
  constexpr std::size_t default_bucket_count = 24;
  auto parameters =
      read_parameters(query, {"status", "api", "run", "id_prefix", "q", "agent", "requester",
                              "decided_by", "decision", "decidable", "since", "until", "buckets"});
  if (!parameters) return std::unexpected(parameters.error());
  const auto bucket_count =
      read_count(*parameters, "buckets", default_bucket_count, max_bucket_count);
  if (!bucket_count) return std::unexpected(bucket_count.error());
  auto filter = build_filter(*parameters, now);
  if (!filter) return std::unexpected(filter.error());
  return StatisticsQuery{std::move(*filter), *bucket_count};
}

std::expected<std::string, HttpError> read_run(std::string_view query) {
  auto parameters = read_parameters(query, {"run"});
  if (!parameters) return std::unexpected(parameters.error());
  if ((*parameters)["run"].empty())
    return std::unexpected(make_malformed_error("Name the run to withdraw, as `?run=`."));
  return (*parameters)["run"];
}

}  // namespace holdpoint::api
