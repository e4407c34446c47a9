#pragma once

#include <string_view>

#include "policy/base/message.hpp"

namespace holdpoint::policy {

class BodyView;
struct Budget;

// A non-owning view of a call, as the caller sent it.
struct Call {
  std::string_view method;
  std::string_view path;   // under the API's base URL, so without the API's name
  std::string_view query;  // without its `?`
  HeaderViews headers;
  std::string_view agent, requester;  // as verified; either may be empty
  // Null if there is no body, or if it is streamed.
  const BodyView* body = nullptr;
  // A budget with approvers that the call exceeds. It gates the call, unless a rule does.
  const Budget* exceeded_budget = nullptr;
};

// The parts of a call that conditions have tested.
struct TestedParts {
  bool body = false, query = false, headers = false;
};

}  // namespace holdpoint::policy
