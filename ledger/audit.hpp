#pragma once

#include <cstdint>
#include <functional>
#include <string>
#include <vector>

#include "ledger/codec.hpp"
#include "ledger/settings.hpp"
#include "ledger/store.hpp"

// Blocking, read-only access to the audit trail. Safe while gateways are running.
namespace holdpoint::ledger {

struct Finding {
  std::string code;                      // such as "edited" or "missing_row"
  std::int64_t chain = 0, position = 0;  // 0 if not applicable
  std::string message;
};

struct Verification {
  std::vector<Finding> findings;  // the first of each chain, then those of rows; at most 100
  std::int64_t event_count = 0, row_count = 0;
  std::vector<ChainHead> heads;  // valid as `saved_heads` if there are no findings
};

// Checks every chain, row and blob, and that the chains contain `saved_heads`. A row that was
// created with an event must exist, unless it has an event of type "removed".
Expected<Verification> verify_ledger(const Settings& settings,
                                     const std::vector<ChainHead>& saved_heads = {});

// Visits the events that match `filter`. Returns the number of edited events that it omitted.
Expected<std::int64_t> read_audit_trail(const Settings& settings, const EventFilter& filter,
                                        const std::function<void(const LinkedEvent&)>& visit);

}  // namespace holdpoint::ledger
