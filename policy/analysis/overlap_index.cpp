#include "policy/analysis/overlap_index.hpp"

#include "policy/analysis/relations.hpp"
#include "policy/base/ascii.hpp"
#include "policy/base/unicode.hpp"
#include "policy/model/glob.hpp"

namespace holdpoint::policy {
namespace {

// An empty key means that the slot is not fixed.
using SlotKeys = std::array<std::string, OverlapIndex::slot_count>;

SlotKeys compute_slot_keys(const Entry& entry, bool encoded_slashes) {
  if (entry.a2a_operation != A2aDecision::none || !entry.implied_rpc_methods.empty()) return {};
  if (entry.is_named()) {
    const auto to_key = [](std::string_view name) { return is_glob(name) ? "" : fold_case(name); };
    return {to_key(get_rpc_method(entry)),
            to_key(entry.graphql ? entry.graphql->field : entry.tool)};
  }
  SlotKeys keys;
  if (!entry.path || entry.path->per_character) return keys;
  std::size_t slot = 2;
  for (const SegmentPattern& segment : entry.path->lenient) {
    if (slot == keys.size() || segment.is_multi_segment ||
        (encoded_slashes && !segment.is_literal()))
      break;
    // The text after a dot may be an extension that another pattern ignores.
    if (segment.is_literal()) keys[slot] = ascii::split_once(segment.literals[0], '.').first;
    ++slot;
  }
  return keys;
}

}  // namespace

void OverlapIndex::add_entry(const Entry& entry) {
  const std::uint32_t number = all_.emplace_back(all_.size());
  for (const bool encoded_slashes : {false, true}) {
    const SlotKeys keys = compute_slot_keys(entry, encoded_slashes);
    for (std::size_t i = 0; i < slot_count; ++i) {
      Slot& slot = slots_[encoded_slashes ? 1 : 0][i];
      (keys[i].empty() ? slot.keyless : slot.by_key[keys[i]]).push_back(number);
    }
  }
}

std::pair<OverlapIndex::Numbers, OverlapIndex::Numbers> OverlapIndex::find_candidates(
    const Entry& entry, bool encoded_slashes) const {
  const SlotKeys keys = compute_slot_keys(entry, encoded_slashes);
  std::pair<Numbers, Numbers> best{{}, all_};
  for (std::size_t i = 0; i < slot_count; ++i) {
    if (keys[i].empty()) continue;
    const Slot& slot = slots_[encoded_slashes ? 1 : 0][i];
    const auto position = slot.by_key.find(keys[i]);
    const Numbers same_key = position == slot.by_key.end() ? Numbers() : position->second;
    if (same_key.size() + slot.keyless.size() < best.first.size() + best.second.size()) {
      best = {same_key, slot.keyless};
    }
  }
  return best;
}

}  // namespace holdpoint::policy
