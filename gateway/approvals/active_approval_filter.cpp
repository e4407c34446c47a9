#include "gateway/approvals/active_approval_filter.hpp"

#include <algorithm>
#include <functional>
#include <initializer_list>
#include <string>

#include "policy/base/ascii.hpp"
#include "policy/base/encoding.hpp"

namespace holdpoint::approvals {
namespace {

constexpr unsigned probe_count = 3;
constexpr std::size_t bloom_word_count = std::size_t{1} << 18U;

struct BitPosition {
  std::size_t word_index;
  std::uint64_t mask;
};

BitPosition locate_bit(std::uint64_t hash, unsigned probe) {
  const std::uint64_t bit = (hash + probe * ((hash >> 24U) | 1U)) % (bloom_word_count * 64);
  return {bit / 64, std::uint64_t{1} << (bit % 64)};
}

std::uint64_t hash_filter_key(std::initializer_list<std::string_view> parts) {
  std::uint64_t hash = 0;
  for (const auto part : parts) {
    hash = (hash * 0x9E3779B97F4A7C15U) ^ std::hash<std::string_view>{}(part);
  }
  return hash;
}

std::uint64_t hash_endpoint(const approval::Principal& caller, std::string_view api,
                            std::string_view method, std::string_view path) {
  return hash_filter_key({caller.tenant, caller.actor, caller.person, api, method, path});
}

// Normalizes `path` as IndexKeyBuilder::hash_resource_path() does.
std::uint64_t hash_resource(std::string_view tenant, std::string_view api, std::string_view path) {
  if (path.ends_with('/')) path.remove_suffix(1);
  return path.contains('%') ? hash_filter_key({tenant, api, percent_decode(path)})
                            : hash_filter_key({tenant, api, path});
}

// Hashes the leading segments of a path or a template. It stops at a segment with anything but
// letters, digits, `-` and `_`, which may be a placeholder or have other spellings.
class PathPrefix {
 public:
  PathPrefix(std::string_view api, std::string_view method, std::string_view path)
      : hash_(hash_filter_key({api, method})), rest_(path) {}

  // In the filter if every path under this prefix is in a scope.
  [[nodiscard]] std::uint64_t get_scope_key() const { return hash_; }
  // In the filter if a scope has a longer prefix.
  [[nodiscard]] std::uint64_t get_parent_key() const { return ~hash_; }
  [[nodiscard]] bool is_whole_path() const { return rest_.empty(); }

  bool try_add_segment() {
    if (rest_.empty()) return false;
    const auto segment = ascii::split_once(rest_.substr(1), '/').first;
    const auto is_plain = [](char c) { return ascii::is_alnum(c) || c == '-' || c == '_'; };
    if (segment.empty() || !std::ranges::all_of(segment, is_plain)) return false;
    for (const char c : rest_.substr(0, segment.size() + 1)) {
      hash_ = (hash_ ^ static_cast<unsigned char>(ascii::to_lower(c))) * 0x9E3779B97F4A7C15U;
    }
    rest_.remove_prefix(segment.size() + 1);
    return true;
  }

 private:
  std::uint64_t hash_;
  std::string_view rest_;
};

}  // namespace

void BloomFilter::insert(std::uint64_t hash) {
  if (words_.empty()) words_ = std::vector<std::atomic<std::uint64_t>>(bloom_word_count);
  if (is_rebuilding_) rebuilt_words_.resize(bloom_word_count);
  for (unsigned probe = 0; probe < probe_count; ++probe) {
    const auto [word_index, mask] = locate_bit(hash, probe);
    words_[word_index] |= mask;
    if (is_rebuilding_) rebuilt_words_[word_index] |= mask;
  }
}

bool BloomFilter::may_contain(std::uint64_t hash) const {
  for (unsigned probe = 0; probe < probe_count; ++probe) {
    const auto [word_index, mask] = locate_bit(hash, probe);
    if ((words_[word_index] & mask) == 0) return false;
  }
  return true;
}

void BloomFilter::begin_rebuild() {
  is_rebuilding_ = true;
  rebuilt_words_.clear();
}

void BloomFilter::finish_rebuild() {
  is_rebuilding_ = false;
  rebuilt_words_.resize(words_.size());
  const auto rebuilt_words = std::move(rebuilt_words_);
  auto* word = words_.data();
  for (const std::uint64_t bits : rebuilt_words) (word++)->store(bits, std::memory_order_relaxed);
}

bool ActiveApprovalFilter::is_in_stale_scope(std::string_view api, std::string_view method,
                                             std::string_view path) const {
  for (PathPrefix prefix(api, method, path);;) {
    if (bloom_.may_contain(prefix.get_scope_key())) return true;
    if (prefix.is_whole_path() || !bloom_.may_contain(prefix.get_parent_key())) return false;
    if (!prefix.try_add_segment()) return true;
  }
}

bool ActiveApprovalFilter::may_match_stale(std::string_view api, std::string_view method,
                                           std::string_view path, std::uint64_t hash) const {
  const State state = stale_.state;
  if (state != State::has_keys) return state == State::incomplete;
  return bloom_.may_contain(hash_filter_key({api})) || bloom_.may_contain(hash) ||
         is_in_stale_scope(api, method, path);
}

bool ActiveApprovalFilter::may_match_endpoint(const approval::Principal& caller,
                                              std::string_view api, std::string_view method,
                                              std::string_view path) const {
  return stale_.state != State::empty &&
         may_match_stale(api, method, path, hash_endpoint(caller, api, method, path));
}

bool ActiveApprovalFilter::may_match_keys(const approval::Record& call) const {
  const auto may_match = [&](const std::string& key) {
    return may_match_stale(call.api, call.method, call.path, hash_filter_key({key}));
  };
  const auto& keys = call.deduplication_keys;
  return may_match(keys.identity) || std::ranges::any_of(keys.idempotency_keys, may_match);
}

bool ActiveApprovalFilter::may_have_replay(std::string_view tenant, std::string_view api,
                                           std::string_view path) const {
  const State state = replays_.state;
  if (state != State::has_keys) return state == State::incomplete;
  return bloom_.may_contain(hash_resource(tenant, api, path));
}

void ActiveApprovalFilter::insert_key(KeyKind& kind, std::uint64_t hash) {
  bloom_.insert(hash);
  kind.has_keys = kind.has_rebuilt_keys = true;
  if (kind.state == State::empty) kind.state = State::has_keys;
}

void ActiveApprovalFilter::add_stale_approval(const approval::Record& record) {
  insert_key(stale_, hash_endpoint(record.caller, record.api, record.method, record.path));
  insert_key(stale_, hash_filter_key({record.deduplication_keys.identity}));
  for (const auto& key : record.deduplication_keys.idempotency_keys) {
    insert_key(stale_, hash_filter_key({key}));
  }
}

void ActiveApprovalFilter::add_stale_api(std::string_view api) {
  insert_key(stale_, hash_filter_key({api}));
}

void ActiveApprovalFilter::add_stale_scope(const GatedScope& scope) {
  for (const auto& method : scope.methods) {
    PathPrefix prefix(scope.api, method, scope.path);
    do {
      insert_key(stale_, prefix.get_parent_key());
    } while (prefix.try_add_segment());
    insert_key(stale_, prefix.get_scope_key());
  }
}

void ActiveApprovalFilter::mark_stale_apis_complete() { stale_.mark_complete(); }

void ActiveApprovalFilter::add_replay(const approval::Record& record) {
  insert_key(replays_, hash_resource(record.caller.tenant, record.api, record.path));
}

void ActiveApprovalFilter::mark_replays_incomplete() {
  replays_.state = State::incomplete;
  has_gap_in_rebuild_ = true;
}

void ActiveApprovalFilter::begin_rebuild() {
  bloom_.begin_rebuild();
  stale_.has_rebuilt_keys = replays_.has_rebuilt_keys = has_gap_in_rebuild_ = false;
}

void ActiveApprovalFilter::finish_rebuild() {
  bloom_.finish_rebuild();
  stale_.has_keys = stale_.has_rebuilt_keys;
  replays_.has_keys = replays_.has_rebuilt_keys;
  if (stale_.state != State::incomplete) stale_.mark_complete();
  if (!has_gap_in_rebuild_) replays_.mark_complete();
}

}  // namespace holdpoint::approvals
