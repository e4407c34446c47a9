#include "gateway/upstream/object_scan_cache.hpp"

#include <algorithm>

namespace holdpoint::upstream {

std::uint64_t ObjectScanCache::get_checked_size(const std::string& key) const {
  const std::lock_guard lock(mutex_);
  const auto entry = entries_.find(key);
  return entry == entries_.end() ? 0 : entry->second.checked_size;
}

void ObjectScanCache::extend_checked_size(const std::string& key, std::uint64_t size) {
  constexpr std::size_t capacity = 1024;
  const std::lock_guard lock(mutex_);
  Entry& entry = entries_[key];
  entry = {std::max(entry.checked_size, size), ++update_count_};
  if (entries_.size() <= capacity) return;
  entries_.erase(std::ranges::min_element(
      entries_, {}, [](const auto& item) { return item.second.sequence_number; }));
}

bool ObjectScanCache::try_begin_scan(const std::string& key) {
  const std::lock_guard lock(mutex_);
  return active_scans_.insert(key).second;
}

void ObjectScanCache::end_scan(const std::string& key) {
  const std::lock_guard lock(mutex_);
  active_scans_.erase(key);
}

}  // namespace holdpoint::upstream
