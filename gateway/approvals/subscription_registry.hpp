#pragma once

#include <functional>
#include <memory>
#include <string>
#include <unordered_map>
#include <vector>

#include "gateway/approvals/approval_repository.hpp"
#include "gateway/approvals/approval_service.hpp"

namespace holdpoint::approvals {

struct HeldCaller;
using HeldCallers = std::vector<std::shared_ptr<HeldCaller>>;

// A long poll or an event stream.
struct Watcher {
  approval::Principal reader;
  std::function<void(ApprovalChange)> listener;
};

// Everything in this process that waits for an approval to change, by approval id. Held callers
// and watchers are referenced weakly, so their owners unsubscribe by destroying them.
class SubscriptionRegistry {
 public:
  // With an empty `id`, the watcher receives the changes of all approvals.
  void add_watcher(const std::string& id, std::weak_ptr<Watcher> watcher) {
    entries_[id].watchers.push_back(std::move(watcher));
  }
  void add_caller(const std::string& id, std::weak_ptr<HeldCaller> caller) {
    entries_[id].callers.push_back(std::move(caller));
  }
  // Returns the callers that are still waiting, oldest first.
  [[nodiscard]] HeldCallers get_callers(const std::string& id) const;
  [[nodiscard]] HeldCallers take_callers(const std::string& id);

  // Resumes at the next change of approval `id`, or at the next wake_waiters().
  Task<> wait_for_change(std::string id);
  void wake_waiters();

  void publish_change(const approval::Record& record, std::int64_t first_version);
  // Tells every watcher that it may have missed changes.
  void publish_gap();

  // Removes destroyed subscribers, and returns the ids of the approvals that have held callers.
  std::vector<std::string> collect_held_ids();

 private:
  struct Entry {
    std::vector<std::weak_ptr<HeldCaller>> callers;
    std::vector<std::weak_ptr<Watcher>> watchers;
    WaitQueue waiters;
  };

  void notify_waiters(const std::string& id);

  std::unordered_map<std::string, Entry> entries_;
  std::vector<std::string> ids_with_waiters_;
};

}  // namespace holdpoint::approvals
