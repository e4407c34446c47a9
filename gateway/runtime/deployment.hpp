#pragma once

#include <expected>
#include <filesystem>
#include <optional>
#include <string>
#include <vector>

#include "gateway/api/settings.hpp"
#include "gateway/approvals/settings.hpp"
#include "gateway/pipeline/config_snapshot.hpp"
#include "gateway/runtime/file_watch.hpp"
#include "ledger/settings.hpp"

namespace holdpoint::runtime {

// The cause of a failed start or reload.
struct LoadError {
  bool invalid_file = false;
  std::string message;
};

// The configuration and every file and variable that it names, validated together.
struct Deployment : pipeline::ConfigSnapshot {
  api::ApiSettings routes;
  ledger::Settings ledger;
  std::string config_text, policy_text, upstream_ca;  // file contents
  TlsContext::Shared trust, agents_tls, approvers_tls;
  std::string metrics_token;
  config::SecretFiles secret_files;
  std::vector<std::filesystem::path> shadow_files;
  std::string shadow_error;  // empty if the shadow policy is unset or has loaded

  // Every file whose change triggers a reload.
  [[nodiscard]] std::vector<std::filesystem::path> list_watched_files() const;
  [[nodiscard]] approvals::Settings build_approval_settings() const;
  // One message for each approval rule whose roles are held by nobody, or by too few people.
  [[nodiscard]] std::vector<std::string> list_approver_warnings() const;
};

// Does not set `urls`. Connection pools, counters and fetched signing keys are reused from
// `previous`. Each file is added to `watch` even if the load fails, so that a fix triggers a
// reload.
std::expected<Deployment, LoadError> load_deployment(const std::filesystem::path& config_file,
                                                     config::Environment environment,
                                                     const Deployment* previous, FileWatch& watch);

// For use after load_deployment() fails, so that no unrelated error delays a revocation. Returns
// `previous` with the keys, people and auditor roles now in its configuration file, and without
// removed issuers. Returns nullopt if those sections are invalid or the file is incomplete.
std::optional<Deployment> reload_identities(const Deployment& previous, FileWatch& watch);

// For use after load_deployment() fails, so that no unrelated error delays a rotation. Returns
// `previous` with the APIs' current secret files, or nullopt if none has a valid new content.
std::optional<Deployment> reload_api_secrets(const Deployment& previous,
                                             config::Environment environment, FileWatch& watch);

}  // namespace holdpoint::runtime
