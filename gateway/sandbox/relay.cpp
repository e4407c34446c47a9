#include "gateway/sandbox/relay.hpp"

#include <fmt/core.h>
#include <sys/socket.h>

#include <algorithm>
#include <array>

#include "gateway/http1/connection_pool.hpp"
#include "policy/base/crypto.hpp"

namespace holdpoint::sandbox {
namespace {

constexpr std::chrono::seconds connect_timeout(10), head_timeout(75), linger_timeout(2);
// The gateway applies the real timeouts.
constexpr std::chrono::days transfer_timeout(30);
constexpr std::size_t max_denied_hosts = 100, max_buffered_bytes = std::size_t{128} << 10U;

std::string format_error_response(std::string_view status, std::string_view message) {
  return fmt::format(
      "HTTP/1.1 {}\r\n{}Content-Type: text/plain\r\nContent-Length: {}\r\nConnection: "
      "close\r\n\r\n{}\n",
      status, status.starts_with("407") ? "Proxy-Authenticate: Basic realm=\"holdpoint\"\r\n" : "",
      message.size() + 1, message);
}

// Returns an error response, or an empty string if the request may be passed on.
std::string check_request(const http::MessageHead& head, const Relay::Settings& settings) {
  if (head.method != "CONNECT" && !ascii::istarts_with(head.target, "http://") &&
      !ascii::istarts_with(head.target, "https://")) {
    return format_error_response(
        "403 Forbidden",
        "Under `holdpoint run`, this port is only an HTTP proxy. Use the API's own URL.");
  }
  const auto authorization = find_header(head.headers, "Proxy-Authorization").value_or("");
  if (settings.required_authorization.empty() ||
      constant_time_equals(authorization, settings.required_authorization)) {
    return {};
  }
  return format_error_response("407 Proxy Authentication Required",
                               "Send the user and password from HTTPS_PROXY.");
}

std::string format_request_head(const http::MessageHead& head, const Relay::Settings& settings) {
  constexpr std::array replaced_headers{"Proxy-Authorization", "Proxy-Connection", "Holdpoint-Run"};
  std::string text =
      fmt::format("{} {} HTTP/1.{:d}\r\nProxy-Authorization: Bearer {}\r\nHoldpoint-Run: {}\r\n",
                  head.method, head.target, head.is_http11, settings.agent_key, settings.run);
  for (const HeaderView& header : head.headers) {
    const auto has_name = [&](std::string_view name) { return ascii::iequals(header.name, name); };
    if (std::ranges::none_of(replaced_headers, has_name))
      text += fmt::format("{}: {}\r\n", header.name, header.value);
  }
  if (head.method != "CONNECT") text += "Connection: close\r\n";
  if (head.content_length) text += fmt::format("Content-Length: {}\r\n", *head.content_length);
  if (head.is_chunked) text += "Transfer-Encoding: chunked\r\n";
  return text + "\r\n";
}

// Sends the request's body and no later byte. Then waits for the client to disconnect, which the
// gateway must see if it is holding the call.
Task<> forward_body(http::MessageReader& reader, TcpStream& client, TcpStream& gateway) {
  const bool is_chunked = reader.get_head().is_chunked;
  while (!reader.is_complete()) {
    const auto chunk = reader.read_available();
    if (chunk && !chunk->empty()) {
      const std::string bytes =
          is_chunked ? fmt::format("{:x}\r\n{}\r\n", chunk->size(), *chunk) : std::string(*chunk);
      if (co_await gateway.write_bytes(bytes, transfer_timeout) != IoStatus::ok) co_return;
    } else if (!chunk ||
               (!reader.is_complete() && !co_await reader.wait_readable(transfer_timeout))) {
      co_return gateway.close();
    }
  }
  if (is_chunked) co_await gateway.write_bytes("0\r\n\r\n", transfer_timeout);
  while (client.get_input().size() < max_buffered_bytes) {
    if (co_await client.read_more(transfer_timeout) != IoStatus::ok)
      co_return gateway.shutdown_write();
  }
}

Task<> copy_bytes(TcpStream& source, TcpStream& destination) {
  IoStatus status = IoStatus::ok;
  while (status == IoStatus::ok) {
    const auto bytes = source.get_input();
    status = co_await destination.write_bytes(bytes, transfer_timeout);
    source.consume(bytes.size());
    if (status == IoStatus::ok) status = co_await source.read_more(transfer_timeout);
  }
  if (status == IoStatus::closed) co_return destination.shutdown_write();
  destination.enable_reset_on_close();  // a truncated response must not look complete
  destination.close();
}

// Returns the response head without consuming it, or an empty view if none arrives.
Task<std::string_view> peek_response_head(TcpStream& gateway) {
  for (;;) {
    const auto input = gateway.get_input();
    if (const auto end = input.find("\r\n\r\n"); end != std::string_view::npos)
      co_return input.substr(0, end + 2);
    if (input.size() > max_buffered_bytes ||
        co_await gateway.read_more(transfer_timeout) != IoStatus::ok) {
      co_return std::string_view();
    }
  }
}

// Closing with unread input would send a reset, which can discard the response.
Task<> drain_input(TcpStream& client) {
  const Deadline deadline(linger_timeout);
  while (!deadline.has_passed() &&
         co_await client.read_more(deadline.get_remaining()) == IoStatus::ok) {
    client.consume(client.get_input().size());
  }
}

Task<> send_error_response(TcpStream& client, std::string response) {
  co_await client.write_bytes(response, linger_timeout);
  client.shutdown_write();
  co_await drain_input(client);
}

}  // namespace

Relay::Relay(int listener, Settings settings) : settings_(std::move(settings)) {
  loop_.post([this, listener] { spawn(accept_connections(listener)); });
  thread_ = std::jthread([this] { loop_.run(); });
}

void Relay::stop() {
  if (!thread_.joinable()) return;
  loop_.stop();
  thread_.join();
  loop_.close();
}

Task<> Relay::accept_connections(int descriptor) {
  const Socket listener(descriptor);
  AsyncEvent readable;
  SocketWatcher watcher(listener, [&] { readable.notify(); });
  for (;;) {
    watcher.watch_reads(true);
    co_await readable.wait();
    const int client = ::accept4(descriptor, nullptr, nullptr, SOCK_NONBLOCK | SOCK_CLOEXEC);
    if (client >= 0) {
      spawn(serve_connection(client));
    } else if (errno != EAGAIN) {
      watcher.stop();
      co_await sleep_for(Duration(20));
    }
  }
}

Task<> Relay::serve_connection(int descriptor) {
  TcpStream client{Socket(descriptor)};
  http::MessageReader reader(client, http::MessageReader::MessageKind::requests);
  reader.start_message();
  if (!co_await reader.read_head(head_timeout)) {
    co_return co_await send_error_response(
        client, format_error_response("400 Bad Request", "The request head is malformed."));
  }
  const auto& head = reader.get_head();
  if (auto refusal = check_request(head, settings_); !refusal.empty()) {
    co_return co_await send_error_response(client, std::move(refusal));
  }
  const auto pool = http::ConnectionPool::get_for_origin(settings_.gateway);
  const auto connection = co_await pool->open_connection(connect_timeout);
  if (!connection) {
    co_return co_await send_error_response(
        client, format_error_response("502 Holdpoint Unreachable", connection.error().message));
  }
  TcpStream& gateway = *(*connection)->stream;
  co_await gateway.write_bytes(format_request_head(head, settings_), transfer_timeout);
  const std::string_view tunnel_status = head.method == "CONNECT" ? "200" : "101";

  std::optional<Task<>> upload(forward_body(reader, client, gateway));
  upload->start();
  const auto response_head = co_await peek_response_head(gateway);
  constexpr std::string_view denied_header = "\r\nHoldpoint-Denied-Host: ";
  if (const auto position = response_head.find(denied_header);
      position != std::string_view::npos && denied_hosts_.size() < max_denied_hosts) {
    denied_hosts_.emplace(
        ascii::split_once(response_head.substr(position + denied_header.size()), '\r').first);
  }
  if (ascii::split_once(response_head, ' ').second.starts_with(tunnel_status) &&
      reader.is_complete()) {
    upload.reset();
    upload.emplace(copy_bytes(client, gateway)).start();
  }
  co_await copy_bytes(gateway, client);
  upload.reset();
  co_await drain_input(client);
}

}  // namespace holdpoint::sandbox
