#pragma once

#include <string>
#include <vector>

#include "gateway/net/task.hpp"
#include "ledger/ledger.hpp"

// Ledger rows that expire at their `due` time: sessions, Slack message ids and outbox entries.
// All replicas share them. A corrupt row is treated as absent.
namespace holdpoint::ttl_store {

// Returns null if the entry is absent or expired, and an error if the ledger is unavailable.
Task<Expected<ledger::RowPtr>> read_entry(ledger::Ledger& ledger, std::string id);

// Returns false if the ledger is unavailable or `id` already exists.
Task<bool> add_entry(ledger::Ledger& ledger, std::string id, std::string text, Duration lifetime);

// Returns no rows if the ledger is unavailable.
Task<std::vector<ledger::RowPtr>> scan_rows(ledger::Ledger& ledger, const ledger::Query& query);

// Returns the new row, or null after a conflict or if the ledger is unavailable.
Task<ledger::RowPtr> replace_row(ledger::Ledger& ledger, ledger::RowPtr before, ledger::Row after);

Task<ledger::CommitStatus> remove_rows(ledger::Ledger& ledger, std::vector<ledger::RowPtr> rows);

// Removes the expired rows of `kind`, and returns their number.
Task<std::size_t> remove_expired_rows(ledger::Ledger& ledger, ledger::Kind kind);

// Removes expired entries once a minute. Never returns.
Task<> run_expiry_loop(ledger::Ledger& ledger);

}  // namespace holdpoint::ttl_store
