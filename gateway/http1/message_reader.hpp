#pragma once

#include <cstdint>
#include <expected>
#include <memory>
#include <optional>
#include <vector>

#include "gateway/http/body_reader.hpp"
#include "gateway/http/message_head.hpp"
#include "gateway/net/tcp_stream.hpp"

namespace holdpoint::http {

// A parsed request or response head. Its views are valid until the next start_message().
struct MessageHead {
  std::string_view method, target;
  int status = 0;
  std::string_view reason;
  std::vector<HeaderView> headers;  // without Content-Length, Transfer-Encoding and trailers
  std::string_view text;            // all of the above, concatenated
  std::optional<std::uint64_t> content_length;
  bool is_chunked = false;
  bool is_http11 = true;
  bool keep_alive = true;
  bool has_upgrade = false;
};

// Reads the HTTP/1 messages of one stream. It rejects framing that two parsers could interpret
// differently.
class MessageReader {
 public:
  enum class MessageKind : std::uint8_t { requests, responses };
  MessageReader(TcpStream& stream, MessageKind kind);
  ~MessageReader();

  // Resets the parser. With `is_head_response` the message has no body, regardless of its headers.
  void start_message(bool is_head_response = false);
  // `timeout` covers the whole head. After ReadError::timed_out it may be called again.
  Task<std::expected<void, ReadError>> read_head(Duration timeout);
  [[nodiscard]] const MessageHead& get_head() const;

  // See BodyReader.
  [[nodiscard]] std::expected<std::string_view, ReadError> read_available();
  Task<std::expected<void, ReadError>> wait_readable(Duration timeout);
  [[nodiscard]] bool is_complete() const;

 private:
  class Parser;
  template <bool IsRequest>
  class BeastParser;

  TcpStream& stream_;
  std::unique_ptr<Parser> parser_;
};

}  // namespace holdpoint::http
