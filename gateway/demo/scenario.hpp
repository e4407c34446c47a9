#pragma once

#include <filesystem>
#include <string>

#include "gateway/demo/demo_directory.hpp"

namespace holdpoint::demo {

struct DemoEndpoints {
  std::string agents_url, approvers_url;
  std::filesystem::path directory;
};

// Sends one gated call through a running gateway and prints each response. Then parks three more
// calls and prints instructions. Fails on any unexpected response.
[[nodiscard]] Expected<void> run_scenario(const DemoEndpoints& endpoints, const DemoKeys& keys);

}  // namespace holdpoint::demo
