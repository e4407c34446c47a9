#include "gateway/identity/credential_headers.hpp"

#include "policy/base/ascii.hpp"
#include "policy/base/encoding.hpp"

namespace holdpoint::identity {

CredentialHeaders CredentialHeaders::from_headers(HeaderViews headers) {
  CredentialHeaders credential_headers;
  for (const HeaderView& header : headers) {
    const auto take = [&](std::string_view name, std::string_view& slot) {
      if (!ascii::iequals(header.name, name)) return;
      credential_headers.has_duplicate |= !slot.empty();
      slot = header.value;
    };
    take("authorization", credential_headers.authorization);
    take("x-api-key", credential_headers.api_key);
    take("holdpoint-requester", credential_headers.requester);
  }
  return credential_headers;
}

std::vector<std::string> extract_credentials(std::string_view authorization) {
  const auto [scheme, rest] = ascii::split_once(authorization, ' ');
  const std::string_view token = ascii::trim(rest);
  if (ascii::iequals(scheme, "bearer") || ascii::iequals(scheme, "token"))
    return {std::string(token)};
  const auto pair = ascii::iequals(scheme, "basic") ? from_base64(token) : std::nullopt;
  if (!pair) return {};
  const auto [user, password] = ascii::split_once(*pair, ':');
  return {std::string(user), std::string(password)};
}

}  // namespace holdpoint::identity
