#pragma once

#include <cstdint>
#include <functional>
#include <string_view>

#include "policy/base/error.hpp"
#include "policy/base/http_error.hpp"
#include "policy/body/field.hpp"

// Queries (without their `?`) and form bodies.
namespace holdpoint::policy {

// Some servers split at `;` as well as at `&`, so policy evaluation does too.
enum class FormSeparators : std::uint8_t { ampersand, ampersand_and_semicolon };

// Visits each parameter's form-decoded name and value, split at `&` and at `;`.
void for_each_parameter(std::string_view text,
                        const std::function<void(std::string_view, std::string_view)>& visit);

// Returns `text` without the parameters, split at `&`, whose decoded name and value match.
std::string remove_parameters(
    std::string_view text, const std::function<bool(std::string_view, std::string_view)>& matches);

// `_method` in any case, with or without brackets after it.
bool is_method_override(std::string_view name);
// Whether any parameter of `text` has such a name. Does not build a tree.
bool has_method_override(std::string_view text);

// A field next to a raw `;` is ambiguous. Fails only if the field count or depth limit is exceeded.
[[nodiscard]] std::expected<Fields, HttpError> parse_form(
    std::string_view text, FormSeparators separators = FormSeparators::ampersand_and_semicolon);

// Like parse_form, but exceeding a limit makes every lookup ambiguous.
Fields parse_query(std::string_view query);

}  // namespace holdpoint::policy
