#include "policy/analysis/setting_changes.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <set>

#include "policy/analysis/budget_analysis.hpp"
#include "policy/base/printable.hpp"
#include "policy/match/header_filter.hpp"
#include "policy/model/describe.hpp"
#include "policy/model/entries.hpp"
#include "policy/model/policy_hash.hpp"

namespace holdpoint::policy {
namespace {

using Effect = Change::Effect;

Effect to_effect(bool looser) { return looser ? Effect::loosening : Effect::tightening; }

bool has_condition_on_header(const Api& api, std::string_view name) {
  bool found = false;
  for_each_entry(api, [&](const Entry& entry) {
    for (const Condition& condition : entry.when) {
      const CallField& field = condition.field;
      found |= field.source == CallField::Source::header && is_same_header(field.name, name);
    }
  });
  return found;
}

// Any change to a key that is not listed here is a loosening.
Effect classify_change(const Setting& old_setting, const Setting& new_setting, const Api& before,
                       const Api& after) {
  const std::string_view key = old_setting.key;
  if (key.starts_with("timeouts_ms.") || key == "revision" || key == "hold_s" ||
      key == "limits.max_concurrent_sends")
    return Effect::neutral;
  if (key.starts_with("limits.") || key == "pagination.max_page_size") {
    const auto parse_limit = [](const Setting& setting) {
      return ascii::parse_integer<std::uint64_t>(setting.value).value_or(UINT64_MAX);
    };
    return to_effect(parse_limit(new_setting) > parse_limit(old_setting));
  }
  if (key == "allow_http" || key == "encoded_slashes" || key == "idempotency_header" ||
      key == "allow_semicolons" || key == "websocket") {
    return to_effect(!new_setting.value.empty());
  }
  if (key == "rewrite_urls") return Effect::neutral;
  if (key == "pagination.page_size_param") return to_effect(!old_setting.value.empty());
  // If the gateway stops setting the header, the caller can forge it.
  if (key == "requester_header") {
    return to_effect(!old_setting.value.empty() ||
                     has_condition_on_header(after, new_setting.value));
  }
  if (key == "response_secrets")
    return to_effect(!std::ranges::includes(after.response_secrets, before.response_secrets));
  if (key == "redact") {
    return to_effect(!std::ranges::all_of(after.redact.get_names(), [&](const auto& name) {
      return before.redact.is_redacted_name(name);
    }));
  }
  return Effect::loosening;
}

std::set<std::string> collect_summaries(const Api& api) {
  std::set<std::string> texts;
  for_each_entry(api, [&](const Entry& entry) {
    if (entry.summary) texts.insert(entry.summary->text);
  });
  for (const Rule& rule : api.rules) {
    if (rule.summary) texts.insert(rule.summary->text);
  }
  return texts;
}

struct LookupTexts {
  std::set<std::string> lookups, preconditions;
};

// Each text names an operation of its rule, so moving a lookup to another rule is a change.
LookupTexts collect_lookups(const Api& api) {
  LookupTexts texts;
  for (const Rule& rule : api.rules) {
    if (rule.lookups.empty()) continue;
    std::vector<std::string> operations;
    for (const auto& method : rule.methods.get_names())
      operations.push_back(fmt::format("every {}", method));
    for (const Entry& entry : rule.operations) operations.push_back(describe_target(entry));
    for (const Lookup& lookup : rule.lookups) {
      for (const std::string& operation : operations) {
        texts.lookups.insert(fmt::format("{}, on {}", describe_lookup(lookup), operation));
        for (const auto& field : lookup.fields) {
          if (!field.must_not_change) continue;
          texts.preconditions.insert(
              fmt::format("{} of GET {}, on {}", field.path.text, lookup.path.text, operation));
        }
      }
    }
  }
  return texts;
}

void diff_lookups(const Api& before, const Api& after, std::vector<Change>& changes) {
  const LookupTexts old_texts = collect_lookups(before), new_texts = collect_lookups(after);
  const auto add_changes = [&](Effect effect, std::string_view label, const auto& texts,
                               const auto& other_texts) {
    for (const std::string& text : texts) {
      if (other_texts.contains(text)) continue;
      changes.push_back(
          {effect, after.name, fmt::format("{}: {}", label, escape_unprintable(text))});
    }
  };
  add_changes(Effect::loosening, "must_not_change removed", old_texts.preconditions,
              new_texts.preconditions);
  add_changes(Effect::tightening, "must_not_change added", new_texts.preconditions,
              old_texts.preconditions);
  add_changes(Effect::neutral, "lookup removed", old_texts.lookups, new_texts.lookups);
  add_changes(Effect::neutral, "lookup added", new_texts.lookups, old_texts.lookups);
}

}  // namespace

std::vector<Change> diff_settings(const Api& before, const Api& after) {
  std::vector<Change> changes = diff_budgets(before, after);
  const auto old_settings = list_settings(before), new_settings = list_settings(after);
  const auto format_value = [](const Setting& setting) {
    return setting.value.empty() ? "none" : escape_unprintable(setting.value);
  };
  for (std::size_t i = 0; i < old_settings.size(); ++i) {
    if (old_settings[i].value == new_settings[i].value) continue;
    changes.push_back({classify_change(old_settings[i], new_settings[i], before, after), after.name,
                       fmt::format("{}: {} -> {}", new_settings[i].key,
                                   format_value(old_settings[i]), format_value(new_settings[i]))});
  }
  if (before.description != after.description) {
    changes.push_back({Effect::neutral, after.name, "description changed"});
  }
  diff_lookups(before, after, changes);
  const auto old_summaries = collect_summaries(before);
  for (const std::string& summary : collect_summaries(after)) {
    if (old_summaries.contains(summary)) continue;
    changes.push_back({Effect::neutral, after.name,
                       "approvers see a new summary: " + escape_unprintable(summary)});
  }
  return changes;
}

}  // namespace holdpoint::policy
