#pragma once

#include <cstdint>
#include <filesystem>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "policy/analysis/diff.hpp"
#include "policy/base/error.hpp"
#include "policy/base/report.hpp"
#include "policy/yaml/diagnostics.hpp"

namespace holdpoint::policy {

// A change to one approval rule. An empty member leaves its key unchanged.
struct RuleEdit {
  enum class Action : std::uint8_t { change, add, remove };

  std::string api;
  Action action = Action::change;   // a change to an API with no rule adds one
  std::optional<std::size_t> rule;  // needed to change or remove one of several
  std::vector<std::string> methods, approvers, relayers;
  std::vector<std::string> operations;  // each an operationId, "/path" or "METHOD /path"
  std::string timeout_s, decide_with, quorum;
};

struct EditedPolicy {
  std::string bytes;  // the whole new file, with the old one's BOM and line endings
  std::string changed_lines;
  std::size_t rule = 0;
  std::vector<Change> changes;
  std::vector<yaml::Diagnostic> warnings;
};

struct EditError {
  enum class Cause : std::uint8_t { request, file, layout } cause;
  std::string message;
};

// Writes nothing. The result is a valid policy in which only that rule differs.
[[nodiscard]] std::expected<EditedPolicy, EditError> edit_rule(std::string_view bytes,
                                                               const std::filesystem::path& file,
                                                               const RuleEdit& edit);

// Returns `text`, whose lines end in line feeds, with the BOM and line endings of `original`.
std::string restore_line_endings(std::string_view original, std::string_view text);

std::string format_report(const EditedPolicy& edited, bool written, ReportFormat format);

}  // namespace holdpoint::policy
