#pragma once

#include <functional>
#include <optional>
#include <span>

#include "policy/evaluation/sample_call.hpp"
#include "policy/model/policy.hpp"

namespace holdpoint::policy {

// Generates calls that target all of `entries`, with values on both sides of each condition, and
// returns the first that satisfies `predicate`. Tries at most 256 calls.
std::optional<SampleCall> find_example(const Api& api, Method method,
                                       std::span<const Entry* const> entries,
                                       const std::function<bool(const SampleCall&)>& predicate);

}  // namespace holdpoint::policy
