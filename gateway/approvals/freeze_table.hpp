#pragma once

#include <atomic>
#include <boost/intrusive/list_hook.hpp>
#include <cstdint>
#include <functional>
#include <map>
#include <memory>
#include <mutex>
#include <optional>
#include <string>
#include <tuple>

#include "approval/principal.hpp"
#include "policy/base/http_error.hpp"
#include "policy/base/time.hpp"

namespace holdpoint::approvals {

using AgentId = std::tuple<std::string, std::string>;  // tenant, name

// The latest freeze or unfreeze of one agent. Of two states, the later `changed_at` wins.
struct FreezeState {
  std::string tenant, name;
  bool is_frozen = false;
  Time changed_at;  // the epoch if the agent was never frozen
  std::string changed_by;
  std::string audit_detail;  // for the event that is committed with this state
};

// This replica's copy of the state of every agent that was ever frozen. Only the ledger's thread
// writes it. The const functions are thread-safe, and take a lock only once after each change.
class FreezeTable {
 public:
  using States = std::map<AgentId, FreezeState, std::less<>>;

  // Returns agent_frozen if `caller`, or an agent that delegated to it, is frozen. Returns
  // ledger_unavailable for every agent while the table is incomplete.
  [[nodiscard]] std::optional<HttpError> check_caller(const approval::Principal& caller) const {
    if (!may_refuse_callers()) return std::nullopt;
    return find_refusal(caller);
  }
  [[nodiscard]] bool may_refuse_callers() const { return may_refuse_callers_; }
  [[nodiscard]] bool is_incomplete() const { return is_incomplete_; }
  // Whether a freeze ends an approval or a standing permission of `caller`. It still does after an
  // unfreeze, for one that was created before it.
  [[nodiscard]] bool is_revoked(const approval::Principal& caller, Time created_at) const;

  [[nodiscard]] std::shared_ptr<const States> get_states() const;
  [[nodiscard]] std::uint64_t get_generation() const { return generation_; }

  // Does nothing unless `state` is later than the agent's current state.
  void merge_state(const FreezeState& state);
  void set_incomplete(bool is_incomplete);

 private:
  [[nodiscard]] std::optional<HttpError> find_refusal(const approval::Principal& caller) const;
  [[nodiscard]] const States& get_cached_states() const;

  mutable std::mutex mutex_;
  std::shared_ptr<const States> states_ = std::make_shared<const States>();
  std::atomic<std::uint64_t> generation_ = 0;  // unique among all tables; 0 while empty
  std::atomic<bool> is_incomplete_ = false, may_refuse_callers_ = false;
};

// Registers a request in progress with its thread, without allocating.
class FreezeWatch : public boost::intrusive::list_base_hook<
                        boost::intrusive::link_mode<boost::intrusive::auto_unlink>> {
 public:
  // `on_freeze` should end a wait. It may be called repeatedly, and must not resume the request.
  FreezeWatch(const approval::Principal& caller, std::function<void()> on_freeze);
  FreezeWatch(const FreezeWatch&) = delete;

  // Calls `on_freeze` for each of this thread's requests whose caller is frozen.
  static void cancel_frozen_requests(const FreezeTable& table);

 private:
  const approval::Principal& caller_;
  std::function<void()> on_freeze_;
};

}  // namespace holdpoint::approvals
