#pragma once

#include <map>
#include <string>

#include "gateway/sandbox/profile.hpp"

namespace holdpoint::sandbox {

using Variables = std::map<std::string, std::string>;

struct ProxySettings {
  std::string url;
  std::string ca_file;         // the gateway's CA certificate
  std::string ca_bundle_file;  // the same, followed by the system's roots
};

// Returns this process's environment without secrets, and with placeholders for credentials.
Variables build_variables(const Profile& profile);

// Points HTTP clients at the relay, and makes them trust the gateway's CA.
void set_proxy_variables(Variables& variables, const Profile& profile, const ProxySettings& proxy);

}  // namespace holdpoint::sandbox
