#pragma once

#include <vector>

#include "gateway/cli/command.hpp"
#include "ledger/settings.hpp"

// `holdpoint ledger export`.
namespace holdpoint::cli {

std::vector<Option> list_export_options();
Exit run_export_command(const Arguments& arguments, const ledger::Settings& settings);

}  // namespace holdpoint::cli
