#pragma once

#include <filesystem>
#include <map>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "policy/base/error.hpp"
#include "policy/base/report.hpp"
#include "policy/evaluation/sample_call.hpp"

// Policy tests: sample calls with their expected verdicts.
namespace holdpoint::policy {

struct LookupExpectation {
  std::string name;
  std::optional<std::string> path;  // the expected target of the GET
  std::string response;             // JSON from which the summary is filled in, or empty
};

struct Expectation {
  yaml::Position at;
  std::string name;
  SampleCall call;
  Verdict::Kind verdict = Verdict::Kind::allow;
  std::optional<std::int64_t> rule, quorum;
  std::vector<std::string> approvers;  // sorted; empty if not checked
  std::optional<std::string> summary;
  std::vector<LookupExpectation> lookups;
  // The amount for each budget that covers the call, or "invalid"; nullopt if not checked.
  std::optional<std::map<std::string, std::string>> budgets;
};

struct TestFile {
  [[nodiscard]] static Expected<TestFile> read_test_file(const std::filesystem::path& file);

  std::filesystem::path file;
  std::filesystem::path policy;  // the `policy` key, or api-policy.yaml in the same directory
  std::vector<Expectation> tests;
};

struct TestResult {
  std::string file;
  int line = 0;
  std::string name;
  std::string failure;  // empty if it passed
};

std::vector<TestResult> run_tests(const Policy& policy, const TestFile& file);
std::string format_report(std::span<const TestResult> results, ReportFormat format);

}  // namespace holdpoint::policy
