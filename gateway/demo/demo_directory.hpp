#pragma once

#include <cstdint>
#include <filesystem>
#include <string>

#include "policy/base/error.hpp"

namespace holdpoint::demo {

// The keys of support-bot, which acts for alice, and of three people.
struct DemoKeys {
  std::string agent, alice, bob, carol;
};

// A temporary directory for the demo's policy, configuration and ledger. The destructor removes it.
class DemoDirectory {
 public:
  DemoDirectory() = default;
  ~DemoDirectory();
  DemoDirectory(const DemoDirectory&) = delete;
  DemoDirectory& operator=(const DemoDirectory&) = delete;

  // Writes the files, with fresh keys. The policy names SHOP_URL and SHOP_KEY.
  [[nodiscard]] Expected<DemoKeys> write_files(std::uint16_t agents_port,
                                               std::uint16_t approvers_port);
  [[nodiscard]] const std::filesystem::path& get_path() const { return path_; }

 private:
  std::filesystem::path path_;
};

}  // namespace holdpoint::demo
