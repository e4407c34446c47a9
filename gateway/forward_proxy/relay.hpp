#pragma once

#include <cstdint>
#include <functional>

#include "gateway/http/server_stream.hpp"
#include "gateway/net/byte_stream.hpp"
#include "gateway/secret_masking/secret_masker.hpp"

namespace holdpoint::forward_proxy {

inline constexpr std::chrono::minutes relay_idle_timeout(10);

// Two connected streams. A relay ends when both directions have ended, when `is_authorized` returns
// false, after `relay_idle_timeout` without traffic, or after one idle second during a drain.
struct Relay {
  const http::ServerStream& request;
  ByteStream& client;
  ByteStream& server;
  std::function<Task<bool>()> is_authorized;  // called once per second
  std::uint64_t sent_bytes = 0, received_bytes = 0;

  // Runs the tasks that copy each direction, and enforces the limits above.
  Task<> run_directions(Task<> upload, Task<> download);
  void close_streams() const;
};

// Copies bytes unchanged.
Task<> relay_bytes(Relay& relay);

// Relays WebSocket messages after a completed handshake without extensions. `sent_masker` applies
// to the client's messages, and `received_masker` to the server's; null masks nothing.
Task<> relay_websocket(Relay& relay, const secret_masking::SecretMasker* sent_masker,
                       const secret_masking::SecretMasker* received_masker);

}  // namespace holdpoint::forward_proxy
