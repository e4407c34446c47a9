#pragma once

#include "gateway/config/config.hpp"
#include "gateway/config/environment.hpp"
#include "ledger/settings.hpp"

namespace holdpoint::config {

// Check `environment` before using the result.
inline ledger::Settings read_ledger_settings(const Ledger& ledger, Environment& environment) {
  ledger::Settings settings{.path = ledger.path};
  if (!ledger.postgres_url.empty()) {
    settings.postgres_url = environment.require_secret(ledger.postgres_url, "ledger.postgres_url");
  }
  if (!ledger.key.empty()) settings.key = environment.require_secret(ledger.key, "ledger.key");
  return settings;
}

}  // namespace holdpoint::config
