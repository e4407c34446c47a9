#include "approval/record.hpp"

#include <algorithm>
#include <array>

namespace holdpoint::approval {
namespace {

constexpr std::array<std::string_view, 10> status_names{
    "pending", "approved", "sending", "sent",      "unknown",
    "failed",  "rejected", "expired", "withdrawn", "voided"};

}  // namespace

std::string_view to_string(Status status) {
  return status_names.at(static_cast<std::size_t>(status));
}

std::optional<Status> parse_status(std::string_view name) {
  const auto* const found = std::ranges::find(status_names, name);
  if (found == status_names.end()) return std::nullopt;
  return static_cast<Status>(found - status_names.begin());
}

std::string_view to_string(Decision::Kind kind) {
  constexpr std::array<std::string_view, 5> names{"approve", "reject", "resolve_sent",
                                                  "resolve_failed", "request_changes"};
  return names.at(static_cast<std::size_t>(kind));
}

}  // namespace holdpoint::approval
