#include "policy/evaluation/expectations.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <set>

#include "policy/base/encoding.hpp"
#include "policy/base/printable.hpp"
#include "policy/body/json.hpp"
#include "policy/evaluation/explain.hpp"
#include "policy/match/lookup_plan.hpp"
#include "policy/yaml/fields.hpp"
#include "policy/yaml/parse.hpp"

namespace holdpoint::policy {
namespace {

void read_test_body(const yaml::Fields& test, Request& request) {
  if (int{test.has_key("json")} + int{test.has_key("form")} + int{test.has_key("body")} > 1) {
    test.report_error("takes only one of json, form and body");
  }
  request.body = test["body"].read_text().value_or("");
  for (const auto& field : test["form"].read_members()) {
    request.body +=
        fmt::format("{}{}={}", request.body.empty() ? "" : "&", percent_encode(field.key),
                    percent_encode(field.value.read_text().value_or("")));
  }
  if (test.has_key("json")) request.body = yaml::to_json(*test["json"].get_node());
  assume_content_type(request);
}

SampleRefUpdate read_ref_update(const yaml::Value& item) {
  const yaml::Fields fields = item.read_map({"action", "ref"});
  const auto action = static_cast<GitAction>(
      fields.require_key("action").read_choice_index(git_action_names).value_or(0));
  const yaml::Value ref = action == GitAction::fetch ? fields["ref"] : fields.require_key("ref");
  SampleRefUpdate update{action, ref.read_text().value_or("")};
  if (!is_valid_git_ref(update.ref)) {
    ref.report_error("must be a full ref name, such as refs/heads/main");
  }
  return update;
}

void read_test_git(const yaml::Value& git, Request& request) {
  std::vector<SampleRefUpdate> updates;
  if (git.has_kind(yaml::Node::Kind::list)) {
    for (const yaml::Value& item : git.read_nonempty_list()) {
      updates.push_back(read_ref_update(item));
      if (updates.back().action == GitAction::fetch) item.report_error("may not be a fetch");
    }
  } else {
    updates.push_back(read_ref_update(git));
  }
  if (!updates.empty()) convert_to_git_request(request, updates);
}

void read_test_request(const yaml::Fields& test, SampleCall& call) {
  if (test.has_key("connect")) {
    call.request = {"CONNECT", test["connect"].read_nonblank_text().value_or("")};
    for (const auto* key : {"api", "method", "path"})
      test[key].report_error("may not be given with connect");
    return;
  }
  call.api = test.require_key("api").read_nonblank_text().value_or("");
  call.request.target = test.require_key("path").read_nonblank_text().value_or("/");
  if (!call.request.target.starts_with('/')) test["path"].report_error("must begin with /");
  for (const auto& header : test["headers"].read_members()) {
    call.request.headers.push_back({header.key, header.value.read_text().value_or("")});
  }
  if (test.has_key("git")) {
    for (const auto* key : {"method", "json", "form", "body"})
      test[key].report_error("may not be given with git");
    return read_test_git(test["git"], call.request);
  }
  // A misspelled method is always denied, so a test that expects a denial would pass by mistake.
  call.request.method =
      method_names[test.require_key("method").read_choice_index(method_names).value_or(0)];
  read_test_body(test, call.request);
}

Expectation read_expectation(const yaml::Value& value) {
  const yaml::Fields test = value.read_map(
      {"name", "api", "method", "path", "headers", "json", "form", "body", "agent", "requester",
       "expect", "rule", "approvers", "quorum", "summary", "git", "connect", "lookups", "budgets"});
  Expectation expected{.at = value.get_position()};
  SampleCall& call = expected.call;
  read_test_request(test, call);
  call.agent = test["agent"].read_text().value_or("");
  call.requester = test["requester"].read_text().value_or("");

  expected.name = test["name"].read_text().value_or(format_description(call));
  const auto verdict =
      test.require_key("expect").read_choice<Verdict::Kind>({"allow", "deny", "gate"});
  expected.verdict = verdict.value_or(Verdict::Kind::gate);
  for (const auto* key : {"rule", "approvers", "quorum", "summary", "lookups"}) {
    if (expected.verdict != Verdict::Kind::gate)
      test[key].report_error("belongs only with expect: gate");
  }
  expected.rule = test["rule"].read_integer(0);
  expected.quorum = test["quorum"].read_integer(1);
  const auto approvers = test["approvers"].read_text_list();
  const std::set sorted(approvers.begin(), approvers.end());
  expected.approvers.assign(sorted.begin(), sorted.end());
  expected.summary = test["summary"].read_text();
  for (const auto& member : test["lookups"].read_members()) {
    const yaml::Fields fields = member.value.read_map({"path", "response"});
    expected.lookups.push_back(
        {member.key, fields["path"].read_text(),
         fields.has_key("response") ? yaml::to_json(*fields["response"].get_node()) : ""});
  }
  if (test.has_key("budgets")) expected.budgets.emplace();
  for (const auto& member : test["budgets"].read_members()) {
    const std::string text = member.value.read_text().value_or("invalid");
    const auto amount = parse_amount(text);
    if (!amount && text != "invalid") member.value.report_error("must be an amount, or invalid");
    (*expected.budgets)[member.key] = amount ? format_amount(*amount) : text;
  }
  return expected;
}

std::string format_budget_amounts(const std::map<std::string, std::string>& amounts) {
  std::vector<std::string> items;
  items.reserve(amounts.size());
  for (const auto& [name, amount] : amounts) items.push_back(fmt::format("{}: {}", name, amount));
  return fmt::format("{{{}}}", fmt::join(items, ", "));
}

// Returns the approver's summary given the responses of `expected`, or why a lookup is not as
// expected.
Expected<std::string> run_test_lookups(const Api& api, const Verdict& verdict,
                                       const Expectation& expected) {
  if (expected.lookups.empty()) return verdict.summary;
  LookupResponses responses;
  for (const LookupExpectation& lookup : expected.lookups) {
    const auto& lookups = verdict.rule->lookups;
    const auto found = std::ranges::find(lookups, lookup.name, &Lookup::name);
    if (found == lookups.end() || !verdict.lookups) {
      return std::unexpected(Error{fmt::format("rule {} has no lookup named {}",
                                               verdict.rule->index, quote_text(lookup.name))});
    }
    const LookupRequest& request =
        verdict.lookups->requests[static_cast<std::size_t>(found - lookups.begin())];
    if (!request.problem.empty()) {
      return std::unexpected(
          Error{fmt::format("expected the lookup {}, but {}", lookup.name, request.problem)});
    }
    if (lookup.path && *lookup.path != request.target) {
      return std::unexpected(Error{fmt::format("expected the lookup {} to read {}, got {}",
                                               lookup.name, *lookup.path, request.target)});
    }
    if (auto document = parse_json(lookup.response))
      responses.emplace(lookup.name, Fields{std::move(*document)});
  }
  return format_summary(verdict.lookups->summary, &responses, api.redact);
}

std::string find_failure(const Policy& policy, const Expectation& expected) {
  const Verdict verdict = evaluate_call(policy, expected.call);
  const bool is_tunnel = expected.call.request.method == "CONNECT";
  if (!is_tunnel && policy.find_api(expected.call.api) == nullptr) return verdict.reason;
  if (verdict.kind != expected.verdict) {
    return fmt::format("expected {}, got {}: {}", to_string(expected.verdict),
                       to_string(verdict.kind), describe_reason(verdict));
  }
  std::map<std::string, std::string> amounts;
  for (const auto& [budget, amount] : verdict.budgets) {
    amounts[budget->name] = amount ? format_amount(*amount) : "invalid";
  }
  if (expected.budgets && *expected.budgets != amounts) {
    return fmt::format("expected the budgets {}, got {}", format_budget_amounts(*expected.budgets),
                       format_budget_amounts(amounts));
  }
  if (verdict.rule == nullptr) return {};
  const ApproverSpec& deciders = verdict.rule->deciders;
  if (expected.rule && std::cmp_not_equal(*expected.rule, verdict.rule->index)) {
    return fmt::format("expected rule {}, but {}", *expected.rule, describe_reason(verdict));
  }
  if (!expected.approvers.empty() && expected.approvers != deciders.approvers) {
    return fmt::format("expected the approvers {}, got {}", fmt::join(expected.approvers, ", "),
                       fmt::join(deciders.approvers, ", "));
  }
  if (expected.quorum && *expected.quorum != deciders.quorum) {
    return fmt::format("expected a quorum of {}, got {}", *expected.quorum, deciders.quorum);
  }
  const auto summary = run_test_lookups(*policy.find_api(expected.call.api), verdict, expected);
  if (!summary) return summary.error().message;
  if (expected.summary && *expected.summary != *summary) {
    return fmt::format("expected the summary \"{}\", got \"{}\"", *expected.summary, *summary);
  }
  return {};
}

}  // namespace

Expected<TestFile> TestFile::read_test_file(const std::filesystem::path& file) {
  yaml::Diagnostics diagnostics(file.string());
  const auto document = yaml::parse_file(file, diagnostics);
  if (!document) return std::unexpected(diagnostics.to_error());
  const auto root =
      yaml::Value(&*document, "the test file", diagnostics).read_map({"policy", "tests"});
  TestFile read{
      file, file.parent_path() / root["policy"].read_nonblank_text().value_or("api-policy.yaml")};
  for (const yaml::Value& test : root.require_key("tests").read_nonempty_list()) {
    read.tests.push_back(read_expectation(test));
  }
  if (!diagnostics.empty()) return std::unexpected(diagnostics.to_error());
  return read;
}

std::vector<TestResult> run_tests(const Policy& policy, const TestFile& file) {
  std::vector<TestResult> results;
  results.reserve(file.tests.size());
  for (const Expectation& test : file.tests) {
    results.push_back({file.file.string(), test.at.line, test.name, find_failure(policy, test)});
  }
  return results;
}

std::string format_report(std::span<const TestResult> results, ReportFormat format) {
  const auto passed = std::ranges::count(results, "", &TestResult::failure);
  const auto failed = std::ssize(results) - passed;
  std::string out;
  if (format == ReportFormat::text) {
    for (const auto& [file, line, name, failure] : results) {
      if (failure.empty()) continue;
      out += escape_unprintable(fmt::format("{}:{}: {}: {}", file, line, name, failure)) + '\n';
    }
    return out + fmt::format("{} passed, {} failed\n", passed, failed);
  }
  JsonWriter json(out);
  json.begin_object()
      .write_field("passed", passed)
      .write_field("failed", failed)
      .write_key("tests")
      .begin_array();
  for (const auto& [file, line, name, failure] : results) {
    json.begin_object()
        .write_field("file", file)
        .write_field("line", line)
        .write_field("name", name);
    json.write_field_or_null("failure", failure).end_object();
  }
  json.end_array().end_object();
  return out + '\n';
}

}  // namespace holdpoint::policy
