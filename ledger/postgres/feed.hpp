#pragma once

#include <cstdint>
#include <map>
#include <span>

#include "ledger/postgres/connection.hpp"

namespace holdpoint::ledger::postgres {

// Change notifications between replicas. NOTIFY is sent after the commit, because a notifying
// transaction holds a cluster-wide lock during its sync, so a notification can be lost. Each one
// carries its chain's batch sequence; a sequence that is skipped, or only polled, is a gap.
class Feed {
 public:
  explicit Feed(Connection& connection) : connection_(connection) {}

  // Returns true if it ran a transaction, which was assigned a transaction id. It sends nothing
  // while no other replica is committing; every replica commits a heartbeat each second.
  bool publish_changes(const Chain& chain, std::span<const RowChange> changes);
  // Records a sequence of this replica's own chain, for which no notification will arrive.
  void record_own_sequence(std::int64_t chain, std::int64_t batch_sequence) {
    own_chain_ = chain;
    sequences_[chain].received = batch_sequence;
  }
  // Compares the received sequences with those that the previous call saw in the database.
  void check_for_gap(std::span<const Chain> chains);
  ChangeBatch take_changes();

 private:
  struct Sequences {
    std::int64_t received = 0, polled = 0;
  };

  Connection& connection_;
  std::map<std::int64_t, Sequences> sequences_;  // by chain number
  std::int64_t own_chain_ = 0;
  int polls_without_peer_ = 0;
  bool is_first_poll_ = true, has_gap_ = false;
};

}  // namespace holdpoint::ledger::postgres
