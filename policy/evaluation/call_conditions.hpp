#pragma once

#include <cstddef>
#include <string>
#include <string_view>
#include <vector>

#include "policy/base/error.hpp"
#include "policy/match/evaluate.hpp"

// The conditions of a standing permission. `when` is a JSON array in the policy's condition syntax.
namespace holdpoint::policy {

inline constexpr std::size_t max_when_conditions = 64, max_when_bytes = std::size_t{16} << 10U;

[[nodiscard]] Expected<std::vector<Condition>> parse_when(std::string_view when);

// Fails if a condition tests a masked field, or a field that `call` lacks.
[[nodiscard]] Expected<void> validate_when(const Api& api, const Call& call, std::string_view when);

// Whether every condition definitely holds, as in an allow entry. With `is_proposed`, the caller
// must also check has_proposed_tests() with the propose_when() of `call`.
[[nodiscard]] bool satisfies_when(const Api& api, const Call& call, std::string_view when,
                                  bool is_proposed);

// Returns conditions that limit a later call to this gated one: a quantity may be smaller, and any
// other field of the body must be equal. Returns an empty string if conditions cannot express that.
std::string propose_when(const Api& api, const BodyView& body_view, const Verdict& verdict);

// Whether `when` has every test of `proposal`, a result of propose_when(), with any operands.
[[nodiscard]] bool has_proposed_tests(std::string_view when, std::string_view proposal);

}  // namespace holdpoint::policy
