#pragma once

#include <string>
#include <string_view>

// The gateway's own URL paths that several directories use.
namespace holdpoint::config {

// On the agents' port, where no API can have this name.
inline constexpr std::string_view agents_prefix = "/_holdpoint";

// `inbox_url` has no final slash.
inline std::string build_inbox_link(const std::string& inbox_url, const std::string& approval_id) {
  return inbox_url + "/#/approvals/" + approval_id;
}

}  // namespace holdpoint::config
