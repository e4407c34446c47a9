#include "gateway/approval_text/approval_text.hpp"

#include <fmt/format.h>

#include <utility>

#include "gateway/approval_text/escape.hpp"
#include "gateway/approval_text/lookup_text.hpp"
#include "policy/base/ascii.hpp"
#include "policy/body/json.hpp"

namespace holdpoint::approval_text {
namespace {

using policy::Value;

std::string format_field_name(std::string_view name) {
  constexpr std::string_view plain =
      "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789_-.";
  const bool is_plain = !name.empty() && name.find_first_not_of(plain) == std::string_view::npos;
  return is_plain ? std::string(name) : quote_and_escape(name);
}

bool has_children(Value value) {
  return !value.get_items().empty() || !value.get_members().empty();
}

bool is_set(Value value) { return value && value.get_type() != Value::Type::null; }

// Shows nesting by indentation, because full paths would repeat a long name for each child.
void add_tree(Lines& lines, const std::string& name, Value value, const std::string& margin,
              std::string_view indent) {
  if (!has_children(value)) {
    const auto text =
        value.is_string() ? quote_and_escape(value.get_text()) : policy::to_json(value);
    lines.push_back(margin + name + ": " + text);
    return;
  }
  lines.push_back(margin + name + ':');
  const std::string child_margin = margin + std::string(indent);
  std::size_t index = 0;
  for (const Value item : value.get_items()) {
    add_tree(lines, fmt::format("[{}]", index++), item, child_margin, indent);
  }
  for (const auto [key, member] : value.get_members()) {
    add_tree(lines, format_field_name(key), member, child_margin, indent);
  }
}

std::string join_items(Value list) {
  Lines items;
  for (const Value item : list.get_items())
    items.push_back(escape_invisible_characters(item.get_text()));
  return fmt::format("{}", fmt::join(items, ", "));
}

std::string format_budget(Value budget) {
  const auto get_member = [&](std::string_view key) { return get_escaped_member(budget, key); };
  return fmt::format("{}: this call needs {}, and {} of {} remain ({} per {} in {} s){}",
                     get_member("name"),
                     is_set(budget["amount"]) ? get_member("amount") : "an unknown amount",
                     get_member("remaining"), get_member("max"),
                     is_set(budget["sum"]) ? get_member("sum") : "calls", get_member("per"),
                     get_member("window_s"),
                     is_set(budget["suspended_by_restore"]) ? ", suspended by a restore" : "");
}

Lines format_warnings(Value approval) {
  Lines lines = format_lookup_warnings(approval);
  if (is_set(approval["repeats"])) {
    lines.push_back("Warning: this repeats an earlier call, " +
                    get_escaped_member(approval, "repeats") + ".");
  }
  if (approval["restored"].get_text() == "true" && approval["status"].get_text() == "pending") {
    lines.emplace_back(
        "Warning: the ledger was restored from a backup. This call may already have been rejected, "
        "or approved and sent.");
  }
  if (ascii::parse_integer<int>(approval["request_count"].get_text()) > 1) {
    lines.push_back(fmt::format("{} identical requests share this approval. Only one is sent.",
                                approval["request_count"].get_text()));
  }
  for (const Value budget : approval["budgets"].get_items()) {
    if (budget["exceeded"].get_text() == "true")
      lines.push_back("Warning: this exceeds the budget " + format_budget(budget) + '.');
  }
  if (approval["effect"]["unreadable"]) {
    lines.emplace_back("Warning: this approves another call, which could not be read.");
  } else if (approval["effect"]["source"].get_text() == "peer") {
    lines.emplace_back("Warning: what will really happen is as the other agent reports it.");
  }
  for (const Value note : approval["notes"].get_items()) {
    lines.push_back("Warning: " + escape_invisible_characters(note.get_text()));
  }
  if (is_set(approval["problem"]))
    lines.push_back("Problem: " + get_escaped_member(approval, "problem"));
  return lines;
}

Lines format_metadata(Value approval) {
  const auto get_member = [&](std::string_view key) { return get_escaped_member(approval, key); };
  Lines lines{"Status: " + get_member("status")};
  if (!get_member("upstream_status").empty())
    lines[0] += ", the API answered " + get_member("upstream_status");
  if (get_member("status") == "pending") lines[0] += ", until " + get_member("expires_at");
  lines.push_back("Requester: " +
                  (get_member("requester").empty() ? "nobody" : get_member("requester")));
  lines.push_back("Agent: " + get_member("agent"));
  if (has_children(approval["chain"]))
    lines.back() += ", asked by " + join_items(approval["chain"]);
  lines.push_back(fmt::format("Rule: {} #{}, {} priority", get_member("api"), get_member("rule"),
                              get_member("priority")));
  if (is_set(approval["revises"]))
    lines.push_back("Revises approval " + get_member("revises") + ", with the requested changes");
  for (const Value budget : approval["budgets"].get_items()) {
    if (budget["exceeded"].get_text() != "true") lines.push_back("Budget " + format_budget(budget));
  }
  lines.push_back("Approvers: " + join_items(approval["approvers"]));
  if (get_member("quorum") != "1") {
    std::size_t vote_count = 0;
    for (const Value decision : approval["decisions"].get_items()) {
      vote_count += decision["decision"].get_text() == "approve" ? 1 : 0;
    }
    lines.back() += fmt::format(" ({} of {} have approved)", vote_count, get_member("quorum"));
  }
  return lines;
}

Lines format_request(Value approval, std::string_view indent) {
  Lines lines;
  if (!approval["headers"]) return lines;
  for (const auto& [key, title] : {std::pair{"effect", "What will really happen"},
                                   std::pair{"nested", "Approvals that this decides"}}) {
    if (is_set(approval[key])) add_tree(lines, title, approval[key], "", indent);
  }
  lines.push_back(get_escaped_member(approval, "method") + ' ' +
                  get_escaped_member(approval, "path"));
  if (has_children(approval["query"])) add_tree(lines, "Query", approval["query"], "", indent);
  if (approval["body_kind"].get_text() != "empty")
    add_tree(lines, "Body", approval["body"], "", indent);
  if (has_children(approval["headers"]))
    add_tree(lines, "Headers", approval["headers"], "", indent);
  return lines;
}

Lines format_claims(Value approval, std::string_view indent) {
  Lines lines;
  for (const char* key : {"reason", "tool", "run"}) {
    if (!is_set(approval[key])) continue;
    if (lines.empty()) lines.emplace_back("The agent says (unverified):");
    add_tree(lines, key, approval[key], std::string(indent), indent);
  }
  return lines;
}

Lines format_decisions(Value approval) {
  Lines lines;
  for (const Value decision : approval["decisions"].get_items()) {
    const auto get_member = [&](std::string_view key) { return get_escaped_member(decision, key); };
    lines.push_back(fmt::format("Decision: {} by {} ({}) at {}", get_member("decision"),
                                get_member("who"), get_member("via"), get_member("at")));
    if (!get_member("comment").empty())
      lines.back() += ": " + quote_and_escape(decision["comment"].get_text());
  }
  for (const auto [path, value] : approval["changes"].get_members()) {
    add_tree(lines, "Requested change of " + escape_invisible_characters(path), value, "", "");
  }
  if (is_set(approval["revised_by"]))
    lines.push_back("Revised by approval " + get_escaped_member(approval, "revised_by"));
  return lines;
}

}  // namespace

std::string get_escaped_member(Value object, std::string_view key) {
  return is_set(object[key]) ? escape_invisible_characters(object[key].get_text()) : "";
}

policy::Document parse_approvals(std::string_view json) {
  auto document = policy::parse_json(json, 4 * policy::max_document_depth);
  return document ? std::move(*document) : policy::Document();
}

std::string format_title(Value approval) {
  auto summary = get_escaped_member(approval, "summary");
  if (!ascii::trim(summary).empty()) return summary;
  return get_escaped_member(approval, "method") + ' ' + get_escaped_member(approval, "path");
}

ApprovalText format_approval(Value approval, std::string_view indent) {
  return {.title = format_title(approval),
          .warnings = format_warnings(approval),
          .metadata = format_metadata(approval),
          .lookups = format_lookups(approval, indent),
          .request = format_request(approval, indent),
          .claims = format_claims(approval, indent),
          .decisions = format_decisions(approval)};
}

}  // namespace holdpoint::approval_text
