#include "gateway/inbox/cookie.hpp"

#include <fmt/core.h>

#include <string>

#include "policy/base/crypto.hpp"
#include "policy/base/encoding.hpp"

namespace holdpoint::inbox {
namespace {

constexpr std::string_view cookie_prefix = "holdpoint_session_";

std::string build_cookie_name(std::string_view proof) {
  return std::string(cookie_prefix) + to_hex(compute_sha256(proof).substr(0, 6));
}

// Returns the value of a cookie whose name begins with `name`.
std::string_view find_cookie(HeaderViews headers, std::string_view name) {
  std::string_view value;
  ascii::for_each_item(find_header(headers, "Cookie").value_or(""), ';',
                       [&](std::string_view pair) {
                         if (pair.starts_with(name)) value = ascii::split_once(pair, '=').second;
                       });
  return value;
}

}  // namespace

SessionSecrets read_session_secrets(HeaderViews headers) {
  const std::string proof(find_header(headers, proof_header).value_or(""));
  return {.cookie = std::string(find_cookie(headers, build_cookie_name(proof) + '=')),
          .proof = proof};
}

bool has_session_cookie(HeaderViews headers) {
  return !find_cookie(headers, cookie_prefix).empty();
}

Header build_set_cookie_header(const SessionSecrets& secrets, Duration max_age, bool secure) {
  return {"Set-Cookie", fmt::format("{}={}; Path=/; Max-Age={}; HttpOnly; SameSite=Strict{}",
                                    build_cookie_name(secrets.proof), secrets.cookie,
                                    max_age / std::chrono::seconds(1), secure ? "; Secure" : "")};
}

}  // namespace holdpoint::inbox
