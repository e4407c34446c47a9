#pragma once

#include <functional>
#include <memory>
#include <string>
#include <string_view>

#include "gateway/protocols/message_filter.hpp"

namespace holdpoint::protocols {

// Appends `make_suffix(id)` to each non-empty `id` field of an event stream, and delays no bytes.
std::unique_ptr<ResponseFilter> make_event_id_filter(
    std::function<std::string(std::string_view id)> make_suffix);

}  // namespace holdpoint::protocols
