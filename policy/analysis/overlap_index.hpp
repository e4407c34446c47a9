#pragma once

#include <array>
#include <cstdint>
#include <span>
#include <string>
#include <unordered_map>
#include <vector>

#include "policy/model/policy.hpp"

namespace holdpoint::policy {

// An index that excludes most entries that cannot overlap a given entry. An entry has a key in each
// slot that it fixes: a protocol-level name, or a literal path segment. Two entries with different
// keys in one slot do not overlap.
class OverlapIndex {
 public:
  // Entries are numbered from 0 as they are added.
  void add_entry(const Entry& entry);

  // Returns two ascending lists whose union contains every entry that may overlap `entry`.
  using Numbers = std::span<const std::uint32_t>;
  [[nodiscard]] std::pair<Numbers, Numbers> find_candidates(const Entry& entry,
                                                            bool encoded_slashes) const;

  static constexpr std::size_t slot_count = 12;

 private:
  struct Slot {
    std::unordered_map<std::string, std::vector<std::uint32_t>> by_key;
    std::vector<std::uint32_t> keyless;
  };
  // Indexed by `encoded_slashes`.
  std::array<std::array<Slot, slot_count>, 2> slots_;
  std::vector<std::uint32_t> all_;
};

}  // namespace holdpoint::policy
