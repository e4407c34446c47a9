#include "gateway/notifications/slack_card.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <vector>

#include "gateway/approval_text/approval_text.hpp"
#include "policy/base/json_writer.hpp"
#include "policy/base/unicode.hpp"

namespace holdpoint::notifications {
namespace {

using approval_text::Lines;

// Slack's limit is in characters, so a limit in bytes is conservative.
constexpr std::size_t max_section_bytes = 3000;
// Slack is reported to reject messages whose blocks total about 13,000 characters.
constexpr std::size_t max_card_bytes = 10'000;
// Larger content cannot fit in a card, so it is not formatted.
constexpr std::size_t max_content_bytes = 4 * max_card_bytes;
constexpr std::size_t max_title_characters = 150;
constexpr std::size_t max_brief_line_characters = 300;
constexpr std::string_view slack_indent = "\u00A0\u00A0\u00A0\u00A0";

// Slack interprets no markup, mention or emoji in plain_text.
void write_plain(JsonWriter& out, std::string_view text) {
  out.write_key("text").begin_object().write_field("type", "plain_text").write_field("text", text);
  out.write_field("emoji", false).end_object();
}

void write_button(
    JsonWriter& out, std::string_view action, std::string_view label,
    std::initializer_list<std::pair<std::string_view, std::string_view>> extra_fields) {
  out.begin_object().write_field("type", "button").write_field("action_id", action);
  write_plain(out, label);
  for (const auto& [name, value] : extra_fields) out.write_field(name, value);
  out.end_object();
}

void write_buttons(JsonWriter& out, const approval::Record& record, std::string_view link,
                   bool is_full) {
  out.begin_object().write_field("type", "actions").write_key("elements").begin_array();
  if (record.status == approval::Status::pending) {
    const std::string value = record.id + ' ' + record.digest;
    if (is_full) write_button(out, "approve", "Approve", {{"style", "primary"}, {"value", value}});
    write_button(out, "reject", "Reject", {{"style", "danger"}, {"value", value}});
  }
  write_button(out, "open", "Open in the inbox", {{"url", link}});
  out.end_array().end_object();
}

// Each group starts a new section, and continues in further sections at the size limit.
Lines build_sections(std::initializer_list<Lines> groups) {
  Lines sections;
  for (const Lines& group : groups) {
    bool starts_section = true;
    for (const std::string& line : group) {
      if (std::exchange(starts_section, false) ||
          sections.back().size() + line.size() >= max_section_bytes) {
        sections.push_back(line);
      } else {
        sections.back().append("\n").append(line);
      }
    }
  }
  return sections;
}

bool fits_in_card(const Lines& sections) {
  std::size_t total = 0;
  for (const auto& section : sections) {
    if (section.size() > max_section_bytes) return false;
    total += section.size();
  }
  return total <= max_card_bytes;
}

Lines abbreviate_lines(Lines lines) {
  constexpr std::size_t max_line_count = 10;
  if (lines.size() > max_line_count) {
    const auto omitted_count = lines.size() - max_line_count;
    lines.resize(max_line_count);
    lines.push_back(fmt::format("and {} more", omitted_count));
  }
  for (auto& line : lines) line = policy::truncate_text(line, max_brief_line_characters);
  return lines;
}

}  // namespace

std::string escape_slack_markup(std::string_view text) {
  std::string out;
  for (const char c : text) {
    if (c == '&') {
      out += "&amp;";
    } else if (c == '<' || c == '>') {
      out += c == '<' ? "&lt;" : "&gt;";
    } else {
      out += c;
    }
  }
  return out;
}

std::string build_slack_card(const approval::View& view, const SlackMessageReference& message,
                             std::string_view link, CardDetail detail) {
  bool is_full = detail == CardDetail::full_if_possible && !view.get_content().empty() &&
                 view.get_content().size() <= max_content_bytes;
  const auto document =
      approval_text::parse_approvals(to_json(is_full ? view : approval::View{view.record}));
  const auto text = approval_text::format_approval(document.get_root(), slack_indent);
  // A title that may exceed the header's limit is repeated in full below it.
  const bool is_title_short = text.title.size() <= max_title_characters;
  const std::string header_text =
      is_title_short ? text.title : policy::truncate_text(text.title, 70);

  Lines sections = build_sections({is_title_short ? Lines() : Lines{text.title}, text.warnings,
                                   text.metadata, text.lookups, text.request, text.claims});
  is_full = is_full && !text.request.empty() && fits_in_card(sections);
  if (!is_full) {
    sections =
        build_sections({abbreviate_lines(text.warnings),
                        abbreviate_lines(text.metadata),
                        abbreviate_lines(text.lookups),
                        {"This call is too long to show here. Read it whole in the inbox."}});
  }
  for (auto& section : build_sections({abbreviate_lines(text.decisions)}))
    sections.push_back(section);

  std::string json;
  JsonWriter out(json);
  out.begin_object().write_field("channel", message.channel);
  if (!message.ts.empty()) out.write_field("ts", message.ts);
  out.write_field("text", escape_slack_markup("Approval: " + header_text))
      .write_field("parse", "none");
  if (message.ts.empty()) {
    out.write_field("mrkdwn", false)
        .write_field("unfurl_links", false)
        .write_field("unfurl_media", false);
  }
  out.write_key("blocks").begin_array().begin_object().write_field("type", "header");
  write_plain(out, header_text);
  out.end_object();
  for (const auto& section : sections) {
    out.begin_object().write_field("type", "section").write_field("expand", true);
    write_plain(out, section);
    out.end_object();
  }
  write_buttons(out, view.record, link, is_full);
  out.end_array().end_object();
  return json;
}

}  // namespace holdpoint::notifications
