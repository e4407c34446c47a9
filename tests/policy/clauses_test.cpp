#include "policy/analysis/clauses.hpp"

#include <gtest/gtest.h>

#include "policy/analysis/relations.hpp"
#include "tests/policy/policy_support.hpp"
#include "tests/policy/random_policy.hpp"

namespace holdpoint::policy {
namespace {

TEST(Clauses, IndexedOverlapsMatchLinearScan) {
  std::size_t overlaps = 0;
  for (unsigned seed = 0; seed < 150; ++seed) {
    testing::RandomPolicies random(seed);
    const auto policy = parse_policy(random.to_yaml(random.generate_draft(5)));
    if (!policy) continue;
    const Clauses gates(*(*policy)->find_api("shop"), Clauses::Kind::gates);
    const bool encoded_slashes = seed % 2 == 0;
    for (const Clause& one : gates.get_all()) {
      std::vector<const Clause*> expected, found;
      for (const Clause& other : gates.get_all()) {
        if (may_overlap(*other.entry, *one.entry, encoded_slashes)) expected.push_back(&other);
      }
      gates.find_overlapping(*one.entry, encoded_slashes, [&](const Clause& other) {
        found.push_back(&other);
        return false;
      });
      ASSERT_EQ(found, expected) << "seed " << seed;
      overlaps += found.size();
    }
  }
  EXPECT_GT(overlaps, 500U);
}

}  // namespace
}  // namespace holdpoint::policy
