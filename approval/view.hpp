#pragma once

#include <optional>
#include <string>
#include <string_view>

#include "approval/record.hpp"
#include "policy/base/bytes.hpp"
#include "policy/body/redacted_request.hpp"

namespace holdpoint::approval {

// An approval as one reader may see it. The record has no salt, and has its grant only for someone
// who may decide. It has lookups only for such a person and for an auditor, and never for an agent.
struct View {
  Record record;
  // From encode_content(). Null once erased, or when it was not asked for.
  SharedBytes stored_content;

  [[nodiscard]] std::string_view get_content() const {
    return stored_content ? *stored_content : std::string_view();
  }
};

// Returns nothing if `reader` cannot view `record`. A pending one past `expires_at` is expired.
std::optional<View> build_view(const Record& record, const Principal& reader, Time now);
// Builds the view for notifications, which equals an auditor's if `with_lookups`. A webhook's
// receiver may be an agent.
View build_channel_view(const Record& record, Time now, bool with_lookups = false);

// Encodes the large part of a view, which is stored as a blob. `relay` is empty, or a JSON object
// whose members (`effect`, `nested`) join the approval's.
std::string encode_content(const policy::RedactedRequest& card, std::string_view relay);

// The approval object of the HTTP API, as openapi.yaml describes it. Without content it lacks
// `query`, `headers`, `body`, `body_kind` and `notes`.
std::string to_json(const View& view);

}  // namespace holdpoint::approval
