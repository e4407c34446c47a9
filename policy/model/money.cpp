#include "policy/model/money.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <optional>
#include <utility>

#include "policy/base/ascii.hpp"

namespace holdpoint::policy {
namespace {

// The ISO 4217 codes, indexed by their number of decimal places.
constexpr std::array<std::string_view, 5> codes_by_exponent = {
    "BIF CLP DJF GNF ISK JPY KMF KRW PYG RWF UGX UYI VND VUV XAF XOF XPF", "",
    "AED AFN ALL AMD ANG AOA ARS AUD AWG AZN BAM BBD BDT BGN BMD BND BOB BOV BRL BSD BTN BWP "
    "BYN BZD CAD CDF CHE CHF CHW CNY COP COU CRC CUC CUP CVE CZK DKK DOP DZD EGP ERN ETB EUR "
    "FJD FKP GBP GEL GHS GIP GMD GTQ GYD HKD HNL HRK HTG HUF IDR ILS INR IRR JMD KES KGS KHR "
    "KPW KYD KZT LAK LBP LKR LRD LSL MAD MDL MGA MKD MMK MNT MOP MRU MUR MVR MWK MXN MXV MYR "
    "MZN NAD NGN NIO NOK NPR NZD PAB PEN PGK PHP PKR PLN QAR RON RSD RUB SAR SBD SCR SDG SEK "
    "SGD SHP SLE SLL SOS SRD SSP STN SVC SYP SZL THB TJS TMT TOP TRY TTD TWD TZS UAH USD USN "
    "UYU UZS VED VES WST XCD XCG YER ZAR ZMW ZWG ZWL ",
    "BHD IQD JOD KWD LYD OMR TND", "CLF UYW"};

// A symbol is used only for the currency that it usually means.
constexpr std::array<std::pair<std::string_view, std::string_view>, 6> currency_symbols = {
    {{"USD", "$"}, {"EUR", "€"}, {"GBP", "£"}, {"JPY", "¥"}, {"INR", "₹"}, {"KRW", "₩"}}};

bool is_decimal_digit(char c) { return c >= '0' && c <= '9'; }

// Returns the element of the space-separated `codes` that equals `code` in any case, or "".
std::string_view find_code(std::string_view codes, std::string_view code) {
  for (std::size_t offset = 0; offset < codes.size(); offset += 4) {
    if (ascii::iequals(codes.substr(offset, 3), code)) return codes.substr(offset, 3);
  }
  return {};
}

struct Currency {
  std::string_view code;  // in upper case
  std::size_t exponent = 0;
};

std::optional<Currency> find_currency(std::string_view code) {
  for (std::size_t exponent = 0; exponent < codes_by_exponent.size(); ++exponent) {
    const auto found = find_code(codes_by_exponent.at(exponent), code);
    if (!found.empty()) return Currency{found, exponent};
  }
  return std::nullopt;
}

std::string format_currency_prefix(std::string_view code) {
  for (const auto& [symbol_code, symbol] : currency_symbols) {
    if (symbol_code == code) return std::string(symbol);
  }
  return std::string(code) + ' ';
}

}  // namespace

bool is_currency_code(std::string_view code) { return find_currency(code).has_value(); }

// Stripe counts ISK and UGX in hundredths, and MGA in whole units.
bool has_disputed_minor_unit(std::string_view code) {
  return !find_code("ISK MGA UGX", code).empty();
}

std::string format_money(std::string_view amount, std::string_view currency) {
  const bool is_negative = amount.starts_with('-');
  std::string digits(amount.substr(is_negative ? 1 : 0));
  const auto found = find_currency(currency);
  // Some servers read a leading zero as octal.
  if (!found || digits.empty() || !std::ranges::all_of(digits, is_decimal_digit) ||
      (digits.size() > 1 && digits.front() == '0')) {
    return format_minor_units(amount, currency);
  }
  if (digits.size() <= found->exponent) digits.insert(0, found->exponent + 1 - digits.size(), '0');
  std::size_t position = digits.size() - found->exponent;
  if (found->exponent > 0) digits.insert(position, 1, '.');
  while (position > 3) {
    position -= 3;
    digits.insert(position, 1, ',');
  }
  return fmt::format("{}{}{}", is_negative ? "-" : "", format_currency_prefix(found->code), digits);
}

std::string format_minor_units(std::string_view amount, std::string_view currency) {
  if (amount.empty() || !is_decimal_digit(amount.back())) return std::string(amount);
  const auto found = find_currency(currency);
  return fmt::format("{} minor units{}{}", amount, currency.empty() ? "" : " of ",
                     found ? found->code : currency);
}

}  // namespace holdpoint::policy
