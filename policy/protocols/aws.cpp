#include "policy/protocols/aws.hpp"

#include <fmt/format.h>
#include <re2/re2.h>

#include <algorithm>
#include <array>
#include <charconv>

#include "policy/base/encoding.hpp"
#include "policy/base/printable.hpp"
#include "policy/body/form.hpp"
#include "policy/protocols/readers.hpp"

namespace holdpoint::policy {
namespace {

constexpr std::size_t max_s3_key_bytes = 1024;

void add_operation_name(std::string_view name, ProtocolAttributes& attributes) {
  const auto is_name_character = [](char c) { return ascii::is_alnum(c) || c == '-' || c == '_'; };
  std::string& operation = attributes.lenient_rpc_method;
  if (name.empty() || name.size() > 128 || !std::ranges::all_of(name, is_name_character)) {
    set_error(attributes, quote_text(name) + " is not a valid AWS operation name");
  } else if (operation.empty()) {
    operation = name;
  } else if (operation != name) {
    set_error(attributes,
              fmt::format("the call names two AWS operations, {} and {}", operation, name));
  }
}

// Reads "Prefix.Operation". Servers disagree on a list of targets, and on a third part unless the
// prefix is a package name such as com.amazonaws.cloudtrail.
void read_target(std::string_view target, ProtocolAttributes& attributes) {
  static const RE2 prefix_syntax(R"((?:[\w-]+\.|[a-z]+\.[a-z]+\.[\w.-]+\.)?)");
  const auto prefix = target.substr(0, target.rfind('.') + 1);
  if (!RE2::FullMatch({prefix.data(), prefix.size()}, prefix_syntax)) {
    return set_error(attributes, fmt::format("X-Amz-Target {} is not of the form Prefix.Operation",
                                             quote_text(target)));
  }
  add_operation_name(target.substr(prefix.size()), attributes);
}

void read_operation_parameters(std::string_view parameters, ProtocolAttributes& attributes) {
  for_each_parameter(parameters, [&](std::string_view name, std::string_view value) {
    name = ascii::trim(name);
    if (ascii::iequals(name, "Action") || ascii::iequals(name, "Operation")) {
      add_operation_name(value, attributes);
    } else if (ascii::iequals(name, "X-Amz-Target")) {
      read_target(value, attributes);
    }
  });
}

// Returns true if `path` is exactly /service/S/operation/O. A server also accepts a prefix.
bool read_cbor_path(std::string_view path, ProtocolAttributes& attributes) {
  static const RE2 syntax("(?is)(.*)/service/[^/]+/operation/([^/]+)/?");
  std::string prefix, operation;
  if (!RE2::FullMatch(percent_decode(path), syntax, &prefix, &operation)) return false;
  add_operation_name(operation, attributes);
  return prefix.empty();
}

bool has_cbor_body(HeaderViews headers) {
  const auto type = get_media_type(find_header(headers, "Content-Type").value_or(""));
  return ascii::iequals(type, "application/cbor") ||
         ascii::istarts_with(type, "application/x-amz-cbor");
}

}  // namespace

AwsErrorFormat detect_aws_error_format(std::string_view service, std::string_view query,
                                       HeaderViews headers) {
  if (service == "s3") return AwsErrorFormat::s3;
  if (has_cbor_body(headers) || find_header(headers, "Smithy-Protocol"))
    return AwsErrorFormat::cbor;
  if (find_header(headers, "X-Amz-Target")) return AwsErrorFormat::json;
  if (service == "ec2") return AwsErrorFormat::ec2;
  const bool is_form = ascii::istarts_with(find_header(headers, "Content-Type").value_or(""),
                                           "application/x-www-form-urlencoded");
  const bool is_xml = is_form || service == "route53" || service == "cloudfront" ||
                      (has_parameter(query, "Action") && has_parameter(query, "Version"));
  return is_xml ? AwsErrorFormat::query : AwsErrorFormat::json;
}

std::optional<AwsCredentialScope> parse_aws_authorization(std::string_view authorization) {
  constexpr std::string_view label = "Credential=";
  const auto position = authorization.find(label);
  if (!authorization.starts_with("AWS4-") || position == std::string_view::npos)
    return std::nullopt;
  std::string_view rest = authorization.substr(position + label.size());
  std::array<std::string_view, 4> parts;  // key id, date, region, service
  for (auto& part : parts) std::tie(part, rest) = ascii::split_once(rest, '/');
  return AwsCredentialScope{parts[0], parts[2], parts[3]};
}

void read_aws_operation(std::string_view service, std::string_view path, std::string_view query,
                        HeaderViews headers, const BodyView& body, ProtocolAttributes& attributes) {
  const bool is_s3 = service == "s3";
  for (const auto& [name, value] : headers) {
    if (ascii::iequals(name, "X-Amz-Content-Sha256") && ascii::istarts_with(value, "STREAMING-") &&
        !(is_s3 && value == "STREAMING-UNSIGNED-PAYLOAD-TRAILER")) {
      return set_error(
          attributes,
          "the body's chunks are signed with the caller's key, which AWS would reject; "
          "use an https endpoint, or turn off chunked encoding in the client");
    }
    // The header would be evaluated here, and then not forwarded.
    if (ascii::iequals(name, "Connection") && ascii::to_lower(value).contains("amz")) {
      return set_error(attributes, "Connection may not name an X-Amz- header");
    }
    if (!is_s3 && ascii::iequals(name, "X-Amz-Target")) {
      read_target(value, attributes);
    }
  }
  if (is_s3) return;
  const bool is_rpc_path = path == "/" || read_cbor_path(path, attributes);
  read_operation_parameters(query, attributes);
  const BodyType& type = body.get_type();
  if (type.format == BodyType::Format::form || (is_rpc_path && type.untyped)) {
    const bool was_named = !attributes.lenient_rpc_method.empty();
    read_operation_parameters(body.get_bytes(), attributes);
    // Elsewhere `rpc_method` stays empty, so a standing permission would not see this name.
    if (!is_rpc_path && !was_named && !attributes.lenient_rpc_method.empty()) {
      set_error(attributes, "a form with Action must be sent to the path /");
    }
  } else if (is_rpc_path && !body.empty() && !has_cbor_body(headers) &&
             !(type.format == BodyType::Format::json && body.get_json_root())) {
    set_error(attributes, "the body of an AWS operation must be a form, valid JSON or CBOR");
  }
  if (!is_rpc_path) return;
  attributes.rpc_method = attributes.lenient_rpc_method;
  if (attributes.rpc_method.empty()) {
    set_error(attributes, "the call names no AWS operation in X-Amz-Target or Action");
  }
}

std::string_view validate_s3_path(std::string_view path) {
  if (path == "/") return {};
  const auto [bucket, key] = ascii::split_once(path.substr(1), '/');
  const auto is_bucket_character = [](char c) {
    return ascii::is_alnum(c) || c == '.' || c == '-' || c == '_';
  };
  if (bucket.empty() || !ascii::is_alnum(bucket.front()) ||
      !std::ranges::all_of(bucket, is_bucket_character)) {
    return "does not start with a bucket name";
  }
  if (!ascii::is_visible(key) || key.contains('#')) {
    return "has a character that must be percent-encoded";
  }
  // S3 reads %2F as a slash, but a path template would not.
  if (key.contains("%2F") || key.contains("%2f")) return "has %2F; write a slash in a key as /";
  const std::string decoded_key = percent_decode(key);
  if (decoded_key.size() > max_s3_key_bytes || !is_utf8(decoded_key)) {
    return "has a key that is not UTF-8 text of at most 1024 bytes";
  }
  return {};
}

std::optional<std::string> decode_aws_chunks(std::string_view body) {
  std::string decoded;
  decoded.reserve(body.size());
  const auto consume_line_break = [&] {
    if (!body.starts_with("\r\n")) return false;
    body.remove_prefix(2);
    return true;
  };
  while (true) {
    std::size_t size = 0;
    const auto [end, error] = std::from_chars(body.data(), body.data() + body.size(), size, 16);
    body.remove_prefix(static_cast<std::size_t>(end - body.data()));
    if (error != std::errc{} || !consume_line_break() || size > body.size()) return std::nullopt;
    if (size == 0) break;
    decoded.append(body.substr(0, size));
    body.remove_prefix(size);
    if (!consume_line_break()) return std::nullopt;
  }
  static const RE2 trailers(R"((?i)(?:x-amz-checksum-\w+:[ -~]*\n?\r\n)*(?:\r\n)?)");
  if (!RE2::FullMatch({body.data(), body.size()}, trailers)) return std::nullopt;
  return decoded;
}

bool is_aws_idempotency_token(std::string_view name) {
  constexpr std::array<std::string_view, 6> names = {"ClientToken",         "ClientRequestToken",
                                                     "IdempotencyToken",    "X-Amz-Client-Token",
                                                     "X-Amzn-Client-Token", "Client-Token"};
  return std::ranges::any_of(names, [&](auto token) { return ascii::iequals(name, token); });
}

}  // namespace holdpoint::policy
