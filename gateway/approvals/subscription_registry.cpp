#include "gateway/approvals/subscription_registry.hpp"

#include <utility>

#include "approval/access.hpp"

namespace holdpoint::approvals {
namespace {

template <class T>
std::vector<std::shared_ptr<T>> lock_subscribers(const std::vector<std::weak_ptr<T>>& subscribers) {
  std::vector<std::shared_ptr<T>> live_subscribers;
  for (const auto& subscriber : subscribers) {
    if (auto locked = subscriber.lock()) live_subscribers.push_back(std::move(locked));
  }
  return live_subscribers;
}

}  // namespace

HeldCallers SubscriptionRegistry::get_callers(const std::string& id) const {
  const auto entry = entries_.find(id);
  return entry == entries_.end() ? HeldCallers() : lock_subscribers(entry->second.callers);
}

HeldCallers SubscriptionRegistry::take_callers(const std::string& id) {
  const auto entry = entries_.find(id);
  if (entry == entries_.end()) return {};
  HeldCallers callers = lock_subscribers(std::exchange(entry->second.callers, {}));
  if (entry->second.watchers.empty() && entry->second.waiters.empty()) entries_.erase(entry);
  return callers;
}

Task<> SubscriptionRegistry::wait_for_change(std::string id) {
  WaitQueue& waiters = entries_[id].waiters;
  if (waiters.empty()) ids_with_waiters_.push_back(std::move(id));
  co_await waiters.wait();
}

void SubscriptionRegistry::notify_waiters(const std::string& id) {
  if (const auto entry = entries_.find(id); entry != entries_.end()) {
    entry->second.waiters.notify_all();
  }
}

void SubscriptionRegistry::wake_waiters() {
  for (const auto& id : std::exchange(ids_with_waiters_, {})) notify_waiters(id);
}

void SubscriptionRegistry::publish_change(const approval::Record& record,
                                          std::int64_t first_version) {
  const std::string all_approvals;
  for (const std::string* id : {&all_approvals, &record.id}) {
    const auto entry = entries_.find(*id);
    if (entry == entries_.end() || record.visible_version < first_version) continue;
    for (const auto& watcher : lock_subscribers(entry->second.watchers)) {
      if (approval::can_view(watcher->reader, record.caller, record.requirements)) {
        watcher->listener({record.id, record.status});
      }
    }
  }
  notify_waiters(record.id);
}

void SubscriptionRegistry::publish_gap() {
  for (const auto& [id, entry] : entries_) {
    for (const auto& watcher : lock_subscribers(entry.watchers)) watcher->listener({});
  }
}

std::vector<std::string> SubscriptionRegistry::collect_held_ids() {
  const auto is_expired = [](const auto& subscriber) { return subscriber.expired(); };
  std::vector<std::string> ids;
  for (auto iterator = entries_.begin(); iterator != entries_.end();) {
    auto& [callers, watchers, waiters] = iterator->second;
    std::erase_if(callers, is_expired);
    std::erase_if(watchers, is_expired);
    if (!callers.empty()) ids.push_back(iterator->first);
    const bool is_unused = callers.empty() && watchers.empty() && waiters.empty();
    iterator = is_unused ? entries_.erase(iterator) : std::next(iterator);
  }
  return ids;
}

}  // namespace holdpoint::approvals
