#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "approval/record.hpp"

// The parameters and results of queries over many approvals.
namespace holdpoint::approvals {

// What the approvers decided, whatever the later status.
enum class DecisionOutcome : std::uint8_t { undecided, approved, rejected };

// An empty member matches every approval.
struct ApprovalFilter {
  std::vector<approval::Status> statuses;
  std::string api, run, id_prefix;
  std::size_t limit = 50;
  std::string cursor;  // `next_cursor` of the previous page with the same filter
  bool content = true;
  bool decidable = false;  // only those that the reader can decide or resolve now

  std::vector<std::string> terms;  // from approval::parse_search_terms()
  std::string agent, requester, decided_by;
  std::optional<DecisionOutcome> decision;
  std::optional<Time> since, until;  // bounds of `created_at`; `until` is exclusive

  // Whether it has a member that no index of the ledger serves.
  [[nodiscard]] bool is_search() const {
    return !terms.empty() || !agent.empty() || !requester.empty() || !decided_by.empty() ||
           decision || since || until;
  }
};

// An approval's contribution to the statistics.
struct OutcomeSample {
  Time created_at;
  DecisionOutcome decision = DecisionOutcome::undecided;
  bool is_expired = false;
  std::optional<Duration> wait;  // from parking to the decision; unset under a standing permission
};

}  // namespace holdpoint::approvals
