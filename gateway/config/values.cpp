#include "gateway/config/values.hpp"

#include <arpa/inet.h>

#include <algorithm>

#include "policy/base/ascii.hpp"
#include "policy/base/encoding.hpp"
#include "policy/base/unicode.hpp"
#include "policy/base/web_url.hpp"
#include "policy/load/load.hpp"
#include "policy/match/base_url.hpp"

namespace holdpoint::config {
namespace {

bool is_ip_address(int family, const std::string& text) {
  in6_addr parsed{};
  return inet_pton(family, text.c_str(), &parsed) == 1;
}

}  // namespace

bool is_name(std::string_view text) {
  const auto is_control = [](unsigned char c) { return policy::is_control(c); };
  return !text.empty() && text.size() <= 256 && text != "*" && ascii::trim(text) == text &&
         std::ranges::none_of(text, is_control) && is_utf8(text);
}

bool is_safe_url(std::string_view text) {
  const auto url = parse_web_url(text);
  return url && (url->tls || policy::is_private_host(url->host));
}

std::string build_listener_url(const Address& address, bool uses_tls) {
  std::string host = address.host == "0.0.0.0" || address.host == "::" ? "localhost" : address.host;
  if (host.contains(':')) host = "[" + host + "]";
  return (uses_tls ? "https://" : "http://") + host + ":" + std::to_string(address.port);
}

void read_text(const yaml::Value& value, std::string& output) {
  output = value.read_nonblank_text().value_or(output);
}

void read_env(const yaml::Value& value, std::string& output) {
  output = value.read_env_name().value_or(output);
}

void read_name(const yaml::Value& value, std::string& output) {
  const auto text = value.read_text();
  if (!text) return;
  if (is_name(*text)) {
    output = *text;
  } else {
    value.report_error(
        "must be a name: 1 to 256 bytes, with no control character or outer blank, not \"*\"");
  }
}

void read_name_or_star(const yaml::Value& value, std::string& output) {
  if (value.has_kind(yaml::Node::Kind::scalar) && value.get_node()->text == "*") {
    output = "*";
  } else {
    read_name(value, output);
  }
}

void read_roles(const yaml::Value& value, std::vector<std::string>& output) {
  for (const auto& item : value.read_list()) {
    std::string role;
    read_name(item, role);
    if (role.starts_with("role:"))
      item.report_error("must be written without \"role:\", which is only for the policy");
    if (policy::has_whitespace(role) || role.find(',') != std::string::npos) {
      item.report_error("must be one role, with no blank or comma");
    }
    output.push_back(std::move(role));
  }
}

void read_api_names(const yaml::Value& value, std::vector<std::string>& output) {
  for (const auto& item : value.read_nonempty_list()) {
    std::string& name = output.emplace_back();
    read_text(item, name);
    if (!name.empty() && !policy::validate_api_name(name).empty()) {
      item.report_error("must be one API's name, as the policy spells it");
    }
  }
}

void read_count(const yaml::Value& value, std::int64_t min, std::int64_t max, std::size_t& output) {
  if (const auto count = value.read_integer(min, max)) output = static_cast<std::size_t>(*count);
}

void read_seconds(const yaml::Value& value, std::int64_t min, std::int64_t max, Duration& output) {
  if (const auto seconds = value.read_integer(min, max)) output = std::chrono::seconds(*seconds);
}

void read_address(const yaml::Value& value, Address& output) {
  const auto text = value.read_text();
  if (!text) return;
  const auto colon = text->rfind(':');
  std::string host = colon == std::string::npos ? "" : text->substr(0, colon);
  if (ascii::iequals(host, "localhost")) host = "127.0.0.1";
  const bool bracketed = host.starts_with('[') && host.ends_with(']');
  if (bracketed) host = host.substr(1, host.size() - 2);
  const auto port = ascii::parse_integer<std::uint16_t>(text->substr(colon + 1));
  if (port && is_ip_address(bracketed ? AF_INET6 : AF_INET, host)) {
    output = {host, *port};
  } else {
    value.report_error(
        "must be an IP address and a port, such as 127.0.0.1:8480 or \"[::1]:8480\"");
  }
}

void read_safe_url(const yaml::Value& value, std::string& output) {
  const auto text = value.read_text();
  if (!text) return;
  if (const auto url = parse_web_url(*text); !url) {
    value.report_error(url.error().message);
  } else if (!is_safe_url(*text)) {
    value.report_error(
        "must be an https URL; http is only for loopback, a single-label host or a .svc host");
  } else {
    output = *text;
  }
}

void read_base_url(const yaml::Value& value, std::string& output) {
  const auto text = value.read_text();
  if (!text) return;
  if (const auto url = parse_url_prefix(*text)) {
    output = url->to_string();
  } else {
    value.report_error(url.error().message);
  }
}

void read_path(const yaml::Value& value, const std::filesystem::path& directory,
               std::filesystem::path& output) {
  const auto text = value.read_nonblank_text();
  if (!text) return;
  if (text->starts_with("~/"))
    value.report_error("cannot begin with ~, which only a shell expands");
  output = directory / *text;
}

}  // namespace holdpoint::config
