#pragma once

#include <string>
#include <string_view>

namespace holdpoint::policy {

// Whether `code` is an ISO 4217 code with a minor unit, in either letter case.
bool is_currency_code(std::string_view code);

// Whether payment APIs disagree with ISO 4217 on the minor unit of `code`, by a factor of 100.
bool has_disputed_minor_unit(std::string_view code);

// Formats the integer `amount` of minor units by ISO 4217, as in "$1,250.00" or "KWD 1.250". Falls
// back to format_minor_units() if `amount` is not an integer or `currency` is not a code.
std::string format_money(std::string_view amount, std::string_view currency);

// Labels a numeric `amount` without converting it, as in "500 minor units of ISK". `currency` may
// be empty. Any other `amount`, such as "[redacted]", is returned unchanged.
std::string format_minor_units(std::string_view amount, std::string_view currency);

}  // namespace holdpoint::policy
