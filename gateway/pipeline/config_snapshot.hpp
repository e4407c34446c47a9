#pragma once

#include <functional>
#include <map>
#include <memory>
#include <string>

#include "gateway/identity/identity.hpp"
#include "gateway/upstream/upstream.hpp"

namespace holdpoint::pipeline {

// The configuration that a call is evaluated and sent with. A reload creates a new snapshot, and a
// call keeps the one that it started with.
struct ConfigSnapshot {
  config::Config config;
  std::shared_ptr<const policy::Policy> policy;
  std::shared_ptr<const policy::Policy> shadow_policy;  // may be null
  identity::Identity::Shared identity;
  upstream::Upstreams upstreams;
  config::PublicUrl urls;  // `public_url`, or else the listening addresses
  std::multimap<std::string, std::string, std::less<>> api_names_by_host;

  // Rebuilds `api_names_by_host` from `upstreams`.
  void index_upstreams() {
    api_names_by_host.clear();
    for (const auto& [name, entry] : upstreams) api_names_by_host.emplace(entry.origin.host, name);
  }
  [[nodiscard]] const upstream::Upstream* find_upstream(std::string_view api) const {
    const auto found = upstreams.find(api);
    return found == upstreams.end() ? nullptr : &found->second;
  }
  [[nodiscard]] std::string get_api_url(const policy::Api& api) const {
    return urls.agents + "/" + api.name;
  }
};

// Returns the current snapshot. Must be called on a loop.
using ConfigProvider = std::function<std::shared_ptr<const ConfigSnapshot>()>;

}  // namespace holdpoint::pipeline
