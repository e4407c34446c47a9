#pragma once

#include <deque>
#include <optional>
#include <string>
#include <vector>

#include "gateway/http/client_stream.hpp"
#include "gateway/http/server_stream.hpp"

// ServerStream and ClientStream without sockets.
namespace holdpoint::http {

// Delivers one chunk per wait, and then ends with `error` if that is set.
struct ScriptedBody {
  std::deque<std::string> chunks;
  std::optional<ReadError> error;
  std::string current;
  bool is_available = true;

  std::string_view read_available() {
    if (!std::exchange(is_available, false) || chunks.empty()) return {};
    current = std::move(chunks.front());
    chunks.pop_front();
    return current;
  }
  Task<std::expected<void, ReadError>> wait_readable() {
    if (chunks.empty() && error) co_return std::unexpected(*error);
    is_available = true;
    co_return {};
  }
  [[nodiscard]] bool is_complete() const { return chunks.empty() && !error; }
};

class MemoryServerStream final : public ServerStream {
 public:
  MemoryServerStream(ResourcePool& resources, Request request, ScriptedBody body)
      : ServerStream(resources, std::chrono::seconds(1)),
        request_(std::move(request)),
        header_views_(view_headers(request_.headers)),
        body_(std::move(body)) {
    head_ = {request_.method, request_.target, header_views_, std::nullopt, !body_.is_complete()};
  }

  std::expected<std::string_view, ReadError> read_available() override {
    return body_.read_available();
  }
  Task<std::expected<void, ReadError>> wait_readable(Duration /*timeout*/) override {
    return body_.wait_readable();
  }
  [[nodiscard]] bool is_body_complete() const override { return body_.is_complete(); }

  void begin_response(int status, std::string_view reason) override {
    response = {status_ = status, std::string(reason)};
  }
  void add_header(std::string_view name, std::string_view value) override {
    response.headers.push_back({std::string(name), std::string(value)});
  }
  void end_head(std::optional<std::uint64_t> /*content_length*/) override {}
  Task<bool> write_body(std::string_view chunk) override {
    response.body += chunk;
    co_return true;
  }
  Task<bool> flush_body(std::string_view chunk) override {
    is_flushed_ = true;
    return write_body(chunk);
  }
  Task<bool> finish_body(std::string_view chunk) override {
    is_finished = true;
    return flush_body(chunk);
  }
  bool retract_response() override { return !is_flushed_; }
  Task<ByteStream*> accept_tunnel() override { co_return nullptr; }
  Task<bool> intercept_tunnel(std::unique_ptr<InterceptedTunnel> /*tunnel*/) override {
    co_return false;
  }
  [[nodiscard]] bool is_tls() const override { return false; }
  [[nodiscard]] bool is_client_disconnected() const override { return false; }
  [[nodiscard]] bool is_draining() const override { return false; }

  Response response;
  bool is_finished = false;

 private:
  void set_cancellation_handler(std::function<void()> /*on_cancel*/) override {}

  Request request_;
  std::vector<HeaderView> header_views_;
  ScriptedBody body_;
  bool is_flushed_ = false;
};

struct MemoryServer {
  std::optional<SendError> send_error;
  Headers response_headers;
  ScriptedBody response_body;
  std::vector<Request> requests;  // only those that arrived complete
};

class MemoryClientStream final : public ClientStream {
 public:
  explicit MemoryClientStream(MemoryServer& server)
      : server_(server),
        header_views_(view_headers(server.response_headers)),
        body_(server.response_body) {
    for (const auto& [name, value] : header_views_) head_text_.append(name).append(value);
  }

  Task<std::expected<void, SendError>> connect(Duration /*max_idle*/) override { co_return {}; }
  bool is_connected() override { return true; }

  Task<std::expected<void, SendError>> send_request(const OutboundRequest& request,
                                                    bool /*may_retry*/) override {
    if (server_.send_error) co_return std::unexpected(*server_.send_error);
    std::string body(request.body);
    for (auto* reader = request.streamed_body; reader != nullptr && !reader->is_body_complete();) {
      const auto chunk = reader->read_available();
      if (chunk) body += *chunk;
      if (!chunk || (chunk->empty() && !co_await reader->wait_readable({}))) {
        co_return std::unexpected(to_send_error(ReadError::truncated));
      }
    }
    server_.requests.push_back({std::string(request.method), std::string(request.target),
                                copy_headers(request.headers), std::move(body)});
    head_ = {.status = 200, .headers = header_views_, .text = head_text_};
    co_return {};
  }

  std::expected<std::string_view, ReadError> read_available() override {
    return body_.read_available();
  }
  Task<std::expected<void, ReadError>> wait_readable(Duration /*timeout*/) override {
    return body_.wait_readable();
  }
  [[nodiscard]] bool is_body_complete() const override { return body_.is_complete(); }
  [[nodiscard]] bool is_request_written() const override { return true; }
  [[nodiscard]] SendError to_send_error(ReadError error) const override {
    return {true, error == ReadError::timed_out, "read failed"};
  }
  ByteStream& take_tunnel() override { std::terminate(); }
  void reset_stream() override {}

 private:
  MemoryServer& server_;
  std::vector<HeaderView> header_views_;
  std::string head_text_;
  ScriptedBody body_;
};

}  // namespace holdpoint::http
