#pragma once

#include <functional>
#include <memory>
#include <string>

#include "gateway/net/task.hpp"
#include "ledger/derived_hmac.hpp"
#include "policy/base/error.hpp"
#include "policy/base/time.hpp"

namespace holdpoint::ledger {
class Ledger;
}

namespace holdpoint::pipeline {

// The MCP state that replicas share through the ledger: the owners of sessions and tasks, and
// cancellations. Keys and owners are results of compute_tag(). Thread-safe.
class McpRegistry {
 public:
  explicit McpRegistry(ledger::Ledger& ledger);

  // The other functions require this. It is false until the ledger is first opened.
  [[nodiscard]] bool is_ready() const { return ledger_.is_open(); }

  // A keyed hash of `text` in 22 URL-safe characters, equal on all replicas.
  [[nodiscard]] std::string compute_tag(std::string_view text) const;

  // Takes effect on this replica at once, and commits in the background of the calling loop.
  void record_owner(const std::string& key, const std::string& owner);
  // Returns an empty string if `key` has no owner. Fails if the ledger is needed and unavailable.
  Task<Expected<std::string>> find_owner(std::string key);

  // Notifies the subscribers of `key` on all replicas.
  void publish_cancellation(const std::string& key);
  [[nodiscard]] bool is_cancelled_since(const std::string& key, Instant since) const;
  // `listener` runs on any thread and must not block. Destroying the result unsubscribes.
  [[nodiscard]] std::shared_ptr<void> subscribe_to_cancellation(const std::string& key,
                                                                std::function<void()> listener);

 private:
  struct State;
  ledger::Ledger& ledger_;
  ledger::DerivedHmac hmac_;
  std::shared_ptr<State> state_;  // shared with the ledger's listener, which outlives this object
};

}  // namespace holdpoint::pipeline
