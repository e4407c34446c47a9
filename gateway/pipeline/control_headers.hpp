#pragma once

#include <string_view>

#include "policy/base/error.hpp"
#include "policy/base/message.hpp"

namespace holdpoint::pipeline {

// A call's Holdpoint-* headers. An absent header is empty.
struct ControlHeaders {
  std::string_view reason, tool, run, call_id, approval_id;
};

// Fails if a header is too long, or is repeated with different values.
[[nodiscard]] Expected<ControlHeaders> parse_control_headers(HeaderViews headers);

}  // namespace holdpoint::pipeline
