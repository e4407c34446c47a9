#pragma once

#include <cstdint>
#include <string_view>

#include "gateway/net/task.hpp"
#include "policy/base/time.hpp"

namespace holdpoint {

enum class IoStatus : std::uint8_t {
  ok,
  closed,  // the peer shut down its side cleanly
  timed_out,
  failed,
};

// A full-duplex byte stream with buffered input. One task may read while another writes.
class ByteStream {
 public:
  virtual ~ByteStream() = default;

  // The received bytes that are not yet consumed. Valid until the next read.
  [[nodiscard]] virtual std::string_view get_input() const = 0;
  virtual void consume(std::size_t count) = 0;
  // Waits until get_input() has grown.
  virtual Task<IoStatus> read_more(Duration timeout) = 0;

  // Sends any buffered output, then `bytes`. `timeout` applies to each wait.
  virtual Task<IoStatus> write_bytes(std::string_view bytes, Duration timeout) = 0;
  // Signals the end of the output. Reading can continue.
  virtual void shutdown_write() = 0;
  // Fails the current and all later waits. It does not resume a task before returning.
  virtual void close() = 0;
};

}  // namespace holdpoint
