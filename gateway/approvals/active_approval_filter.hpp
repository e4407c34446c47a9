#pragma once

#include <atomic>
#include <cstdint>
#include <string_view>
#include <vector>

#include "approval/record.hpp"
#include "gateway/approvals/settings.hpp"

namespace holdpoint::approvals {

// A Bloom filter in 2 MiB, with 0.5% false positives at a million hashes. One thread writes it,
// and any thread reads it without a lock.
class BloomFilter {
 public:
  void insert(std::uint64_t hash);
  // The caller must have synchronized with an insert(), which allocates the bits.
  [[nodiscard]] bool may_contain(std::uint64_t hash) const;

  // Only the hashes inserted between these two calls remain. Readers see no false negative for
  // them at any time.
  void begin_rebuild();
  void finish_rebuild();

 private:
  std::vector<std::atomic<std::uint64_t>> words_;
  std::vector<std::uint64_t> rebuilt_words_;
  bool is_rebuilding_ = false;
};

// Tells the event loops whether an allowed call can affect an approval, so that other calls need
// no ledger read. It errs only by returning true. It holds two kinds of key:
//
// - Stale approvals, which were parked under another hash of their API. Only these can be
//   identical to a call that is now allowed.
// - Resource paths with a replayable response, which a PUT, PATCH or DELETE invalidates.
class ActiveApprovalFilter {
 public:
  // Any thread. Each costs one atomic load while no key of its kind exists. `path` has no query.
  [[nodiscard]] bool may_match_endpoint(const approval::Principal& caller, std::string_view api,
                                        std::string_view method, std::string_view path) const;
  [[nodiscard]] bool may_match_keys(const approval::Record& call) const;
  [[nodiscard]] bool may_have_replay(std::string_view tenant, std::string_view api,
                                     std::string_view path) const;

  // The remaining functions run on the ledger's thread.

  void add_stale_approval(const approval::Record& record);
  // Every call to `api` matches, until the end of a rebuild that begins later.
  void add_stale_api(std::string_view api);
  // Like add_stale_api(), for only the calls that another policy gates.
  void add_stale_scope(const GatedScope& scope);
  // Every call matches until this is called, once the changed APIs are known and added.
  void mark_stale_apis_complete();

  void add_replay(const approval::Record& record);
  // Every path matches, until the end of a rebuild that begins later.
  void mark_replays_incomplete();

  void begin_rebuild();
  void finish_rebuild();
  [[nodiscard]] bool has_stale_keys() const { return stale_.has_keys; }
  [[nodiscard]] bool has_replay_keys() const { return replays_.has_keys; }
  [[nodiscard]] bool are_replays_complete() const { return replays_.state != State::incomplete; }

 private:
  enum class State : std::uint8_t { incomplete, empty, has_keys };
  struct KeyKind {
    std::atomic<State> state = State::incomplete;
    bool has_keys = false;
    bool has_rebuilt_keys = false;  // added since begin_rebuild()

    void mark_complete() { state = has_keys ? State::has_keys : State::empty; }
  };

  void insert_key(KeyKind& kind, std::uint64_t hash);
  [[nodiscard]] bool may_match_stale(std::string_view api, std::string_view method,
                                     std::string_view path, std::uint64_t hash) const;
  [[nodiscard]] bool is_in_stale_scope(std::string_view api, std::string_view method,
                                       std::string_view path) const;

  BloomFilter bloom_;
  KeyKind stale_, replays_;
  bool has_gap_in_rebuild_ = false;
};

}  // namespace holdpoint::approvals
