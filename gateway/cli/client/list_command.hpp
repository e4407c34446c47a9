#pragma once

#include <vector>

#include "gateway/cli/client/client.hpp"
#include "gateway/cli/command.hpp"

// `holdpoint approvals list`.
namespace holdpoint::cli {

std::vector<Option> list_filter_options();
Exit list_approvals(const Client& client, const Arguments& arguments);

}  // namespace holdpoint::cli
