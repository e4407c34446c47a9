#pragma once

#include <cstdint>
#include <filesystem>
#include <string>
#include <string_view>
#include <vector>

#include "gateway/config/config.hpp"
#include "policy/yaml/fields.hpp"

// Readers for the value types of holdpoint.yaml. Each reports an invalid value, and leaves `output`
// unchanged if the value is absent or invalid.
namespace holdpoint::config {

// True for a valid person, agent or tenant name: 1 to 256 bytes of UTF-8, with no control character
// or surrounding whitespace, and not "*".
bool is_name(std::string_view text);

// True if secrets may be sent to the URL: it is https, or its host is private.
bool is_safe_url(std::string_view text);

// Returns the URL at which a local client reaches a listener.
std::string build_listener_url(const Address& address, bool uses_tls);

void read_text(const yaml::Value& value, std::string& output);
void read_env(const yaml::Value& value, std::string& output);
void read_name(const yaml::Value& value, std::string& output);
void read_name_or_star(const yaml::Value& value, std::string& output);
void read_roles(const yaml::Value& value, std::vector<std::string>& output);
void read_api_names(const yaml::Value& value, std::vector<std::string>& output);
void read_count(const yaml::Value& value, std::int64_t min, std::int64_t max, std::size_t& output);
void read_seconds(const yaml::Value& value, std::int64_t min, std::int64_t max, Duration& output);
void read_address(const yaml::Value& value, Address& output);
void read_safe_url(const yaml::Value& value, std::string& output);
// A URL prefix: a query is an error, and a trailing slash is removed.
void read_base_url(const yaml::Value& value, std::string& output);
void read_path(const yaml::Value& value, const std::filesystem::path& directory,
               std::filesystem::path& output);

}  // namespace holdpoint::config
