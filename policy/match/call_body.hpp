#pragma once

#include "policy/body/body_view.hpp"
#include "policy/model/policy.hpp"

namespace holdpoint::policy {

// BodyView::decode_body() for a call to `api`. S3 stores a body without interpreting it, so there
// only aws-chunked framing is removed, and content that cannot be decoded is read as bytes.
[[nodiscard]] std::expected<BodyView, HttpError> decode_call_body(
    const Api& api, HeaderViews headers, std::string_view raw,
    std::size_t max_bytes = default_max_body_bytes);

}  // namespace holdpoint::policy
