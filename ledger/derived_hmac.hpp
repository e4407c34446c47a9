#pragma once

#include <mutex>
#include <optional>
#include <string_view>

#include "ledger/ledger.hpp"
#include "policy/base/crypto.hpp"

namespace holdpoint::ledger {

// An HMAC under Ledger::derive_key(purpose). The key is derived on first use, because the ledger
// may open after its users are constructed. Thread-safe.
class DerivedHmac {
 public:
  // `purpose` is a string literal.
  DerivedHmac(const Ledger& ledger, std::string_view purpose)
      : ledger_(ledger), purpose_(purpose) {}

  // Requires Ledger::is_open().
  [[nodiscard]] const Hmac& get_hmac() const {
    std::call_once(is_derived_, [this] { hmac_.emplace(ledger_.derive_key(purpose_)); });
    return *hmac_;
  }

 private:
  const Ledger& ledger_;
  std::string_view purpose_;
  mutable std::once_flag is_derived_;
  mutable std::optional<Hmac> hmac_;
};

}  // namespace holdpoint::ledger
