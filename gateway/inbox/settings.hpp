#pragma once

#include <string>
#include <vector>

#include "gateway/config/config.hpp"
#include "gateway/identity/identity.hpp"
#include "gateway/net/tls_context.hpp"

namespace holdpoint::inbox {

// The sign-in settings. A reload replaces the whole object.
struct Settings {
  config::Inbox config;
  std::string client_secret;  // empty for a public client
  std::vector<std::string> auditor_roles;
  identity::Identity::Shared identity;
  TlsContext::Shared trust;
  std::string url;  // of the approvers' port, with no final slash
};

}  // namespace holdpoint::inbox
