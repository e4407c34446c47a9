#include "gateway/net/tcp_stream.hpp"

#include <sys/socket.h>

#include <array>

#include "gateway/net/deadline.hpp"
#include "policy/base/check.hpp"

namespace holdpoint {
namespace {

// Output is encrypted in slices, so that a large body is not held in memory twice.
constexpr std::size_t tls_slice_bytes = std::size_t{128} << 10U;
// Enough to read past a TLS close_notify to the end of the stream.
constexpr std::size_t max_read_ahead_bytes = std::size_t{2} << 10U;
constexpr std::size_t max_batched_input_bytes = std::size_t{4} << 10U;

}  // namespace

Task<std::expected<std::unique_ptr<TcpStream>, std::error_code>> TcpStream::connect(
    SocketAddress address, Duration timeout) {
  auto socket = Socket::connect(address);
  if (!socket) co_return std::unexpected(socket.error());
  auto stream = std::make_unique<TcpStream>(std::move(*socket));
  co_await stream->wait_writable(timeout);
  const std::error_code error = stream->writing_.is_pending
                                    ? std::make_error_code(std::errc::timed_out)
                                    : stream->socket_.get_error();
  if (error) co_return std::unexpected(error);
  co_return stream;
}

Task<Expected<void>> TcpStream::start_tls(std::unique_ptr<TlsSession> session, Duration timeout) {
  const Deadline deadline(timeout);
  HOLDPOINT_CHECK(!outer_tls_);
  outer_tls_ = std::exchange(tls_, std::move(session));
  if (!input_.empty()) tls_->incoming.append(input_.get_view());
  input_ = {};
  read_buffer_ = {};
  for (;;) {
    decrypt_outer_layer();
    const auto step = tls_->run_handshake();
    IoStatus status = co_await write_bytes({}, timeout);
    if (step == TlsSession::Step::failed) co_return std::unexpected(Error{tls_->get_error()});
    if (step == TlsSession::Step::done && status == IoStatus::ok) co_return {};
    if (step == TlsSession::Step::closed) status = IoStatus::closed;
    if (status == IoStatus::ok) status = co_await receive_bytes(deadline.get_remaining());
    if (status == IoStatus::ok) continue;
    co_return std::unexpected(Error{status == IoStatus::timed_out
                                        ? "the handshake timed out"
                                        : "the connection ended in the handshake"});
  }
}

ByteQueue& TcpStream::get_wire_input() {
  if (!tls_) return input_;
  return outer_tls_ ? outer_tls_->incoming : tls_->incoming;
}

void TcpStream::start_read() {
  if (reading_.is_pending || is_peer_closed()) return;
  read_buffer_ = get_wire_input().prepare();
  reading_.is_pending = true;
  watcher_.watch_reads(true);
}

// Returns false if neither data nor the end of the stream is available.
bool TcpStream::try_receive() {
  try {
    if (read_buffer_.empty()) read_buffer_ = get_wire_input().prepare();
  } catch (const std::bad_alloc&) {
    read_status_ = IoStatus::failed;  // no task is running that could receive the exception
    return true;
  }
  const auto count = ::recv(socket_.get_descriptor(), read_buffer_.data(), read_buffer_.size(), 0);
  if (count < 0 && errno == EAGAIN) return false;
  if (count > 0) {
    get_wire_input().commit(static_cast<std::size_t>(count));
    has_new_input_ = true;
  } else if (!is_peer_closed()) {
    // Under TLS only close_notify is a clean end; otherwise truncation would go undetected.
    read_status_ = count == 0 && !tls_ ? IoStatus::closed : IoStatus::failed;
  }
  return true;
}

// The watch stays enabled between reads, since most input arrives only when it is awaited.
void TcpStream::handle_readable() {
  if (!reading_.is_pending) return watcher_.watch_reads(false);
  if (!try_receive()) return;
  reading_.is_pending = false;
  if (reading_.ready.has_waiter()) return reading_.ready.notify();
  if (!on_close_) return;
  if (is_peer_closed()) return on_close_();
  if (get_wire_input().size() < max_read_ahead_bytes) start_read();
}

// Waits for bytes from the socket, which may be only a part of a TLS record.
Task<IoStatus> TcpStream::receive_bytes(Duration timeout) {
  if (!has_new_input_ && !is_peer_closed()) {
    start_read();
    reading_.timer.expire_after(timeout);
    co_await reading_.ready.wait();
    if (get_wire_input().size() <= max_batched_input_bytes) co_await watcher_.yield_to_batch();
  }
  if (std::exchange(has_new_input_, false)) co_return IoStatus::ok;
  co_return is_peer_closed() ? read_status_ : IoStatus::timed_out;
}

void TcpStream::decrypt_outer_layer() {
  if (!outer_tls_) return;
  const auto step = outer_tls_->decrypt_incoming(tls_->incoming);
  if (step == TlsSession::Step::closed || step == TlsSession::Step::failed) {
    read_status_ = IoStatus::failed;
  }
}

// Decrypts into `input_`. Returns nullopt if more bytes must be received first.
std::optional<IoStatus> TcpStream::decrypt_input() {
  if (reading_.is_pending && !has_new_input_) return std::nullopt;
  decrypt_outer_layer();
  switch (tls_->decrypt_incoming(input_)) {
    case TlsSession::Step::done:
      return IoStatus::ok;
    case TlsSession::Step::needs_input:
      return std::nullopt;
    case TlsSession::Step::closed:
      return read_status_ = IoStatus::closed;
    default:
      return read_status_ = IoStatus::failed;
  }
}

Task<IoStatus> TcpStream::read_plaintext(Duration timeout) {
  std::optional<Deadline> deadline;  // a partial record does not restart the timeout
  for (bool has_waited = false;; has_waited = true) {
    if (const auto status = decrypt_input()) {
      has_new_input_ = false;
      co_return *status;
    }
    if (has_waited) {
      if (!deadline) deadline.emplace(timeout);
      if (deadline->has_passed()) co_return IoStatus::timed_out;
      timeout = deadline->get_remaining();
    }
    const IoStatus status = co_await receive_bytes(timeout);
    if (status != IoStatus::ok) co_return status;
  }
}

// Sends as much as the kernel accepts, and removes it from the two views. False on an error.
bool TcpStream::try_send(std::string_view& first, std::string_view& second) const {
  std::array buffers{iovec{const_cast<char*>(first.data()), first.size()},
                     iovec{const_cast<char*>(second.data()), second.size()}};
  const msghdr message{.msg_iov = buffers.data(), .msg_iovlen = buffers.size()};
  const int descriptor = socket_.get_descriptor();
  const auto result = second.empty() ? ::send(descriptor, first.data(), first.size(), MSG_NOSIGNAL)
                                     : ::sendmsg(descriptor, &message, MSG_NOSIGNAL);
  if (result < 0) return errno == EAGAIN;
  const auto count = static_cast<std::size_t>(result);
  const std::size_t first_count = std::min(count, first.size());
  first.remove_prefix(first_count);
  second.remove_prefix(count - first_count);
  return true;
}

AsyncEvent::Awaiter TcpStream::wait_writable(Duration timeout) {
  writing_.is_pending = true;
  watcher_.watch_writes(true);
  writing_.timer.expire_after(timeout);
  return writing_.ready.wait();
}

void TcpStream::handle_writable() {
  watcher_.watch_writes(false);
  writing_.is_pending = false;
  writing_.ready.notify();
}

// Encrypts `output_` and the first slice of `bytes`. Returns the ciphertext, or null on an error.
ByteQueue* TcpStream::encrypt_output(std::string_view& bytes) {
  const auto slice = bytes.substr(0, tls_slice_bytes);
  if (!tls_->encrypt_outgoing(output_.get_view()) || !tls_->encrypt_outgoing(slice)) return nullptr;
  output_.clear();
  bytes.remove_prefix(slice.size());
  if (!outer_tls_) return &tls_->outgoing;
  if (!outer_tls_->encrypt_outgoing(tls_->outgoing.get_view())) return nullptr;
  tls_->outgoing.clear();
  return &outer_tls_->outgoing;
}

Task<IoStatus> TcpStream::write_bytes(std::string_view bytes, Duration timeout) {
  // A large chunk is sent at once, while its bytes are in the cache.
  const bool is_batched = bytes.empty();
  if (is_batched) co_await watcher_.yield_to_batch();
  do {
    ByteQueue* const queue = tls_ ? encrypt_output(bytes) : &output_;
    if (queue == nullptr) co_return IoStatus::failed;
    std::string_view unbuffered = tls_ ? std::string_view() : std::exchange(bytes, {});
    // The view is renewed in each iteration, since a TLS read can append to `queue` during a wait.
    while (!queue->empty() || !unbuffered.empty()) {
      std::string_view unsent = queue->get_view();
      if (!try_send(unsent, unbuffered)) co_return IoStatus::failed;
      queue->consume(queue->size() - unsent.size());
      if (queue->empty() && unbuffered.empty()) break;
      co_await wait_writable(timeout);
      if (writing_.is_pending) co_return IoStatus::timed_out;
    }
  } while (!bytes.empty());
  if (is_batched) co_await watcher_.yield_to_batch();
  co_return IoStatus::ok;
}

void TcpStream::watch_idle(bool is_long_wait) {
  output_.shrink();
  if (tls_) tls_->outgoing.shrink();
  if (outer_tls_) outer_tls_->outgoing.shrink();
  ByteQueue& wire_input = get_wire_input();
  if (reading_.is_pending || !input_.empty() || !wire_input.empty()) return;
  if (outer_tls_ && !tls_->incoming.empty()) return;
  for (ByteQueue* queue : {&input_, &wire_input, outer_tls_ ? &tls_->incoming : &input_}) {
    if (is_long_wait) *queue = {};
    queue->shrink();
  }
  read_buffer_ = {};
  if (is_peer_closed()) return;
  reading_.is_pending = true;
  watcher_.watch_reads(true);
}

bool TcpStream::is_reusable() {
  if (!reading_.is_pending && !is_peer_closed()) {
    read_buffer_ = get_wire_input().prepare();
    try_receive();
  }
  // TLS session tickets arrive unrequested and produce no plaintext.
  if (tls_ && has_new_input_ && !decrypt_input()) has_new_input_ = false;
  return !is_peer_closed() && input_.empty();
}

void TcpStream::enable_reset_on_close() {
  socket_.set_reset_on_close(true);
  resets_on_close_ = true;
}

void TcpStream::shutdown_write() {
  if (tls_) {
    tls_->send_close_notify();
    std::string_view empty;
    if (ByteQueue* const ciphertext = encrypt_output(empty)) {
      if (outer_tls_) outer_tls_->send_close_notify();
      std::string_view alerts = ciphertext->get_view();
      try_send(alerts, empty);
      ciphertext->clear();
    }
  }
  if (resets_on_close_) socket_.set_reset_on_close(false);
  ::shutdown(socket_.get_descriptor(), SHUT_WR);
}

void TcpStream::close() {
  watcher_.stop();
  socket_.close();
  read_status_ = IoStatus::failed;
  for (Direction* direction : {&reading_, &writing_}) {
    direction->is_pending = false;
    if (direction->ready.has_waiter()) direction->timer.expire_after(Duration::zero());
  }
}

}  // namespace holdpoint
