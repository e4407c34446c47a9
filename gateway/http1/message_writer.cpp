#include "gateway/http1/message_writer.hpp"

#include <array>
#include <boost/beast/http/status.hpp>
#include <charconv>

namespace holdpoint::http {
namespace {

// Up to this size, copying a chunk is cheaper than a separate system call.
constexpr std::size_t max_buffered_chunk = std::size_t{8} << 10U;
constexpr std::size_t max_buffered_bytes = std::size_t{64} << 10U;
constexpr std::string_view line_end = "\r\n";

class Digits {
 public:
  explicit Digits(std::uint64_t number, int base = 10)
      : end_(std::to_chars(text_.begin(), text_.end(), number, base).ptr) {}
  explicit operator std::string_view() const { return {text_.data(), end_}; }

 private:
  std::array<char, 20> text_{};
  char* end_;
};

}  // namespace

void MessageWriter::write_request_line(std::string_view method, std::string_view target) {
  stream_.get_output().append(method, " ", target, " HTTP/1.1\r\n");
}

void MessageWriter::write_status_line(int status, std::string_view reason) {
  namespace beast_http = boost::beast::http;
  const auto code = static_cast<unsigned>(status);
  if (reason.empty() && beast_http::int_to_status(code) != beast_http::status::unknown) {
    reason = beast_http::obsolete_reason(beast_http::int_to_status(code));
  }
  stream_.get_output().append("HTTP/1.1 ", Digits(code), " ", reason, line_end);
}

void MessageWriter::write_header(std::string_view name, std::string_view value) {
  stream_.get_output().append(name, ": ", value, line_end);
}

void MessageWriter::end_with_length(std::uint64_t length) {
  stream_.get_output().append("Content-Length: ", Digits(length), "\r\n\r\n");
  is_chunked_ = false;
}

void MessageWriter::end_chunked() {
  stream_.get_output().append("Transfer-Encoding: chunked\r\n\r\n");
  is_chunked_ = true;
}

void MessageWriter::end_unframed() {
  stream_.get_output().append(line_end);
  is_chunked_ = false;
}

Task<IoStatus> MessageWriter::write_body(std::string_view chunk, Duration timeout) {
  if (chunk.empty()) co_return IoStatus::ok;  // an empty chunk would end the message
  ByteQueue& output = stream_.get_output();
  if (is_chunked_) output.append(Digits(chunk.size(), 16), line_end);
  IoStatus status = IoStatus::ok;
  if (chunk.size() > max_buffered_chunk || output.size() > max_buffered_bytes) {
    status = co_await stream_.write_bytes(chunk, timeout);
  } else {
    output.append(chunk);
  }
  if (is_chunked_) output.append(line_end);
  co_return status;
}

Task<IoStatus> MessageWriter::finish_body(std::string_view chunk, Duration timeout) {
  if (is_chunked_) return finish_chunked(chunk, timeout);
  if (chunk.size() <= max_buffered_chunk) stream_.get_output().append(std::exchange(chunk, {}));
  return stream_.write_bytes(chunk, timeout);
}

Task<IoStatus> MessageWriter::finish_chunked(std::string_view chunk, Duration timeout) {
  const IoStatus status = co_await write_body(chunk, timeout);
  if (status != IoStatus::ok) co_return status;
  stream_.get_output().append("0\r\n\r\n");
  co_return co_await flush(timeout);
}

}  // namespace holdpoint::http
