#include "gateway/pipeline/mcp_registry.hpp"

#include <map>
#include <mutex>
#include <ranges>
#include <unordered_map>

#include "gateway/net/event_loop.hpp"
#include "gateway/ttl_store/ttl_store.hpp"
#include "policy/base/ascii.hpp"
#include "policy/base/encoding.hpp"

namespace holdpoint::pipeline {
namespace {

constexpr std::string_view owner_entry_prefix = "mcp-owner:", cancel_entry_prefix = "mcp-cancel:";
constexpr Duration owner_ttl = std::chrono::days(90);
// Both maps are cleared at this size. Owners are then read from the ledger again.
constexpr std::size_t max_cached_entries = 50'000;

// The latest owner wins, because a restarted server may issue an id again.
Task<> store_owner_entry(ledger::Ledger& ledger, std::string id, std::string owner) {
  const auto existing = co_await ttl_store::read_entry(ledger, id);
  if (!existing) co_return;
  co_await ttl_store::replace_row(ledger, *existing,
                                  {.kind = ledger::Kind::ttl_entry,
                                   .id = std::move(id),
                                   .data = std::move(owner),
                                   .due = ledger.get_time() + owner_ttl});
}

Task<> store_cancel_entry(ledger::Ledger& ledger, std::string id) {
  co_await ttl_store::add_entry(ledger, std::move(id), "", std::chrono::minutes(1));
}

}  // namespace

struct McpRegistry::State {
  void cache_owner(const std::string& key, const std::string& owner) {
    const std::lock_guard lock(mutex);
    if (owners.size() >= max_cached_entries) owners.clear();
    owners[key] = owner;
  }

  void notify_cancellation(const std::string& key) {
    const std::lock_guard lock(mutex);
    if (cancelled_at.size() >= max_cached_entries) cancelled_at.clear();
    cancelled_at[key] = Instant::clock::now();
    const auto [begin, end] = listeners.equal_range(key);
    for (const auto& entry : std::ranges::subrange(begin, end)) entry.second();
  }

  std::mutex mutex;
  std::unordered_map<std::string, std::string> owners;
  std::unordered_map<std::string, Instant> cancelled_at;
  std::multimap<std::string, std::function<void()>> listeners;
};

McpRegistry::McpRegistry(ledger::Ledger& ledger)
    : ledger_(ledger), hmac_(ledger, "mcp tags"), state_(std::make_shared<State>()) {
  if (!ledger.is_shared()) return;
  ledger.subscribe_to_changes([state = state_](const ledger::ChangeBatch& batch) {
    for (const ledger::RowChange& change : batch.changes) {
      if (change.row || change.version == 0) continue;  // written by this replica, or removed
      const std::string key(ascii::split_once(ascii::split_once(change.id, ':').second, ':').first);
      // A cancellation entry is never read: its id in the change feed is the message.
      if (change.id.starts_with(cancel_entry_prefix)) state->notify_cancellation(key);
      if (!change.id.starts_with(owner_entry_prefix)) continue;
      const std::lock_guard lock(state->mutex);
      state->owners.erase(key);
    }
  });
}

std::string McpRegistry::compute_tag(std::string_view text) const {
  return to_base64url(hmac_.get_hmac()(text).substr(0, 16));
}

void McpRegistry::record_owner(const std::string& key, const std::string& owner) {
  state_->cache_owner(key, owner);
  spawn(store_owner_entry(ledger_, std::string(owner_entry_prefix) + key, owner));
}

Task<Expected<std::string>> McpRegistry::find_owner(std::string key) {
  {
    const std::lock_guard lock(state_->mutex);
    if (const auto cached = state_->owners.find(key); cached != state_->owners.end()) {
      co_return cached->second;
    }
  }
  const auto row = co_await ttl_store::read_entry(ledger_, std::string(owner_entry_prefix) + key);
  if (!row) co_return std::unexpected(row.error());
  if (!*row) co_return std::string();
  state_->cache_owner(key, (*row)->data);
  co_return (*row)->data;
}

void McpRegistry::publish_cancellation(const std::string& key) {
  state_->notify_cancellation(key);
  if (!ledger_.is_shared()) return;
  std::string id = std::string(cancel_entry_prefix) + key + ':' + to_hex(generate_random_bytes(4));
  spawn(store_cancel_entry(ledger_, std::move(id)));
}

bool McpRegistry::is_cancelled_since(const std::string& key, Instant since) const {
  const std::lock_guard lock(state_->mutex);
  const auto found = state_->cancelled_at.find(key);
  return found != state_->cancelled_at.end() && found->second >= since;
}

std::shared_ptr<void> McpRegistry::subscribe_to_cancellation(const std::string& key,
                                                             std::function<void()> listener) {
  const std::lock_guard lock(state_->mutex);
  const auto position = state_->listeners.emplace(key, std::move(listener));
  return {nullptr, [state = state_, position](void* /*unused*/) {
            const std::lock_guard erase_lock(state->mutex);
            state->listeners.erase(position);
          }};
}

}  // namespace holdpoint::pipeline
