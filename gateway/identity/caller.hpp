#pragma once

#include <algorithm>
#include <memory>
#include <string>
#include <string_view>
#include <vector>

#include "approval/principal.hpp"
#include "policy/base/http_error.hpp"
#include "policy/base/time.hpp"

namespace holdpoint::identity {

// An authenticated client.
struct Caller {
  approval::Principal principal;
  // The key or the JWT. A query or a buffered body that contains it must be refused.
  std::string credential;
  // The headers that carried it, which must not be forwarded.
  bool in_authorization = false, in_api_key = false;
  std::vector<std::string> apis;         // empty for all
  std::string key_sha256;                // a key's, in hex; empty for a JWT
  std::vector<std::string> audiences;    // a JWT's
  Time expires_at = Time::max();         // a JWT's, with the leeway
  mutable Time next_activity_report_at;  // only the thread that authenticated it uses this

  [[nodiscard]] bool can_use_api(std::string_view api) const {
    return apis.empty() || std::find(apis.begin(), apis.end(), api) != apis.end();
  }
  [[nodiscard]] bool has_audience(std::string_view name) const {
    return !name.empty() && std::find(audiences.begin(), audiences.end(), name) != audiences.end();
  }
};
using SharedCaller = std::shared_ptr<const Caller>;

}  // namespace holdpoint::identity
