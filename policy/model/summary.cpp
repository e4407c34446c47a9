#include "policy/model/summary.hpp"

#include "policy/base/ascii.hpp"
#include "policy/base/printable.hpp"
#include "policy/model/money.hpp"

namespace holdpoint::policy {
namespace {

Expected<CallField> parse_summary_field(std::string_view text) {
  const auto make_error = [&](const std::string& reason) {
    return std::unexpected(Error{"has " + quote_text(text) + ", which " + reason});
  };
  const auto [source, rest] = ascii::split_once(text, '.');
  if (source != "lookup") {
    auto field = CallField::parse(text);
    if (!field) return make_error(field.error().message);
    return field;
  }
  const auto name = rest.substr(0, rest.find_first_of(".["));
  const auto path_text = rest.substr(name.size());
  auto path = FieldPath::parse_path(path_text.substr(path_text.starts_with('.') ? 1 : 0));
  if (name.empty() || !path) return make_error("must be lookup.NAME.FIELD");
  return CallField{std::string(text), CallField::Source::lookup, std::string(name),
                   std::move(*path)};
}

// `text` is what follows the `|` of a placeholder.
Expected<void> parse_filter(std::string_view text, Summary::TemplatePart& part) {
  const auto [name, untrimmed_argument] = ascii::split_once(text, ':');
  if (ascii::trim(name) != "money") {
    return std::unexpected(Error{"has the unknown filter " + quote_text(ascii::trim(name)) +
                                 "; the only filter is money, as in {body.amount | money: usd}"});
  }
  if (text.contains('|')) return std::unexpected(Error{"has more than one filter on a field"});
  auto argument = ascii::trim(untrimmed_argument);
  if (argument.contains('.')) {
    auto field = parse_summary_field(argument);
    if (!field) return std::unexpected(field.error());
    part.currency_field = std::move(*field);
    return {};
  }
  if (argument.size() > 2 && argument.front() == argument.back() &&
      (argument.front() == '"' || argument.front() == '\'')) {
    argument = argument.substr(1, argument.size() - 2);
  }
  if (!is_currency_code(argument)) {
    return std::unexpected(Error{"has money with the currency " + quote_text(argument) +
                                 "; write an ISO 4217 code or a field, as in {body.amount | money: "
                                 "usd} or {body.amount | money: body.currency}"});
  }
  part.currency_code = argument;
  return {};
}

}  // namespace

Expected<Summary> Summary::parse(std::string_view text) {
  Summary summary{.text = std::string(text), .parts = {{}}};
  while (!text.empty()) {
    const bool is_escaped_brace = text.starts_with("{{") || text.starts_with("}}");
    if (is_escaped_brace || (text.front() != '{' && text.front() != '}')) {
      summary.parts.back().literal += text.front();
      text.remove_prefix(is_escaped_brace ? 2 : 1);
      continue;
    }
    const auto end = text.find('}');
    if (end == 0 || end == std::string_view::npos) {
      return std::unexpected(
          Error{"has a brace with no partner; write {{ or }} for a brace itself"});
    }
    const auto placeholder = text.substr(1, end - 1);
    const auto [name, filter] = ascii::split_once(placeholder, '|');
    auto field = parse_summary_field(ascii::trim(name));
    if (!field) return std::unexpected(field.error());
    if (placeholder.contains('|')) {
      const auto parsed = parse_filter(filter, summary.parts.back());
      if (!parsed) return std::unexpected(parsed.error());
    }
    summary.parts.back().field = std::move(*field);
    summary.parts.emplace_back();
    text.remove_prefix(end + 1);
  }
  return summary;
}

}  // namespace holdpoint::policy
