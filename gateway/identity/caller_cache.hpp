#pragma once

#include <atomic>
#include <cstdint>
#include <memory>
#include <random>
#include <string>
#include <unordered_map>
#include <vector>

#include "gateway/identity/caller.hpp"
#include "gateway/identity/credential_headers.hpp"

namespace holdpoint::identity {

// Valid until the credential expires or its issuer removes a signing key.
struct CachedCaller {
  SharedCaller caller;
  const std::atomic<std::uint64_t>* key_generation = nullptr;  // the issuer's; null for a key
  std::uint64_t cached_key_generation = 0;

  [[nodiscard]] bool is_valid(Time now) const {
    return now < caller->expires_at &&
           (key_generation == nullptr || *key_generation == cached_key_generation);
  }
};

// One thread's authenticated callers, keyed by the exact header values. Eviction is random: unlike
// LRU, it still gives hits when a cyclic working set exceeds the budget.
class CallerCache {
 public:
  explicit CallerCache(std::size_t budget_bytes) : budget_(budget_bytes) {}

  // Returns null if the entry is absent or no longer valid. Does not allocate.
  [[nodiscard]] const SharedCaller* find(const CredentialHeaders& credential_headers,
                                         Time now) const;
  void insert(const CredentialHeaders& credential_headers, CachedCaller cached, Time now);
  void clear();
  [[nodiscard]] std::size_t get_size_bytes() const { return bytes_; }

 private:
  struct Entry {
    std::string authorization, api_key, requester;
    CachedCaller cached;
    std::size_t bytes = 0;

    [[nodiscard]] CredentialHeaders get_headers() const {
      return {authorization, api_key, requester};
    }
  };
  struct Hash {
    std::size_t operator()(const CredentialHeaders& credential_headers) const;
  };
  struct Equal {
    bool operator()(const CredentialHeaders& a, const CredentialHeaders& b) const;
  };

  std::size_t pick_random_index() { return random_() % entries_.size(); }
  void erase_entry(std::size_t at);

  std::vector<std::unique_ptr<Entry>> entries_;
  std::unordered_map<CredentialHeaders, Entry*, Hash, Equal>
      index_;  // its keys point into the entries
  std::minstd_rand random_;
  std::size_t budget_, bytes_ = 0;
};

}  // namespace holdpoint::identity
