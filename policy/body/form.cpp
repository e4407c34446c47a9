#include "policy/body/form.hpp"

#include <ranges>
#include <vector>

#include "policy/base/ascii.hpp"
#include "policy/base/encoding.hpp"
#include "policy/body/form_tree.hpp"

namespace holdpoint::policy {
namespace {

struct RawParameter {
  std::string_view name, value;
  bool is_next_to_semicolon;
};

// Stops at the first parameter for which `predicate` is true.
template <class Predicate>
bool has_matching_parameter(std::string_view text, FormSeparators separators, Predicate predicate) {
  while (!text.empty()) {
    auto [pair, remaining_pairs] = ascii::split_once(text, '&');
    const bool has_semicolon = pair.find(';') != std::string_view::npos;
    while (!pair.empty()) {
      const auto [parameter, rest] = ascii::split_once(
          pair, separators == FormSeparators::ampersand_and_semicolon ? ';' : '&');
      const auto [name, value] = ascii::split_once(parameter, '=');
      if (!parameter.empty() && predicate(RawParameter{name, value, has_semicolon})) return true;
      pair = rest;
    }
    text = remaining_pairs;
  }
  return false;
}

}  // namespace

void for_each_parameter(std::string_view text,
                        const std::function<void(std::string_view, std::string_view)>& visit) {
  has_matching_parameter(text, FormSeparators::ampersand_and_semicolon,
                         [&](const RawParameter& parameter) {
                           visit(form_decode(parameter.name), form_decode(parameter.value));
                           return false;
                         });
}

std::string remove_parameters(
    std::string_view text, const std::function<bool(std::string_view, std::string_view)>& matches) {
  std::string remaining;
  for (const auto parameter : text | std::views::split('&')) {
    const auto [name, value] = ascii::split_once(std::string_view(parameter), '=');
    if (matches(form_decode(name), form_decode(value))) continue;
    remaining.append(std::string_view(parameter)).push_back('&');
  }
  if (!remaining.empty()) remaining.pop_back();
  return remaining;
}

bool is_method_override(std::string_view name) {
  return ascii::iequals(get_top_level_name(name), "_method");
}

bool has_method_override(std::string_view text) {
  return has_matching_parameter(
      text, FormSeparators::ampersand_and_semicolon, [](const RawParameter& parameter) {
        constexpr std::string_view first_characters = "_%+[] ";
        const std::string_view name = parameter.name;
        return !name.empty() && first_characters.find(name.front()) != std::string_view::npos &&
               is_method_override(form_decode(name));
      });
}

std::expected<Fields, HttpError> parse_form(std::string_view text, FormSeparators separators) {
  FormTree tree;
  std::vector<std::string_view> values;
  std::optional<HttpError> error;
  has_matching_parameter(text, separators, [&](const RawParameter& parameter) {
    const std::string name = form_decode(parameter.name);
    if (parameter.is_next_to_semicolon) tree.mark_ambiguous(name);
    values.push_back(parameter.value);
    error = tree.add_field(name);
    return error.has_value();
  });
  if (error) return std::unexpected(*error);
  return std::move(tree).build_fields([&](Document& document, std::size_t field) {
    document.add_string(form_decode(values[field]));
  });
}

Fields parse_query(std::string_view query) {
  auto fields = parse_form(query);
  return fields ? std::move(*fields) : Fields{.from_form = true, .is_ambiguous = true};
}

}  // namespace holdpoint::policy
