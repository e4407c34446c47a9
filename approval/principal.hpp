#pragma once

#include <cstdint>
#include <string>
#include <vector>

namespace holdpoint::approval {

// The identity that a verified credential proves. Agents make calls, and people decide them.
struct Principal {
  enum class Kind : std::uint8_t { agent, person, frontend };

  Kind kind = Kind::agent;
  std::string tenant;
  // The person's unique id. For an agent or a frontend it is the requester, and may be empty.
  std::string person;
  // The agent's or the frontend's name; empty for a person.
  std::string actor;
  // The agents that delegated to `actor`, nearest first. Recorded, but never grants access.
  std::vector<std::string> chain;
  // Only a person holds roles.
  std::vector<std::string> roles;
  // Has one of `auditor_roles`, which lets it view, but not decide, every approval of the tenant.
  bool auditor = false;
  // The authentication method: key, jwt, oidc, slack or a2a.
  std::string via;

  bool operator==(const Principal&) const = default;
};

}  // namespace holdpoint::approval
