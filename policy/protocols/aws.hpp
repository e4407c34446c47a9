#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

#include "policy/base/message.hpp"

namespace holdpoint::policy {

class BodyView;
struct ProtocolAttributes;

// The format in which an AWS client expects an error.
enum class AwsErrorFormat : std::uint8_t { json, cbor, query, ec2, s3 };

// Needs only the request's head, so that it also serves errors that precede the body.
AwsErrorFormat detect_aws_error_format(std::string_view service, std::string_view query,
                                       HeaderViews headers);

// The access key id and credential scope in a SigV4 Authorization header.
struct AwsCredentialScope {
  std::string_view access_key_id, region, service;
};
std::optional<AwsCredentialScope> parse_aws_authorization(std::string_view authorization);

// Sets `lenient_rpc_method` to the operation that the call names, and also `rpc_method` if the call
// goes to the service's RPC path: a REST service ignores such a name, so it must not satisfy an
// allow. Sets `error` if the operation is ambiguous or the call cannot be signed. S3 calls have no
// operation.
void read_aws_operation(std::string_view service, std::string_view path, std::string_view query,
                        HeaderViews headers, const BodyView& body, ProtocolAttributes& attributes);

// Like validate_path() for /BUCKET/KEY, where the key is arbitrary text.
std::string_view validate_s3_path(std::string_view path);

// Removes the framing and trailers of an aws-chunked body. Returns nullopt if it is malformed.
std::optional<std::string> decode_aws_chunks(std::string_view body);

// Whether a parameter, top-level member or header is one that SDKs regenerate for each call.
bool is_aws_idempotency_token(std::string_view name);

}  // namespace holdpoint::policy
