#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "policy/base/message.hpp"

namespace holdpoint::identity {

// The raw values of the three authentication headers. An absent one is empty.
struct CredentialHeaders {
  std::string_view authorization, api_key, requester;
  bool has_duplicate = false;  // one of them occurs twice, which is ambiguous

  static CredentialHeaders from_headers(HeaderViews headers);
};

// Returns the candidate credentials in an Authorization value: the token after `Bearer` or `token`,
// or the user and password of `Basic`.
std::vector<std::string> extract_credentials(std::string_view authorization);

}  // namespace holdpoint::identity
