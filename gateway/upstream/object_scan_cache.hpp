#pragma once

#include <cstdint>
#include <map>
#include <mutex>
#include <set>
#include <string>

namespace holdpoint::upstream {

// Records how many leading bytes of each compressed object are known to contain no secret. A key
// identifies one version of an object. Thread-safe.
class ObjectScanCache {
 public:
  [[nodiscard]] std::uint64_t get_checked_size(const std::string& key) const;
  // Never lowers the size. When the cache is full, evicts the least recently extended entry.
  void extend_checked_size(const std::string& key, std::uint64_t size);

  // Returns false if another call is scanning the object. Otherwise end_scan() must follow.
  [[nodiscard]] bool try_begin_scan(const std::string& key);
  void end_scan(const std::string& key);

 private:
  struct Entry {
    std::uint64_t checked_size = 0, sequence_number = 0;
  };

  mutable std::mutex mutex_;
  std::map<std::string, Entry> entries_;
  std::set<std::string> active_scans_;
  std::uint64_t update_count_ = 0;
};

}  // namespace holdpoint::upstream
