#pragma once

#include <string>

#include "ledger/migration.hpp"
#include "ledger/postgres/connection.hpp"

namespace holdpoint::ledger::postgres {

std::string get_session_setup_sql(AccessMode access_mode);

// Checks the format, and in AccessMode::serve creates or migrates the tables in one transaction.
// An advisory lock serializes replicas that start at the same time.
void prepare_schema(Connection& connection, AccessMode access_mode,
                    const std::function<RowConverter()>& create_converter);

// Returns the arguments of the SQL function ledger_commit.
Parameters build_commit_parameters(const Batch& batch);

}  // namespace holdpoint::ledger::postgres
