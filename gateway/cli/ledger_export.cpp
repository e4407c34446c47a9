#include "gateway/cli/ledger_export.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <chrono>
#include <map>
#include <ranges>
#include <set>
#include <string>
#include <string_view>
#include <utility>

#include "approval/event_types.hpp"
#include "approval/search_text.hpp"
#include "gateway/cli/client/client.hpp"
#include "gateway/cli/csv.hpp"
#include "gateway/config/config.hpp"
#include "gateway/net/wall_time.hpp"
#include "ledger/audit_export.hpp"
#include "policy/base/ascii.hpp"
#include "policy/base/encoding.hpp"
#include "policy/base/json_writer.hpp"
#include "policy/base/period.hpp"
#include "policy/base/printable.hpp"
#include "policy/base/unicode.hpp"
#include "policy/body/json.hpp"
#include "policy/load/load.hpp"

namespace holdpoint::cli {
namespace {

using ledger::CallDescription;

// An option that selects events by a name.
struct NameOption {
  std::string_view option, noun;
};
constexpr auto name_options = std::to_array<NameOption>({{"--type", "type"},
                                                         {"--api", "API"},
                                                         {"--tenant", "tenant"},
                                                         {"--agent", "agent"},
                                                         {"--requester", "requester"},
                                                         {"--decided-by", "person"}});

class ExportedEvent {
 public:
  ExportedEvent(const ledger::Event& event, const CallDescription& call)
      : event_(event), call_(call) {}

  [[nodiscard]] std::string get_member(std::string_view key) const {
    const policy::Value value = detail_ ? detail_->get_root()[key] : policy::Value();
    return value.is_string() ? std::string(value.get_text()) : "";
  }

  // The `who` of a standing_used event is the requester, but the granter authorized the call.
  [[nodiscard]] std::string get_acting_person() const {
    return get_member(event_.type == "standing_used" ? "granted_by" : "who");
  }

  // Returns the name that `option` compares, or an empty string.
  [[nodiscard]] std::string get_name(std::string_view option) const {
    constexpr auto decision_types = std::to_array<std::string_view>(
        {"voted", "approved", "rejected", "changes_requested", "resolved", "standing_used"});
    if (option == "--type") return event_.type;
    if (option == "--requester") return call_.requester;
    if (option == "--agent") return call_.agent.empty() ? get_member("agent") : call_.agent;
    if (option != "--decided-by") return get_member(option.substr(2));
    return std::ranges::contains(decision_types, event_.type) ? get_acting_person() : "";
  }

  [[nodiscard]] bool has_terms(const std::vector<std::string>& terms) const {
    if (terms.empty()) return true;
    const auto text = policy::fold_nfkc(
        fmt::format("{} {}\n{}\n{}\n{}\n{}", call_.method, percent_decode(call_.path),
                    call_.operation_id, call_.summary, get_member("api"), get_member("comment")));
    return std::ranges::all_of(
        terms, [&](const auto& term) { return approval::contains_term(text, term); });
  }

 private:
  const ledger::Event& event_;
  const CallDescription& call_;
  std::expected<policy::Document, policy::JsonError> detail_ = policy::parse_json(event_.detail);
};

bool contains_caseless(const auto& names, std::string_view name) {
  return std::ranges::any_of(names,
                             [&](const auto& item) { return policy::equals_caseless(item, name); });
}

using NamesByOption = std::map<std::string_view, std::set<std::string>>;

NamesByOption collect_configured_names(const Arguments& arguments) {
  NamesByOption names;
  for (const auto& type : approval::audit_event_types) names["--type"].emplace(type);
  const auto config = config::load_config(arguments.get_value("--config"));
  if (!config) return names;
  const auto add_person = [&](const std::string& name) {
    names["--requester"].insert(name);
    names["--decided-by"].insert(name);
  };
  for (const auto& key : config->keys) {
    names["--tenant"].insert(key.tenant);
    if (key.kind == config::Key::Kind::agent) names["--agent"].insert(key.name);
    if (key.kind == config::Key::Kind::person) add_person(key.name);
    if (key.acts_for != "*") add_person(key.acts_for);
  }
  for (const auto& person : config->people) add_person(person.name);
  if (!arguments.has("--api")) return names;
  if (const auto loaded = policy::load_policy(config->policy)) {
    names["--api"].insert_range((*loaded)->apis | std::views::keys);
  }
  return names;
}

Expected<void> check_names_are_known(const Arguments& arguments, NamesByOption& known_names) {
  constexpr std::size_t max_listed_count = 50;
  for (const auto& [option, noun] : name_options) {
    auto& names = known_names[option];
    names.erase("");
    for (const auto& name : arguments.get_all(option)) {
      if (contains_caseless(names, name)) continue;
      const std::vector<std::string_view> candidates(names.begin(), names.end());
      auto hint = format_suggestion(name, candidates);
      if (hint.empty() && !names.empty() && names.size() <= max_listed_count) {
        hint = fmt::format("; there are {}", fmt::join(names, ", "));
      }
      return std::unexpected(
          Error{fmt::format("{}: neither the audit trail nor the configuration has the {} {}{}",
                            option, noun, quote_text(name), escape_unprintable(hint))});
    }
  }
  return {};
}

// A misspelt name must not look like a period in which nothing happened. A name that is not
// configured, such as that of a removed agent, is valid if any event has it.
Expected<void> validate_names(const Arguments& arguments, const ledger::Settings& settings) {
  auto known_names = collect_configured_names(arguments);
  if (check_names_are_known(arguments, known_names)) return {};
  const auto read = ledger::read_audit_trail(settings, {}, [&](const ledger::LinkedEvent& linked) {
    CallDescription call;
    const ExportedEvent event(linked.event, call);
    if (linked.version == 1) call = {event.get_member("actor"), event.get_member("who")};
    for (const auto& [option, noun] : name_options) {
      if (arguments.has(option)) known_names[option].insert(event.get_name(option));
    }
  });
  if (!read) return std::unexpected(read.error());
  return check_names_are_known(arguments, known_names);
}

Expected<std::string> resolve_subject(const ledger::Settings& settings, std::string_view id) {
  auto prefix = ascii::to_lower(ascii::trim(id));
  if (prefix.size() < short_id_size) {
    return std::unexpected(
        Error{fmt::format("--approval: give at least {} characters of the id", short_id_size)});
  }
  // A complete id is found through an index.
  bool is_complete = false;
  const auto read =
      ledger::read_audit_trail(settings, {.subject = prefix}, [&](auto&) { is_complete = true; });
  if (!read) return std::unexpected(read.error());
  if (is_complete) return prefix;
  const auto subjects = ledger::find_subjects(settings, prefix);
  if (!subjects) return std::unexpected(subjects.error());
  if (subjects->size() == 1) return *subjects->begin();
  return std::unexpected(
      Error{subjects->empty()
                ? "--approval: no approval has an id that begins with " + quote_text(prefix)
                : fmt::format("--approval: several approvals have this id prefix, such as {}",
                              fmt::join(*subjects, ", "))});
}

void print_json_event(const ledger::LinkedEvent& linked, const CallDescription& call) {
  const auto& event = linked.event;
  std::string line;
  JsonWriter json(line);
  json.begin_object().write_field("at", format_time(event.at)).write_field("type", event.type);
  json.write_field_or_null("subject", event.subject);
  json.write_key("detail").write_raw(event.detail.empty() ? "{}" : event.detail);
  json.write_field("chain", linked.head.chain).write_field("event", linked.head.position);
  json.write_field("link", to_hex(linked.head.link)).write_field_or_null("summary", call.summary);
  json.write_field_or_null("agent", call.agent).write_field_or_null("requester", call.requester);
  json.write_field_or_null("method", call.method).write_field_or_null("path", call.path);
  json.end_object();
  fmt::print("{}\n", line);
}

void print_csv_event(const ledger::LinkedEvent& linked, const CallDescription& call,
                     const ExportedEvent& event) {
  print_csv_row({format_time(linked.event.at), linked.event.type, linked.event.subject,
                 event.get_acting_person(), call.summary, event.get_name("--agent"), call.requester,
                 event.get_member("api"), call.method, call.path, event.get_member("tenant"),
                 event.get_member("comment"), linked.event.detail,
                 std::to_string(linked.head.chain), std::to_string(linked.head.position),
                 to_hex(linked.head.link)});
}

}  // namespace

std::vector<Option> list_export_options() {
  constexpr auto many = Option::Arity::many;
  return {{"--since", "From this age (7d), date or RFC 3339 time"},
          {"--until", "Before this age, date or RFC 3339 time"},
          {"--approval", "Of the approval with this id, or its beginning"},
          {"--type", "Of this type, such as approved", many},
          {"--api", "Of calls to this API", many},
          {"--tenant", "Of this tenant", many},
          {"--agent", "Of this agent's calls", many},
          {"--requester", "Of calls made for this person", many},
          {"--decided-by", "This person's decisions", many},
          {"--search", "With these words in the summary, path, API or comment"},
          {"--csv", "Print CSV for a spreadsheet", Option::Arity::none},
          {"--json", "Print JSON lines, which is the default", Option::Arity::none},
          make_config_option()};
}

Exit run_export_command(const Arguments& arguments, const ledger::Settings& settings) {
  const bool is_csv = arguments.has("--csv");
  if (is_csv && arguments.has("--json")) return report_error(Exit::usage, "give --csv or --json");
  const auto period = parse_period(arguments.get_value("--since"), arguments.get_value("--until"),
                                   get_wall_time(), "--");
  if (!period) return report_error(Exit::usage, period.error().message);
  ledger::EventFilter filter{.since = period->since.value_or(Time::min()),
                             .until = period->until.value_or(Time::max())};
  if (const auto valid = validate_names(arguments, settings); !valid) {
    return report_error(Exit::refused, valid.error().message);
  }
  if (arguments.has("--approval")) {
    const auto subject = resolve_subject(settings, arguments.get_value("--approval"));
    if (!subject) return report_error(Exit::refused, subject.error().message);
    filter.subject = *subject;
  }

  std::map<std::string_view, std::vector<std::string>> expected_names;
  for (const auto& [option, noun] : name_options) {
    if (arguments.has(option)) expected_names[option] = arguments.get_all(option);
  }
  const auto types = arguments.get_all("--type");
  const auto terms = approval::parse_search_terms(arguments.get_value("--search"));
  if (is_csv) {
    print_csv_header({"at", "type", "subject", "who", "summary", "agent", "requester", "api",
                      "method", "path", "tenant", "comment", "detail", "chain", "event", "link"});
  }
  bool has_match = false;
  const auto edited_count = ledger::read_described_events(
      settings, filter,
      [&](const auto& event) { return types.empty() || contains_caseless(types, event.type); },
      [&](const ledger::LinkedEvent& linked, const CallDescription& call) {
        const ExportedEvent event(linked.event, call);
        for (const auto& [option, names] : expected_names) {
          if (!contains_caseless(names, event.get_name(option))) return;
        }
        if (!event.has_terms(terms)) return;
        has_match = true;
        is_csv ? print_csv_event(linked, call, event) : print_json_event(linked, call);
      });
  if (!edited_count) return report_error(Exit::refused, edited_count.error().message);
  if (*edited_count == 0) {
    return has_match ? Exit::success : report_error(Exit::success, "no event matches");
  }
  return report_error(
      Exit::refused,
      fmt::format("edited events were omitted ({}): run `holdpoint ledger verify`", *edited_count));
}

}  // namespace holdpoint::cli
