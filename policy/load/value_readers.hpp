#pragma once

#include <cstdint>
#include <limits>
#include <optional>
#include <string>
#include <string_view>

#include "policy/model/policy.hpp"
#include "policy/yaml/fields.hpp"

namespace re2 {
class RE2;
}

// Readers for value types that several keys share. Each returns an empty result if the value is
// absent or invalid, and reports an invalid one.
namespace holdpoint::policy {

// `060` is read as 48, for compatibility with yaml-cpp.
std::optional<std::int64_t> parse_octal(const yaml::Node& node);
std::optional<std::int64_t> read_integer(
    const yaml::Value& value, std::int64_t min,
    std::int64_t max = std::numeric_limits<std::int64_t>::max());
std::string read_string(const yaml::Value& value);  // not blank, a boolean or a number
std::string read_env(const yaml::Value& value);
std::string read_matching(const yaml::Value& value, const re2::RE2& syntax,
                          std::string_view expected_syntax);
const re2::RE2& get_rpc_method_syntax();
bool is_word(std::string_view text);
std::string read_word(const yaml::Value& value);
std::string read_name(const yaml::Value& value);  // not empty, no whitespace
// `allow_holdpoint_prefix` accepts a Holdpoint-* header, for an upstream that is another gateway.
std::string read_header_name(const yaml::Value& value, bool allow_holdpoint_prefix = false);
Methods read_methods(const yaml::Value& value, bool star_allowed);
std::optional<PathTemplate> read_template(const yaml::Value& value);
CallField read_call_field(const yaml::Value& value);
std::optional<Summary> read_summary(const yaml::Value& value);

// Returns the value of `key` if `allowed`. Otherwise reports it, if present, and returns an absent
// value.
yaml::Value get_if_allowed(const yaml::Fields& fields, std::string_view key, bool allowed,
                           std::string_view where);
// As get_if_allowed, and also reports a missing key if `is_required`.
yaml::Value require_if(const yaml::Fields& fields, std::string_view key, bool is_required,
                       std::string_view where);

}  // namespace holdpoint::policy
