#include "gateway/upstream/aws_signer.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <map>
#include <ranges>
#include <vector>

#include "policy/base/encoding.hpp"

namespace holdpoint::upstream {
namespace {

constexpr std::string_view payload_hash_header = "X-Amz-Content-Sha256";

std::string encode_path_segments(std::string_view path) {
  std::string encoded;
  for (const auto segment : path | std::views::split('/')) {
    encoded.append(percent_encode(std::string_view(segment))).push_back('/');
  }
  encoded.pop_back();
  return encoded;
}

// Appends `query` to `target` with each name and value in canonical encoding, and returns the
// sorted form that is signed.
std::string append_encoded_query(std::string_view query, std::string& target) {
  std::vector<std::pair<std::string, std::string>> parameters;
  ascii::for_each_item(query, '&', [&](std::string_view parameter) {
    const auto [raw_name, raw_value] = ascii::split_once(parameter, '=');
    target += parameters.empty() ? '?' : '&';
    const auto& [name, value] = parameters.emplace_back(percent_encode(form_decode(raw_name)),
                                                        percent_encode(form_decode(raw_value)));
    target.append(name).append(parameter.contains('=') ? "=" : "").append(value);
  });
  std::ranges::sort(parameters);
  std::string canonical;
  for (const auto& [name, value] : parameters) {
    canonical.append(canonical.empty() ? "" : "&").append(name).append("=").append(value);
  }
  return canonical;
}

// Returns the headers that AWS requires to be signed, by lower-case name. An intermediary may
// change the others.
std::map<std::string, std::string> select_signed_headers(std::string_view host,
                                                         HeaderViews headers) {
  std::map<std::string, std::string> selected{{"host", std::string(host)}};
  for (const auto& [name, value] : headers) {
    if (!ascii::istarts_with(name, "x-amz-") && !ascii::istarts_with(name, "content-") &&
        !ascii::iequals(name, "smithy-protocol")) {
      continue;
    }
    const auto [position, is_new] = selected.try_emplace(ascii::to_lower(name));
    std::string& joined = position->second;
    if (!is_new) joined += ',';
    for (const char c : ascii::trim(value)) {
      const bool is_space = c == ' ' || c == '\t';
      if (!is_space || !joined.ends_with(' ')) joined += is_space ? ' ' : c;
    }
  }
  return selected;
}

// 20270102T140308Z
std::string format_basic_time(Time time) {
  std::string text = format_time(time);
  text.erase(text.rfind('.'), 4);
  std::erase_if(text, [](char c) { return c == '-' || c == ':'; });
  return text;
}

}  // namespace

Hmac AwsSigner::derive_signing_key(std::string_view date) const {
  if (const auto cached = daily_key_.load(); cached && cached->date == date) return cached->hmac;
  Hmac hmac("AWS4" + settings_.secret_access_key);
  const std::string_view scope[] = {date, settings_.region, settings_.service, "aws4_request"};
  for (const std::string_view part : scope) hmac = Hmac(hmac(part));
  daily_key_ = std::make_shared<const DailyKey>(std::string(date), hmac);
  return hmac;
}

void AwsSigner::sign_request(http::OutboundRequest& request, Time now) const {
  const bool is_s3 = settings_.service == "s3";
  auto& headers = request.headers;
  const auto [path, query] = ascii::split_once(request.target, '?');
  // S3 signs the path encoded once. The other services encode it a second time.
  std::string target = is_s3 ? encode_path_segments(percent_decode(path)) : std::string(path);
  const std::string canonical_path = is_s3 ? target : encode_path_segments(path);
  const std::string canonical_query = append_encoded_query(query, target);
  request.target = request.store_text(target);

  // S3 checks the body against the client's hash, which also declares aws-chunked framing.
  std::string_view payload_hash =
      is_s3 ? find_header(headers, payload_hash_header).value_or("") : "";
  if (payload_hash.empty()) {
    payload_hash = request.streamed_body != nullptr
                       ? "UNSIGNED-PAYLOAD"
                       : request.store_text(to_hex(compute_sha256(request.body)));
  }
  const std::string_view timestamp = request.store_text(format_basic_time(now));
  std::erase_if(headers, [](const HeaderView& header) {
    return ascii::iequals(header.name, payload_hash_header);
  });
  headers.push_back({payload_hash_header, payload_hash});
  headers.push_back({"X-Amz-Date", timestamp});
  if (!settings_.session_token.empty()) {
    headers.push_back({"X-Amz-Security-Token", settings_.session_token});
  }

  std::string header_lines, header_names;
  for (const auto& [name, value] : select_signed_headers(request.authority, headers)) {
    header_lines.append(name).append(":").append(value).append("\n");
    header_names.append(header_names.empty() ? "" : ";").append(name);
  }
  const std::string request_hash =
      to_hex(compute_sha256({request.method, "\n", canonical_path, "\n", canonical_query, "\n",
                             header_lines, "\n", header_names, "\n", payload_hash}));
  const auto date = timestamp.substr(0, 8);
  const auto scope =
      fmt::format("{}/{}/{}/aws4_request", date, settings_.region, settings_.service);
  const std::string signature = to_hex(
      derive_signing_key(date)({"AWS4-HMAC-SHA256\n", timestamp, "\n", scope, "\n", request_hash}));
  const auto authorization =
      fmt::format("AWS4-HMAC-SHA256 Credential={}/{}, SignedHeaders={}, Signature={}",
                  settings_.access_key_id, scope, header_names, signature);
  headers.push_back({"Authorization", request.store_text(authorization)});
}

}  // namespace holdpoint::upstream
