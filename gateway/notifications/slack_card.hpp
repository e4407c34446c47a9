#pragma once

#include <cstdint>
#include <string>
#include <string_view>

#include "approval/view.hpp"

namespace holdpoint::notifications {

struct SlackMessageReference {
  std::string channel;
  std::string ts;  // empty for a new message
};

enum class CardDetail : std::uint8_t { full_if_possible, brief };

// The arguments of chat.postMessage or chat.update. Only a card that shows the complete call has an
// Approve button. A button's value is the approval's id, a space, and its digest.
std::string build_slack_card(const approval::View& view, const SlackMessageReference& message,
                             std::string_view link, CardDetail detail);

// For a message's `text`, in which Slack would read `<!channel>` as a mention.
std::string escape_slack_markup(std::string_view text);

}  // namespace holdpoint::notifications
