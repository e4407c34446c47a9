#include <fmt/core.h>

#include <array>

#include "policy/analysis/diff.hpp"

namespace holdpoint::policy {
namespace {

std::string_view to_string(Change::Effect effect) {
  constexpr std::array<std::string_view, 3> names = {"loosening", "tightening", "neutral"};
  return names[static_cast<std::size_t>(effect)];
}

}  // namespace

std::string format_report(std::span<const Change> changes, ReportFormat format) {
  std::string out;
  if (format == ReportFormat::text) {
    for (const auto& [effect, api, text, example] : changes) {
      out += fmt::format("{:<11} {}: {}\n", to_string(effect), api, text);
      if (!example) continue;
      out += fmt::format("{:<11}   {}: {} -> {}\n", "", format_description(example->call),
                         example->before, example->after);
    }
    if (changes.empty()) return "No change in meaning.\n";
    return out + (has_loosening(changes) ? "The new policy loosens the old one.\n"
                                         : "Nothing is loosened.\n");
  }
  JsonWriter json(out);
  json.begin_object()
      .write_field("loosens", has_loosening(changes))
      .write_key("changes")
      .begin_array();
  for (const auto& [effect, api, text, example] : changes) {
    json.begin_object()
        .write_field("effect", to_string(effect))
        .write_field("api", api)
        .write_field("change", text);
    if (example) {
      write_json(json.write_key("example"), example->call);
      json.write_field("before", example->before).write_field("after", example->after);
    }
    json.end_object();
  }
  json.end_array().end_object();
  return out + '\n';
}

}  // namespace holdpoint::policy
