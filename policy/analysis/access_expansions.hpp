#pragma once

#include <cstdint>
#include <vector>

#include "policy/analysis/clauses.hpp"

namespace holdpoint::policy {

// A way in which one version of an API may permit more than another.
struct AccessExpansion {
  enum class Kind : std::uint8_t {
    allowed,   // `clause` is an allow entry of the looser version
    undenied,  // from here on, `clause` belongs to the stricter version
    ungated,
    weaker,     // `other`, in the looser version, gates its calls with weaker requirements
    unrefused,  // its calls were denied as ambiguous because of `other`
  };

  Kind kind;
  const Clause* clause;
  Methods methods;
  const Clause* other = nullptr;
};

// Returns an empty list only if the entries and rules of `loose` give no operation a more
// permissive verdict than those of `strict`. The analysis is conservative, so it may list false
// positives.
std::vector<AccessExpansion> find_access_expansions(const ApiClauses& strict,
                                                    const ApiClauses& loose);

}  // namespace holdpoint::policy
