#pragma once

#include <memory>
#include <string>

#include "ledger/migration.hpp"
#include "ledger/store.hpp"

namespace holdpoint::ledger::postgres {

// `url` is a libpq connection string. Any number of processes may share the database. The store
// reconnects after a failure. Throws StoreFailure.
std::unique_ptr<Store> open_store(const std::string& url, AccessMode access_mode,
                                  const CreateRowConverter& create_converter);

// Whether the server is unreachable, starting or stopping. A wrong password or database is not
// that.
bool is_server_down(const std::string& url);

}  // namespace holdpoint::ledger::postgres
