#include "gateway/runtime/trace_settings.hpp"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <charconv>
#include <initializer_list>
#include <utility>

#include "gateway/http/message_head.hpp"
#include "policy/base/encoding.hpp"
#include "policy/base/printable.hpp"
#include "policy/base/web_url.hpp"

namespace holdpoint::runtime {
namespace {

// Each method returns a usable value, and keeps the first error.
class OtelVariableReader {
 public:
  explicit OtelVariableReader(config::Environment& environment) : environment_(environment) {}

  std::string read_text(const std::string& name) { return environment_.require_variable(name, {}); }

  // Returns the name of an exporter option's variable. The one for traces has precedence.
  std::string select_exporter_variable(const std::string& option) {
    std::string name = "OTEL_EXPORTER_OTLP_TRACES_" + option;
    return read_text(name).empty() ? "OTEL_EXPORTER_OTLP_" + option : name;
  }

  // The first of `choices` is the default.
  std::string read_choice(const std::string& name,
                          std::initializer_list<std::string_view> choices) {
    std::string value = ascii::to_lower(read_text(name));
    if (std::ranges::contains(choices, std::string_view(value))) return value;
    if (!value.empty()) {
      add_error(name, fmt::format("is {}; expected one of {}", quote_text(value),
                                  fmt::join(choices, ", ")));
    }
    return std::string(*choices.begin());
  }

  template <class Number>
  Number read_number(const std::string& name, Number fallback, Number min, Number max) {
    const std::string text = read_text(name);
    if (text.empty()) return fallback;
    Number value{};
    const auto [end, status] = std::from_chars(text.data(), text.data() + text.size(), value);
    if (status == std::errc() && *end == '\0' && value >= min && value <= max) return value;
    add_error(name,
              fmt::format("is {}; expected a number from {} to {}", quote_text(text), min, max));
    return fallback;
  }

  Duration read_milliseconds(const std::string& name, Duration fallback) {
    return Duration(read_number<Duration::rep>(name, fallback.count(), 1, 3'600'000));
  }

  // Parses "key=value,key=value", with percent-encoded values.
  Headers read_pairs(const std::string& name) {
    Headers pairs;
    const std::string text = read_text(name);
    ascii::for_each_item(text, ',', [&](std::string_view item) {
      const auto [key, value] = ascii::split_once(item, '=');
      Header pair{std::string(ascii::trim(key)), percent_decode(ascii::trim(value))};
      if (!item.contains('=') || pair.name.empty() || !ascii::is_visible(pair.name) ||
          pair.name.contains(':') || !http::is_valid_header_text(pair.value)) {
        add_error(name, "must be a comma-separated list of key=value, without control characters");
      }
      pairs.push_back(std::move(pair));
    });
    return pairs;
  }

  void add_error(std::string_view name, std::string_view message) {
    if (!error) error = Error{fmt::format("{} {}", name, message)};
  }

  std::optional<Error> error;

 private:
  config::Environment& environment_;
};

std::string read_traces_url(OtelVariableReader& reader, const std::string& variable) {
  const std::string text = reader.read_text(variable);
  auto url = parse_web_url(text.empty() ? "http://localhost:4318" : text);
  if (!url) {
    reader.add_error(variable, url.error().message);
    return {};
  }
  if (!variable.contains("_TRACES_")) {
    const std::size_t path_size = std::min(url->target.find('?'), url->target.size());
    const bool has_slash = path_size > 0 && url->target[path_size - 1] == '/';
    url->target.insert(path_size, has_slash ? "v1/traces" : "/v1/traces");
  }
  return url->to_string();
}

telemetry::Sampler read_sampler(OtelVariableReader& reader) {
  const std::string name =
      reader.read_choice("OTEL_TRACES_SAMPLER",
                         {"parentbased_always_on", "parentbased_always_off",
                          "parentbased_traceidratio", "always_on", "always_off", "traceidratio"});
  telemetry::Sampler sampler{name.ends_with("off") ? 0.0 : 1.0, name.starts_with("parentbased")};
  if (name.ends_with("ratio")) {
    sampler.ratio = reader.read_number("OTEL_TRACES_SAMPLER_ARG", 1.0, 0.0, 1.0);
  }
  return sampler;
}

std::map<std::string, std::string> read_resource(OtelVariableReader& reader) {
  std::map<std::string, std::string> resource{{"service.name", "holdpoint"}};
  for (auto& [key, value] : reader.read_pairs("OTEL_RESOURCE_ATTRIBUTES")) {
    resource[key] = std::move(value);
  }
  if (auto name = reader.read_text("OTEL_SERVICE_NAME"); !name.empty()) {
    resource["service.name"] = std::move(name);
  }
  return resource;
}

}  // namespace

Expected<std::optional<TraceSettings>> read_trace_settings(config::Environment environment) {
  OtelVariableReader reader(environment);
  const std::string endpoint_variable = reader.select_exporter_variable("ENDPOINT");
  const std::string exporters = ascii::to_lower(reader.read_text("OTEL_TRACES_EXPORTER"));
  if (ascii::iequals(reader.read_text("OTEL_SDK_DISABLED"), "true") || exporters == "none" ||
      (exporters.empty() && reader.read_text(endpoint_variable).empty())) {
    return std::nullopt;
  }
  if (!exporters.contains("otlp")) reader.read_choice("OTEL_TRACES_EXPORTER", {"otlp", "none"});

  TraceSettings settings{.url = read_traces_url(reader, endpoint_variable),
                         .headers = reader.read_pairs(reader.select_exporter_variable("HEADERS")),
                         .sampler = read_sampler(reader),
                         .resource = read_resource(reader)};
  if (reader.read_choice(reader.select_exporter_variable("PROTOCOL"),
                         {"http/protobuf", "http/json"}) == "http/json") {
    settings.encoding = telemetry::OtlpEncoding::json;
  }
  settings.uses_gzip = reader.read_choice(reader.select_exporter_variable("COMPRESSION"),
                                          {"none", "gzip"}) == "gzip";
  settings.timeout =
      reader.read_milliseconds(reader.select_exporter_variable("TIMEOUT"), settings.timeout);
  settings.schedule_delay =
      reader.read_milliseconds("OTEL_BSP_SCHEDULE_DELAY", settings.schedule_delay);
  constexpr std::size_t max_span_count = 1'000'000;
  settings.max_queue_size = reader.read_number<std::size_t>(
      "OTEL_BSP_MAX_QUEUE_SIZE", settings.max_queue_size, 1, max_span_count);
  settings.max_batch_size =
      std::min(settings.max_queue_size,
               reader.read_number<std::size_t>("OTEL_BSP_MAX_EXPORT_BATCH_SIZE",
                                               settings.max_batch_size, 1, max_span_count));
  const std::string ca_variable = reader.select_exporter_variable("CERTIFICATE");
  if (const std::string ca_file = reader.read_text(ca_variable); !ca_file.empty()) {
    const auto trust = TlsContext::create_client(ca_file);
    if (!trust) reader.add_error(ca_variable, "is unusable: " + trust.error().message);
    settings.trust = trust.value_or(nullptr);
  }
  if (reader.error) return std::unexpected(*reader.error);
  return settings;
}

}  // namespace holdpoint::runtime
