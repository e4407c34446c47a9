#include <gtest/gtest.h>

#include <fstream>

#include "policy/body/json.hpp"
#include "policy/match/header_filter.hpp"
#include "tests/policy/policy_support.hpp"

namespace holdpoint::policy {
namespace {

void check_call_case(const Policy& policy, Value row) {
  const auto get_text = [&](std::string_view key) { return std::string(row[key].get_text()); };
  SampleCall call{get_text("api"), {get_text("method"), get_text("target"), {}, get_text("body")}};
  for (const auto& [name, value] : row["headers"].get_members()) {
    call.request.headers.push_back({std::string(name), std::string(value.get_text())});
  }
  EXPECT_EQ(testing::get_outcome(policy, call),
            get_text("expect") + (row["rule"] ? " " : "") + get_text("rule"))
      << evaluate_call(policy, call).reason;
  if (!row["dropped_headers"]) return;

  const auto headers = view_headers(call.request.headers);
  const HeaderFilter filter(*policy.find_api(call.api), headers);
  std::vector<std::string_view> dropped, expected;
  for (const HeaderView& header : headers) {
    if (!filter.is_forwarded(header.name)) dropped.push_back(header.name);
  }
  for (const Value name : row["dropped_headers"].get_items()) expected.push_back(name.get_text());
  EXPECT_EQ(dropped, expected);
}

TEST(PolicyCases, AllConformanceCasesPass) {
  std::ifstream cases("tests/policy/policy-cases.jsonl");
  int count = 0;
  for (std::string line; std::getline(cases, line); ++count) {
    const auto document = parse_json(line);
    ASSERT_TRUE(document);
    const Value row = document->get_root();
    SCOPED_TRACE(fmt::format("{}: {}", row["name"].get_text(), row["why"].get_text()));
    const auto loaded = parse_policy(row["policy"].get_text());
    EXPECT_EQ(loaded.has_value(), row["expect"].get_text() != "invalid")
        << (loaded ? "" : loaded.error().message);
    if (loaded && row["kind"].get_text() == "call") check_call_case(**loaded, row);
  }
  EXPECT_EQ(count, 313);
}

}  // namespace
}  // namespace holdpoint::policy
