#pragma once

#include <set>
#include <string>
#include <thread>

#include "gateway/http/url.hpp"
#include "gateway/net/event_loop.hpp"

namespace holdpoint::sandbox {

// The HTTP proxy that the command uses. It adds the agent's key and the run id to each proxy
// request and passes it to the gateway. It refuses origin-form requests, which alone can reach the
// approval routes, and passes only one request per connection.
class Relay {
 public:
  struct Settings {
    http::Origin gateway;
    std::string agent_key, run;
    std::string required_authorization;  // the client's Proxy-Authorization; empty for any
  };

  // Takes ownership of the listening socket, and serves it on a new thread.
  Relay(int listener, Settings settings);
  ~Relay() { stop(); }
  Relay(const Relay&) = delete;
  Relay& operator=(const Relay&) = delete;

  void stop();
  // Each `host:port` that the policy does not name, at most 100. Call it after stop().
  [[nodiscard]] const std::set<std::string>& get_denied_hosts() const { return denied_hosts_; }

 private:
  Task<> accept_connections(int descriptor);
  Task<> serve_connection(int descriptor);

  Settings settings_;
  std::set<std::string> denied_hosts_;
  EventLoop loop_;
  std::jthread thread_;
};

}  // namespace holdpoint::sandbox
