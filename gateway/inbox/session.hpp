#pragma once

#include <optional>
#include <string>
#include <string_view>

#include "approval/principal.hpp"
#include "gateway/inbox/settings.hpp"
#include "gateway/net/task.hpp"
#include "ledger/ledger.hpp"

// Inbox sessions, stored in the ledger and so shared by replicas. Every error here means that the
// ledger is unavailable.
namespace holdpoint::inbox {

// A request needs both. Browsers send the cookie to every port of a host and with cross-site
// requests; only the inbox's origin can read the proof, which its script sends in a header. The
// ledger stores only a hash of the two.
struct SessionSecrets {
  std::string cookie, proof;
};

// `key_sha256` is the hash of the key used to sign in, or empty for OIDC.
Task<Expected<SessionSecrets>> open_session(ledger::Ledger& ledger, const Settings& settings,
                                            const approval::Principal& person,
                                            std::string_view key_sha256);

// Returns nullopt if the session has expired or been closed, or its key or roles were removed.
Task<Expected<std::optional<approval::Principal>>> find_session(ledger::Ledger& ledger,
                                                                const Settings& settings,
                                                                const SessionSecrets& secrets);

Task<Expected<void>> close_session(ledger::Ledger& ledger, const SessionSecrets& secrets);

}  // namespace holdpoint::inbox
