#pragma once

#include <map>
#include <optional>
#include <string>

#include "gateway/config/environment.hpp"
#include "gateway/net/tls_context.hpp"
#include "gateway/telemetry/otlp_encoding.hpp"
#include "policy/base/message.hpp"
#include "policy/base/time.hpp"

namespace holdpoint::runtime {

// The defaults are those of the OpenTelemetry specification.
struct TraceSettings {
  std::string url;
  Headers headers;
  TlsContext::Shared trust;
  telemetry::OtlpEncoding encoding = telemetry::OtlpEncoding::protobuf;
  bool uses_gzip = false;
  Duration timeout{10'000}, schedule_delay{5'000};
  std::size_t max_queue_size = 2048, max_batch_size = 512;
  telemetry::Sampler sampler;
  std::map<std::string, std::string> resource;
};

// Reads the OTEL_* variables. Returns nullopt if they do not enable tracing. An error names the
// variable, and contains no endpoint or header value.
[[nodiscard]] Expected<std::optional<TraceSettings>> read_trace_settings(
    config::Environment environment);

}  // namespace holdpoint::runtime
