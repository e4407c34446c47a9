#pragma once

#include <string_view>

#include "gateway/inbox/session.hpp"
#include "policy/base/message.hpp"

// The session cookie and header. Browsers share cookies between the ports of a host, so each
// cookie's name is derived from its proof, and no gateway overwrites another's.
namespace holdpoint::inbox {

inline constexpr std::string_view proof_header = "Holdpoint-Session";

// A missing secret is empty.
SessionSecrets read_session_secrets(HeaderViews headers);

// True if the request has any session cookie, with or without its proof.
bool has_session_cookie(HeaderViews headers);

// A `max_age` of zero removes the cookie.
Header build_set_cookie_header(const SessionSecrets& secrets, Duration max_age, bool secure);

}  // namespace holdpoint::inbox
