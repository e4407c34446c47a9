#include "gateway/a2a/relay.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <vector>

#include "policy/base/json_writer.hpp"
#include "policy/body/redacted_request.hpp"
#include "policy/body/redacted_value.hpp"
#include "policy/protocols/a2a.hpp"

namespace holdpoint::a2a {
namespace {

using policy::Value;

// Time reserved for the peer to relay the decision.
constexpr Duration relay_margin = std::chrono::seconds(5);
constexpr std::size_t max_traced_decisions = 8, max_id_size = 200;

std::string format_unreadable_link(std::string_view error) {
  std::string json;
  JsonWriter(json).begin_object().write_field("unreadable", error).end_object();
  return json;
}

// Reads as the caller's requester, so an agent cannot reference another person's approval. Ignores
// an approval that the agent itself parked, since it would misrepresent the peer's call.
Task<std::optional<std::string>> read_from_ledger(const Call& call, std::string id) {
  approval::Principal requester{.kind = approval::Principal::Kind::person,
                                .tenant = call.caller.tenant,
                                .person = call.caller.person};
  if (requester.person.empty()) co_return std::nullopt;
  const auto view =
      co_await call_service(call, &approvals::ApprovalService::get_approval, requester, id);
  if (!view || view->record.caller.actor == call.caller.actor) co_return std::nullopt;
  co_return to_json(*view);
}

std::string get_task_request(const Call& call) {
  std::string json;
  JsonWriter out(json);
  out.begin_object().write_field("jsonrpc", "2.0").write_field("id", "holdpoint");
  out.write_field("method", call.facts.a2a_legacy ? "tasks/get" : "GetTask")
      .write_key("params")
      .begin_object();
  const Value tenant = call.request["params"]["tenant"];
  if (tenant.is_string()) out.write_field("tenant", tenant.get_text());
  out.write_field("id", call.get_message()["taskId"].get_text()).write_field("historyLength", 0);
  out.end_object().end_object();
  return json;
}

// Searches only the status message, since the history also contains the caller's messages.
Value find_in_task(Value task, std::string_view id) {
  const auto is_matching_approval = [&](Value approval) {
    const std::string_view candidate_id = approval["approval_id"].get_text();
    return !candidate_id.empty() && (id.empty() || candidate_id == id) &&
           (approval["path"].is_string() || approval["effect"].is_object());
  };
  std::vector<Value> matches;
  for (const Value part : task["status"]["message"]["parts"].get_items()) {
    const Value data = part["data"];
    if (is_matching_approval(data)) matches.push_back(data);
    if (is_matching_approval(data["approval"])) matches.push_back(data["approval"]);
    for (const Value listed : data["approvals"].get_items()) {
      if (is_matching_approval(listed)) matches.push_back(listed);
    }
  }
  return matches.size() == 1 ? matches.front() : Value();
}

// The chain of approvals that one message decides.
class RelayTrace {
 public:
  explicit RelayTrace(const policy::Redaction& redact) : redact_(redact) {}

  void add_unreadable(std::string_view error) {
    effect_ = format_unreadable_link(error);
    links_.push_back(effect_);
  }

  // Data from a peer is labelled "peer", regardless of its `source` member.
  void add_approval(Value approval, bool from_ledger) {
    const auto link = [&](Value nested) {
      return format_link(nested,
                         from_ledger && nested["source"].get_text() != "peer" ? "ledger" : "peer");
    };
    for (const Value note : approval["notes"].get_items()) {
      // A peer's notes must not be displayed as the gateway's warnings.
      if (from_ledger) add_note(note.get_text());
      if (note.get_text().ends_with(policy::masked_text_note)) add_note(policy::masked_text_note);
    }
    links_.push_back(link(approval));
    effect_ = approval["effect"].is_object() ? link(approval["effect"]) : links_.back();
    for (const Value nested : approval["nested"].get_items()) links_.push_back(link(nested));
    if (const auto expiry = parse_time(approval["expires_at"].get_text())) {
      not_after_ = std::min(not_after_.value_or(Time::max()), *expiry - relay_margin);
    }
  }

  void finish_gate(std::size_t decisions, approvals::GateDetails& gate) {
    if (decisions > 1) {
      effect_ = format_unreadable_link(fmt::format(
          "This message holds {} decisions, so it has no single effect. Read the whole chain.",
          decisions));
    }
    gate.relay = fmt::format(R"({{"effect":{},"nested":[{}]}})", effect_, fmt::join(links_, ","));
    gate.not_after = not_after_;
    for (const std::string& text : notes_)
      gate.approver_view.notes.push_back(std::string(note_prefix) + text);
  }

 private:
  static constexpr std::string_view note_prefix = "Of a call that this sets off: ";

  // A person sees only the outermost approval, so it carries the warnings of the nested ones.
  void add_note(std::string_view note) {
    if (note.starts_with(note_prefix)) note.remove_prefix(note_prefix.size());
    if (std::ranges::count(notes_, note) == 0) notes_.emplace_back(note);
  }

  // Copies an allowlist of members, which excludes `grant`.
  std::string format_link(Value approval, std::string_view source) {
    if (approval["unreadable"]) return format_unreadable_link(approval["unreadable"].get_text());
    std::string json;
    JsonWriter out(json);
    out.begin_object().write_field("source", source);
    for (const std::string_view key :
         {"approval_id", "status", "agent", "requester", "api", "method", "path", "summary",
          "query", "body", "expires_at"}) {
      const policy::RedactedValue shown = policy::redact_value(approval[key], false, redact_);
      if (shown.masks_within_text) add_note(policy::masked_text_note);
      out.write_key(key).write_raw(shown.json);
    }
    out.end_object();
    return json;
  }

  const policy::Redaction& redact_;
  std::string effect_;
  std::vector<std::string> links_, notes_;
  std::optional<Time> not_after_;
};

}  // namespace

Task<> trace_relay(const Call& call, const PeerQuery& query_peer, const policy::Redaction& redact,
                   approvals::GateDetails& gate) {
  const std::vector<Value> decisions = policy::find_decision_data(call.get_message());
  RelayTrace trace(redact);
  std::optional<policy::Document> peer_response;
  for (std::size_t i = 0; i < std::min(decisions.size(), max_traced_decisions); ++i) {
    const std::string id(decisions[i]["approval_id"].get_text());
    if (!id.empty() && id.size() <= max_id_size) gate.decides.push_back(id);
    if (const auto local_approval = co_await read_from_ledger(call, id)) {
      trace.add_approval(parse_wrapped_json(*local_approval).get_root(), true);
      continue;
    }
    if (!peer_response && call.get_message()["taskId"].is_string()) {
      const auto json = co_await query_peer(get_task_request(call));
      peer_response = parse_wrapped_json(json.value_or(""));
    }
    if (const Value matches =
            peer_response ? find_in_task(peer_response->get_root()["result"], id) : Value()) {
      trace.add_approval(matches, false);
    } else {
      trace.add_unreadable(
          "What this decision would set off could not be read, either from this gateway's ledger "
          "or from the peer's task.");
    }
  }
  if (decisions.size() > max_traced_decisions) {
    trace.add_unreadable("The message's further decisions were not looked up.");
  }
  trace.finish_gate(decisions.size(), gate);
}

}  // namespace holdpoint::a2a
