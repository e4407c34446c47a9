#pragma once

#include <cstdint>
#include <span>
#include <string>

#include "gateway/telemetry/tracer.hpp"

namespace holdpoint::telemetry {

enum class OtlpEncoding : std::uint8_t { protobuf, json };

// Returns an ExportTraceServiceRequest. Bytes of a string that are not UTF-8 become `?` in protobuf
// and U+FFFD in JSON, because a collector rejects a whole request for one invalid string.
std::string encode_export_request(OtlpEncoding encoding, std::span<const Attribute> resource,
                                  std::span<const Span> spans);

}  // namespace holdpoint::telemetry
