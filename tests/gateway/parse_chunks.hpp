#pragma once

#include <fmt/format.h>
#include <sys/socket.h>
#include <unistd.h>

#include <array>
#include <expected>
#include <string>
#include <vector>

#include "gateway/http1/message_reader.hpp"
#include "gateway/net/event_loop.hpp"
#include "policy/base/check.hpp"

namespace holdpoint::http {

inline Task<> record_transcript(int socket, std::string& transcript) {
  constexpr std::array names{"", "truncated", "timed out", "malformed", "ambiguous", "too large"};
  constexpr std::chrono::seconds timeout(10);
  TcpStream stream{Socket(socket)};
  MessageReader reader(stream, MessageReader::MessageKind::requests);
  std::expected<void, ReadError> step;
  while (step) {
    reader.start_message();
    step = co_await reader.read_head(timeout);
    if (!step) break;
    transcript += fmt::format("{} {} ", reader.get_head().method, reader.get_head().target);
    for (const auto& [name, value] : reader.get_head().headers) {
      transcript += fmt::format("{}={} ", name, value);
    }
    std::string body;
    while (step && !reader.is_complete()) {
      const auto chunk = reader.read_available();
      if (!chunk) {
        step = std::unexpected(chunk.error());
      } else if (body += * chunk; chunk->empty() && !reader.is_complete()) {
        step = co_await reader.wait_readable(timeout);
      }
    }
    if (step) transcript += "[" + body + "]\n";
  }
  transcript += names.at(static_cast<std::size_t>(step.error()));
}

inline Task<> send_chunks(int socket, const std::vector<std::string>& chunks) {
  for (const auto& chunk : chunks) {
    ::send(socket, chunk.data(), chunk.size(), MSG_NOSIGNAL | MSG_DONTWAIT);
    // Two iterations of the loop let the reader receive this chunk separately.
    co_await sleep_for(Duration::zero());
    co_await sleep_for(Duration::zero());
  }
  ::shutdown(socket, SHUT_WR);
}

// Returns a transcript of the requests parsed from a socket that receives `chunks` one at a time.
inline std::string parse_chunks(const std::vector<std::string>& chunks) {
  std::array<int, 2> sockets{};
  HOLDPOINT_CHECK(::socketpair(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK, 0, sockets.data()) == 0);
  std::string transcript;
  const auto run_both_sides = [&]() -> Task<> {
    spawn(send_chunks(sockets[0], chunks));
    co_await record_transcript(sockets[1], transcript);
  };
  run_task(run_both_sides());
  ::close(sockets[0]);
  return transcript;
}

}  // namespace holdpoint::http
