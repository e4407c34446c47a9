#pragma once

#include <cstdint>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "policy/base/report.hpp"
#include "policy/evaluation/sample_call.hpp"
#include "policy/model/policy.hpp"

namespace holdpoint::policy {

struct Change {
  enum class Effect : std::uint8_t { loosening, tightening, neutral };
  struct Example {
    SampleCall call;
    std::string before, after;  // the call's verdicts
  };

  Effect effect = Effect::neutral;
  std::string api;
  std::string text;
  std::optional<Example> example;
};

// Returns the semantic differences, loosenings first. A change that cannot be proven safe is a
// loosening.
std::vector<Change> compare_policies(const Policy& before, const Policy& after);

// Whether `verdict` is more permissive than `baseline`.
bool is_looser(const Verdict& verdict, const Verdict& baseline);

bool has_loosening(std::span<const Change> changes);
std::string format_report(std::span<const Change> changes, ReportFormat format);

}  // namespace holdpoint::policy
