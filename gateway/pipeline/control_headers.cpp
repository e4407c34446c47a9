#include "gateway/pipeline/control_headers.hpp"

#include <fmt/format.h>

#include <array>

namespace holdpoint::pipeline {
namespace {

struct ControlHeaderSpec {
  std::string_view name;
  std::string_view ControlHeaders::* value;
  std::size_t max_size;
};

constexpr std::array<ControlHeaderSpec, 5> control_header_specs{{
    {"Holdpoint-Reason", &ControlHeaders::reason, 8192},
    {"Holdpoint-Tool", &ControlHeaders::tool, 512},
    {"Holdpoint-Run", &ControlHeaders::run, 512},
    {"Holdpoint-Call", &ControlHeaders::call_id, 512},
    {"Holdpoint-Approval", &ControlHeaders::approval_id, 512},
}};

}  // namespace

Expected<ControlHeaders> parse_control_headers(HeaderViews headers) {
  ControlHeaders control_headers;
  for (const auto& [name, value] : headers) {
    if (!ascii::istarts_with(name, "Holdpoint-")) continue;
    for (const auto& spec : control_header_specs) {
      if (!ascii::iequals(name, spec.name)) continue;
      auto& field = control_headers.*spec.value;
      if (!field.empty() && field != value)
        return std::unexpected(Error{fmt::format("{} is given twice.", spec.name)});
      if (value.size() > spec.max_size) {
        return std::unexpected(
            Error{fmt::format("{} is over the limit of {} bytes.", spec.name, spec.max_size)});
      }
      field = value;
    }
  }
  return control_headers;
}

}  // namespace holdpoint::pipeline
