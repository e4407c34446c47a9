#pragma once

#include <expected>
#include <memory>

#include "gateway/http/body_reader.hpp"
#include "gateway/http/message_head.hpp"
#include "gateway/http/outbound_request.hpp"
#include "gateway/http/send_error.hpp"
#include "gateway/http/url.hpp"
#include "gateway/net/byte_stream.hpp"

namespace holdpoint::http {

struct ClientTimeouts {
  Duration connect, read;
};

// One outgoing request and its response; the BodyReader methods read the response's body. The
// request is written while the response is awaited, since a server may respond before reading it
// all. The destructor returns the connection to its pool if both messages are complete.
class ClientStream : public BodyReader {
 public:
  // Reuses coroutine frame storage, so that opening a stream does not call malloc().
  static void* operator new(std::size_t size) { return task_detail::allocate_frame(size); }
  static void operator delete(void* block, std::size_t size) {
    task_detail::free_frame(block, size);
  }

  // Acquires a connection that is new or had a response within `max_idle`. Writes no request.
  virtual Task<std::expected<void, SendError>> connect(Duration max_idle) = 0;
  [[nodiscard]] virtual bool is_connected() = 0;

  // Connects if necessary, starts writing `request`, and reads the final response's head. With
  // `may_retry`, a reused connection that closes without a response is replaced once.
  virtual Task<std::expected<void, SendError>> send_request(const OutboundRequest& request,
                                                            bool may_retry) = 0;
  // After a failed send_request() only `status` is valid; it is 0 if no status line was received.
  [[nodiscard]] const ResponseHead& get_head() const { return head_; }
  [[nodiscard]] virtual bool is_request_written() const = 0;
  [[nodiscard]] virtual SendError to_send_error(ReadError error) const = 0;

  // Returns the connection's raw bytes, after connect() to a tunnel's origin or after a 101
  // response. The result is owned by this stream.
  virtual ByteStream& take_tunnel() = 0;
  // Aborts the request, and fails the current and all later waits.
  virtual void reset_stream() = 0;

 protected:
  ResponseHead head_;
};

// Opens a stream on the current loop's connection pool for `origin`, which must outlive it.
// Defined by the HTTP/1.1 codec.
std::unique_ptr<ClientStream> open_client_stream(const Origin& origin, ClientTimeouts timeouts);

// Whether a request with `method` may be sent again after a part of it was written.
inline bool is_retryable_method(std::string_view method) {
  return method == "GET" || method == "HEAD";
}

}  // namespace holdpoint::http
