#pragma once

#include <memory>
#include <string_view>

#include "gateway/protocols/links.hpp"
#include "gateway/protocols/message_filter.hpp"
#include "policy/model/policy.hpp"

namespace holdpoint::protocols {

// Whether URLs in the response to `target`, which is relative to the base URL, must be rewritten.
bool needs_url_filter(const policy::Api& api, std::string_view target);

// Returns a filter that rewrites each JSON string which is a URL under the base URL. It streams,
// and changes no other byte. Null unless the response is JSON, JSON lines or an event stream.
std::unique_ptr<ResponseFilter> make_url_filter(HeaderViews response_headers,
                                                const UrlMapping& mapping);

}  // namespace holdpoint::protocols
