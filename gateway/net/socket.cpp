#include "gateway/net/socket.hpp"

#include <netdb.h>
#include <netinet/tcp.h>
#include <sys/socket.h>
#include <unistd.h>

#include <memory>

namespace holdpoint {
namespace {

std::error_code get_last_error() { return {errno, std::generic_category()}; }

const sockaddr* to_sockaddr(const SocketAddress& address) {
  return reinterpret_cast<const sockaddr*>(address.data());
}

// The result is not checked: a socket that rejects an option fails at its first use.
void set_option(const Socket& socket, int level, int name, const auto& value) {
  ::setsockopt(socket.get_descriptor(), level, name, &value, sizeof value);
}

// Accepted sockets inherit TCP_NODELAY from their listener.
Socket create_socket(const SocketAddress& address) {
  const int family = to_sockaddr(address)->sa_family;
  Socket socket(::socket(family, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0));
  if (socket.get_descriptor() >= 0) set_option(socket, IPPROTO_TCP, TCP_NODELAY, 1);
  return socket;
}

}  // namespace

std::expected<std::vector<SocketAddress>, ResolveError> resolve_host(const std::string& host,
                                                                     std::uint16_t port) {
  const addrinfo hints{.ai_socktype = SOCK_STREAM};
  addrinfo* first = nullptr;
  const int code = ::getaddrinfo(host.c_str(), std::to_string(port).c_str(), &hints, &first);
  if (code != 0) {
    return std::unexpected(
        ResolveError{code == EAI_SYSTEM ? get_last_error().message() : ::gai_strerror(code),
                     code != EAI_NONAME && code != EAI_NODATA});
  }
  const std::unique_ptr<addrinfo, decltype(&::freeaddrinfo)> owner(first, ::freeaddrinfo);
  std::vector<SocketAddress> addresses;
  for (const addrinfo* entry = first; entry != nullptr; entry = entry->ai_next) {
    addresses.emplace_back(reinterpret_cast<const char*>(entry->ai_addr), entry->ai_addrlen);
  }
  return addresses;
}

std::expected<Socket, std::error_code> Socket::connect(const SocketAddress& address) {
  Socket socket = create_socket(address);
  const auto size = static_cast<socklen_t>(address.size());
  if (socket.descriptor_ < 0 ||
      (::connect(socket.descriptor_, to_sockaddr(address), size) != 0 && errno != EINPROGRESS)) {
    return std::unexpected(get_last_error());
  }
  return socket;
}

std::expected<Socket, std::error_code> Socket::listen(const SocketAddress& address) {
  Socket socket = create_socket(address);
  if (socket.descriptor_ < 0) return std::unexpected(get_last_error());
  set_option(socket, SOL_SOCKET, SO_REUSEADDR, 1);
  const auto size = static_cast<socklen_t>(address.size());
  if (::bind(socket.descriptor_, to_sockaddr(address), size) != 0 ||
      ::listen(socket.descriptor_, SOMAXCONN) != 0) {
    return std::unexpected(get_last_error());
  }
  return socket;
}

std::uint16_t Socket::get_port() const {
  sockaddr_in6 address{};  // the port has the same offset in both families
  socklen_t size = sizeof address;
  ::getsockname(descriptor_, reinterpret_cast<sockaddr*>(&address), &size);
  return ntohs(address.sin6_port);
}

std::error_code Socket::get_error() const {
  int code = 0;
  socklen_t size = sizeof code;
  if (::getsockopt(descriptor_, SOL_SOCKET, SO_ERROR, &code, &size) != 0) return get_last_error();
  return {code, std::generic_category()};
}

void Socket::set_reset_on_close(bool enabled) const {
  set_option(*this, SOL_SOCKET, SO_LINGER, linger{enabled ? 1 : 0, 0});
}

void Socket::close() {
  if (descriptor_ >= 0) ::close(std::exchange(descriptor_, -1));
}

}  // namespace holdpoint
