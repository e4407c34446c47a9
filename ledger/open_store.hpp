#pragma once

#include <memory>
#include <type_traits>

#include "ledger/keyring.hpp"
#include "ledger/postgres/store.hpp"
#include "ledger/settings.hpp"
#include "ledger/sqlite/store.hpp"

namespace holdpoint::ledger {

// `create_converter` is needed only in AccessMode::serve.
inline std::unique_ptr<Store> open_store(const Settings& settings, AccessMode access_mode,
                                         const CreateRowConverter& create_converter = {}) {
  return settings.postgres_url.empty()
             ? sqlite::open_store(settings.path, access_mode, create_converter)
             : postgres::open_store(settings.postgres_url, access_mode, create_converter);
}

// Runs `function(store, keyring)`, which returns an Expected.
template <class Function>
auto with_unlocked_store(const Settings& settings, AccessMode access_mode, Function function) {
  return catch_store_failure([&]() -> std::invoke_result_t<Function, Store&, const Keyring&> {
    const auto store = open_store(settings, access_mode);
    const auto keyring = unlock_keyring(*store, settings, access_mode);
    if (!keyring) return std::unexpected(keyring.error());
    return function(*store, *keyring);
  });
}

}  // namespace holdpoint::ledger
