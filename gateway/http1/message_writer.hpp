#pragma once

#include <cstdint>
#include <string_view>

#include "gateway/net/tcp_stream.hpp"

namespace holdpoint::http {

// Writes HTTP/1.1 messages to one stream, and generates their framing. The head is buffered until
// a body method or flush() is called. Names and values must satisfy is_valid_header_text().
class MessageWriter {
 public:
  explicit MessageWriter(TcpStream& stream) : stream_(stream) {}

  void write_request_line(std::string_view method, std::string_view target);
  void write_status_line(int status, std::string_view reason);
  void write_header(std::string_view name, std::string_view value);

  // Exactly one of these ends the head.
  void end_with_length(std::uint64_t length);
  void end_chunked();
  void end_unframed();

  // Buffers small chunks, so call flush() before waiting for more. `timeout` applies to each wait.
  Task<IoStatus> write_body(std::string_view chunk, Duration timeout);
  Task<IoStatus> flush(Duration timeout) { return stream_.write_bytes({}, timeout); }
  // Sends the last chunk and the end of the message.
  Task<IoStatus> finish_body(std::string_view chunk, Duration timeout);

 private:
  Task<IoStatus> finish_chunked(std::string_view chunk, Duration timeout);

  TcpStream& stream_;
  bool is_chunked_ = false;
};

}  // namespace holdpoint::http
