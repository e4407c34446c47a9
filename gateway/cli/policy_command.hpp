#pragma once

#include <filesystem>
#include <memory>

#include "gateway/cli/command.hpp"
#include "policy/base/report.hpp"
#include "policy/model/policy.hpp"

// Declarations that the subcommands of `holdpoint policy` share.
namespace holdpoint::cli {

Option make_policy_file_option(std::string name);
ReportFormat get_report_format(const Arguments& arguments);

// Prints each line of `error` to standard error and, with --json, as a report on standard output.
Exit report_invalid_input(const Error& error, const Arguments& arguments);
// Returns null if the file is invalid, after reporting its errors.
std::shared_ptr<const policy::Policy> open_policy(const std::filesystem::path& file,
                                                  const Arguments& arguments);

Command make_policy_check_command();
Command make_policy_show_command();
Command make_policy_diff_command();
Command make_policy_explain_command();
Command make_policy_test_command();
Command make_policy_replay_command();
Command make_policy_draft_command();
Command make_policy_approval_command();

}  // namespace holdpoint::cli
