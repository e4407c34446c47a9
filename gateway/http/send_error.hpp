#pragma once

#include <string>

namespace holdpoint::http {

// Why a request got no complete response. `message` contains no secret.
struct SendError {
  bool possibly_sent = false;  // some byte of the request may have reached the server
  bool timed_out = false;
  std::string message;
  bool is_address_forbidden = false;  // by Origin::requires_public_address
};

}  // namespace holdpoint::http
