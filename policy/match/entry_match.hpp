#pragma once

#include <string>
#include <string_view>

#include "policy/model/policy.hpp"

// The checks that follow the index look-up: an entry's methods and protocol selectors.
namespace holdpoint::policy {

// The unit that entries match. A GraphQL call has one operation for each root field, a git push
// has one for each ref, and any other call has exactly one.
struct Operation {
  Method method = Method::get;
  std::string_view path;  // under protocol: git, the repository's path
  const ProtocolAttributes& attributes;
  const GraphqlField* field = nullptr;
  const GitRefUpdate* ref_update = nullptr;

  [[nodiscard]] bool is_preliminary() const {
    return attributes.git && attributes.git->is_preliminary;
  }
};

// Both take an entry that the index returned for `operation`, and ignore its conditions.
bool matches_allow_entry(const Entry& entry, const Operation& operation);
bool matches_restriction(const Entry& entry, const Operation& operation);

// Whether a denial or a gate covers `method`, which may be a glob, through its `rpc_method`.
bool covers_rpc_method(const Entry& entry, std::string_view method);

}  // namespace holdpoint::policy
