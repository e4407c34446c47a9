#include "gateway/telemetry/otlp_encoding.hpp"

#include <algorithm>
#include <array>
#include <utility>

#include "policy/base/encoding.hpp"
#include "policy/base/json_writer.hpp"

namespace holdpoint::telemetry {
namespace {

// A field of opentelemetry/proto/trace/v1/trace.proto, or of a message that it imports.
struct ProtoField {
  unsigned number;
  JsonWriter::Literal json_name;
};

class OtlpJsonWriter {
 public:
  explicit OtlpJsonWriter(JsonWriter& json) : json_(json) {}

  void write_string(const ProtoField& field, std::string_view text) {
    json_.write_field(field.json_name, text);
  }
  void write_id(const ProtoField& field, std::string_view hex) { write_string(field, hex); }
  void write_enum(const ProtoField& field, int value) { json_.write_field(field.json_name, value); }
  void write_int64(const ProtoField& field, std::int64_t value) {
    write_string(field, std::to_string(value));
  }
  void write_fixed64(const ProtoField& field, std::int64_t value) { write_int64(field, value); }
  void write_message(const ProtoField& field, const auto& write_fields) {
    json_.write_key(field.json_name).begin_object();
    write_fields();
    json_.end_object();
  }
  void write_repeated(const ProtoField& field, const auto& items, const auto& write_fields) {
    json_.write_key(field.json_name).begin_array();
    for (const auto& item : items) {
      json_.begin_object();
      write_fields(item);
      json_.end_object();
    }
    json_.end_array();
  }

 private:
  JsonWriter& json_;
};

class OtlpProtobufWriter {
 public:
  explicit OtlpProtobufWriter(std::string& output) : output_(output) {}

  void write_string(const ProtoField& field, std::string_view text) {
    write_message(field, [&] {
      output_ += text;
      if (is_utf8(text)) return;
      const auto is_non_ascii = [](unsigned char byte) { return byte >= 0x80; };
      std::replace_if(output_.end() - std::ssize(text), output_.end(), is_non_ascii, '?');
    });
  }
  void write_id(const ProtoField& field, std::string_view hex) {
    write_message(field, [&] { output_ += from_hex(hex).value_or(""); });
  }
  void write_enum(const ProtoField& field, int value) { write_int64(field, value); }
  void write_int64(const ProtoField& field, std::int64_t value) {
    write_tag(field, WireType::varint);
    output_ += encode_varint(static_cast<std::uint64_t>(value));
  }
  void write_fixed64(const ProtoField& field, std::int64_t value) {
    write_tag(field, WireType::fixed64);
    for (unsigned shift = 0; shift < 64; shift += 8) {
      output_ += static_cast<char>(static_cast<std::uint64_t>(value) >> shift);
    }
  }
  void write_message(const ProtoField& field, const auto& write_fields) {
    write_tag(field, WireType::length_delimited);
    const std::size_t offset = output_.size();
    write_fields();
    output_.insert(offset, encode_varint(output_.size() - offset));
  }
  void write_repeated(const ProtoField& field, const auto& items, const auto& write_fields) {
    for (const auto& item : items) write_message(field, [&] { write_fields(item); });
  }

 private:
  enum class WireType : std::uint8_t { varint, fixed64, length_delimited };

  static std::string encode_varint(std::uint64_t value) {
    std::string bytes;
    for (; value >= 0x80U; value >>= 7U) bytes += static_cast<char>(value | 0x80U);
    bytes += static_cast<char>(value);
    return bytes;
  }
  void write_tag(const ProtoField& field, WireType type) {
    output_ += encode_varint(field.number << 3U | std::to_underlying(type));
  }

  std::string& output_;
};

void write_attributes(auto& writer, unsigned field_number, std::span<const Attribute> attributes) {
  writer.write_repeated({field_number, "attributes"}, attributes, [&](const Attribute& attribute) {
    writer.write_string({1, "key"}, attribute.key);
    writer.write_message({2, "value"}, [&] {
      if (const auto* text = std::get_if<std::string>(&attribute.value)) {
        writer.write_string({1, "stringValue"}, *text);
      } else {
        writer.write_int64({3, "intValue"}, std::get<std::int64_t>(attribute.value));
      }
    });
  });
}

void write_span(auto& writer, const Span& span) {
  using std::chrono::nanoseconds;
  constexpr int status_code_error = 2;
  writer.write_id({1, "traceId"}, std::string_view(span.context.trace_id));
  writer.write_id({2, "spanId"}, std::string_view(span.context.span_id));
  if (span.parent_id) writer.write_id({4, "parentSpanId"}, std::string_view(*span.parent_id));
  writer.write_string({5, "name"}, span.name);
  writer.write_enum({6, "kind"}, std::to_underlying(span.kind));
  writer.write_fixed64({7, "startTimeUnixNano"},
                       nanoseconds(span.start_time.time_since_epoch()).count());
  writer.write_fixed64(
      {8, "endTimeUnixNano"},
      nanoseconds(std::max(span.start_time, span.end_time).time_since_epoch()).count());
  write_attributes(writer, 9, span.attributes);
  if (!span.is_error) return;
  writer.write_message({15, "status"}, [&] { writer.write_enum({3, "code"}, status_code_error); });
}

void write_export_request(auto writer, std::span<const Attribute> resource,
                          std::span<const Span> spans) {
  writer.write_repeated({1, "resourceSpans"}, std::array{resource}, [&](auto attributes) {
    writer.write_message({1, "resource"}, [&] { write_attributes(writer, 1, attributes); });
    writer.write_repeated({2, "scopeSpans"}, std::array{spans}, [&](auto scope_spans) {
      writer.write_message({1, "scope"}, [&] { writer.write_string({1, "name"}, "holdpoint"); });
      writer.write_repeated({2, "spans"}, scope_spans,
                            [&](const Span& span) { write_span(writer, span); });
    });
  });
}

}  // namespace

std::string encode_export_request(OtlpEncoding encoding, std::span<const Attribute> resource,
                                  std::span<const Span> spans) {
  std::string output;
  if (encoding == OtlpEncoding::protobuf) {
    write_export_request(OtlpProtobufWriter(output), resource, spans);
    return output;
  }
  JsonWriter json(output);
  write_export_request(OtlpJsonWriter(json.begin_object()), resource, spans);
  json.end_object();
  return output;
}

}  // namespace holdpoint::telemetry
