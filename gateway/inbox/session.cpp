#include "gateway/inbox/session.hpp"

#include <utility>
#include <vector>

#include "gateway/ttl_store/ttl_store.hpp"
#include "policy/base/crypto.hpp"
#include "policy/base/encoding.hpp"
#include "policy/base/serialization.hpp"

namespace holdpoint::inbox {
namespace {

using approval::Principal;

std::string build_session_id(const SessionSecrets& secrets) {
  return "session:" + to_hex(compute_sha256({compute_sha256(secrets.cookie), secrets.proof}));
}

// The settings that an OIDC session depends on. The session ends when they change.
std::string serialize_oidc_settings(const Settings& settings, const Principal& person) {
  const auto& oidc = settings.config.oidc;
  if (!oidc) return {};
  const auto listed = settings.identity->find_person(person.tenant, person.person);
  return serialize(oidc->provider.issuer, oidc->client_id, settings.auditor_roles,
                   listed.value_or(Principal()).roles);
}

std::string write_session(const Settings& settings, const Principal& person,
                          std::string_view key_sha256) {
  return serialize(key_sha256, person.tenant, person.person, person.roles, person.auditor,
                   serialize_oidc_settings(settings, person));
}

std::optional<Principal> read_session(const Settings& settings, std::string_view stored) {
  Principal person{.kind = Principal::Kind::person, .via = "oidc"};
  std::string key_sha256;
  std::string oidc_settings;
  if (!deserialize(stored, key_sha256, person.tenant, person.person, person.roles, person.auditor,
                   oidc_settings)) {
    return std::nullopt;
  }
  if (!key_sha256.empty()) return settings.identity->find_person_by_key(key_sha256);
  if (oidc_settings != serialize_oidc_settings(settings, person)) return std::nullopt;
  return person;
}

}  // namespace

Task<Expected<SessionSecrets>> open_session(ledger::Ledger& ledger, const Settings& settings,
                                            const Principal& person, std::string_view key_sha256) {
  SessionSecrets secrets{to_base64url(generate_random_bytes(32)),
                         to_base64url(generate_random_bytes(32))};
  const bool stored = co_await ttl_store::add_entry(ledger, build_session_id(secrets),
                                                    write_session(settings, person, key_sha256),
                                                    settings.config.session);
  if (!stored) co_return std::unexpected(Error{"the session could not be stored"});
  co_return secrets;
}

Task<Expected<std::optional<Principal>>> find_session(ledger::Ledger& ledger,
                                                      const Settings& settings,
                                                      const SessionSecrets& secrets) {
  const auto entry = co_await ttl_store::read_entry(ledger, build_session_id(secrets));
  if (!entry) co_return std::unexpected(entry.error());
  co_return *entry ? read_session(settings, (*entry)->data) : std::nullopt;
}

Task<Expected<void>> close_session(ledger::Ledger& ledger, const SessionSecrets& secrets) {
  const auto entry = co_await ttl_store::read_entry(ledger, build_session_id(secrets));
  if (!entry) co_return std::unexpected(entry.error());
  if (!*entry) co_return Expected<void>();
  std::vector<ledger::RowPtr> rows{*entry};
  const auto outcome = co_await ttl_store::remove_rows(ledger, std::move(rows));
  if (outcome == ledger::CommitStatus::unavailable)
    co_return std::unexpected(Error{"the session could not be ended"});
  co_return Expected<void>();
}

}  // namespace holdpoint::inbox
