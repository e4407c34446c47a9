#pragma once

#include <filesystem>
#include <span>
#include <string>
#include <vector>

#include "policy/base/json_writer.hpp"
#include "policy/base/report.hpp"
#include "policy/model/policy.hpp"
#include "policy/yaml/diagnostics.hpp"

namespace holdpoint::policy {

// Returns warnings about valid but probably unintended constructs, in file order. `policy` was
// compiled from `root`; OpenAPI paths are relative to `file`.
std::vector<yaml::Diagnostic> lint_policy(const Policy& policy, const yaml::Node& root,
                                          const std::filesystem::path& file);

std::string format_warnings(std::span<const yaml::Diagnostic> warnings);
// Writes the member "warnings" into the current JSON object.
void write_warnings(JsonWriter& json, std::span<const yaml::Diagnostic> warnings);

std::string format_report(const Policy& policy, const std::filesystem::path& file,
                          std::span<const yaml::Diagnostic> warnings, ReportFormat format);

}  // namespace holdpoint::policy
