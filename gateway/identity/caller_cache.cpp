#include "gateway/identity/caller_cache.hpp"

#include <algorithm>
#include <functional>

#include "policy/base/crypto.hpp"

namespace holdpoint::identity {
namespace {

// A JWT ends in its signature, which is its only secret part and distinguishes it from others.
std::string_view get_secret_suffix(std::string_view header) {
  constexpr std::size_t max_key_header_bytes = 256, signature_suffix_bytes = 48;
  return header.size() <= max_key_header_bytes
             ? header
             : header.substr(header.size() - signature_suffix_bytes);
}

bool is_same_credential(std::string_view a, std::string_view b) {
  if (a.size() != b.size()) return false;
  // The variable-time comparison runs only if the secret suffix matches.
  return a.empty() || (constant_time_equals(get_secret_suffix(a), get_secret_suffix(b)) && a == b);
}

}  // namespace

std::size_t CallerCache::Hash::operator()(const CredentialHeaders& credential_headers) const {
  // A random seed keeps lookup time from revealing the hash of another client's key.
  static const std::size_t seed = std::hash<std::string>{}(generate_random_bytes(16));
  std::size_t hash = seed;
  for (const auto part :
       {get_secret_suffix(credential_headers.authorization),
        get_secret_suffix(credential_headers.api_key), credential_headers.requester}) {
    if (!part.empty()) hash = (hash * 31) ^ std::hash<std::string_view>{}(part);
  }
  return hash;
}

bool CallerCache::Equal::operator()(const CredentialHeaders& a, const CredentialHeaders& b) const {
  return is_same_credential(a.authorization, b.authorization) &&
         is_same_credential(a.api_key, b.api_key) && a.requester == b.requester;
}

const SharedCaller* CallerCache::find(const CredentialHeaders& credential_headers, Time now) const {
  const auto found = index_.find(credential_headers);
  if (found == index_.end() || !found->second->cached.is_valid(now)) return nullptr;
  return &found->second->cached.caller;
}

void CallerCache::insert(const CredentialHeaders& credential_headers, CachedCaller cached,
                         Time now) {
  if (const auto found = index_.find(credential_headers); found != index_.end()) {
    found->second->cached = std::move(cached);
    return;
  }
  // Bounds the cost of headers that are padded to collide.
  constexpr std::size_t max_bucket_size = 16;
  if (index_.bucket_size(index_.bucket(credential_headers)) >= max_bucket_size) return;

  auto entry = std::make_unique<Entry>(
      Entry{std::string(credential_headers.authorization), std::string(credential_headers.api_key),
            std::string(credential_headers.requester), std::move(cached)});
  constexpr std::size_t overhead = sizeof(Entry) + sizeof(Caller) + 256;
  const std::size_t text =
      entry->authorization.size() + entry->api_key.size() + entry->requester.size();
  entry->bytes = overhead + 2 * text + entry->cached.caller->principal.roles.size() * 64;

  // Two random probes per insertion evict expired entries.
  for (int probe = 0; probe < 2 && !entries_.empty(); ++probe) {
    if (const auto at = pick_random_index(); !entries_[at]->cached.is_valid(now)) erase_entry(at);
  }
  while (!entries_.empty() && bytes_ + entry->bytes > budget_) erase_entry(pick_random_index());
  bytes_ += entry->bytes;
  index_.emplace(entry->get_headers(), entry.get());
  entries_.push_back(std::move(entry));
}

void CallerCache::erase_entry(std::size_t at) {
  index_.erase(entries_[at]->get_headers());
  bytes_ -= entries_[at]->bytes;
  std::swap(entries_[at], entries_.back());
  entries_.pop_back();
}

void CallerCache::clear() {
  index_.clear();
  entries_.clear();
  bytes_ = 0;
}

}  // namespace holdpoint::identity
