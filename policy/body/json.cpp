#include "policy/body/json.hpp"

#include <fmt/format.h>
#include <boost/json/basic_parser_impl.hpp>
#include <utility>
#include "policy/base/ascii.hpp"
#include "policy/base/encoding.hpp"
#include "policy/base/unicode.hpp"

namespace holdpoint::policy {
namespace {

// A Document counts its bytes in 32 bits, and may be three times the size of its JSON.
constexpr std::size_t max_json_bytes = std::size_t{1} << 30;
constexpr std::string_view json_bom = "\xEF\xBB\xBF";

class DocumentHandler {
  using Code = boost::system::error_code;
  using Text = boost::json::string_view;
  using Type = Value::Type;

 public:
  static constexpr std::size_t max_object_size = SIZE_MAX, max_array_size = SIZE_MAX,
                               max_key_size = SIZE_MAX, max_string_size = SIZE_MAX;

  explicit DocumentHandler(Document& document) : document_(document) {}

  static bool on_document_begin(Code&) { return true; }
  static bool on_document_end(Code&) { return true; }
  static bool on_comment_part(Text, Code&) { return true; }
  static bool on_comment(Text, Code&) { return true; }
  bool on_object_begin(Code&) { return open_node(Type::object); }
  bool on_object_end(std::size_t, Code&) { return close_node(); }
  bool on_array_begin(Code&) { return open_node(Type::array); }
  bool on_array_end(std::size_t, Code&) { return close_node(); }
  bool on_key_part(Text text, std::size_t, Code&) {
    return append_scalar_chunk(Type::string, text);
  }
  bool on_key(Text text, std::size_t, Code&) { return finish_scalar(Type::string, text); }
  bool on_string_part(Text text, std::size_t, Code&) {
    return append_scalar_chunk(Type::string, text);
  }
  bool on_string(Text text, std::size_t, Code&) { return finish_scalar(Type::string, text); }
  bool on_number_part(Text text, Code&) { return append_scalar_chunk(Type::number, text); }
  bool on_int64(std::int64_t, Text text, Code&) { return finish_scalar(Type::number, text); }
  bool on_uint64(std::uint64_t, Text text, Code&) { return finish_scalar(Type::number, text); }
  bool on_double(double, Text text, Code&) { return finish_scalar(Type::number, text); }
  bool on_bool(bool flag, Code&) { return finish_scalar(Type::boolean, flag ? "true" : "false"); }
  bool on_null(Code&) { return finish_scalar(Type::null, "null"); }

 private:
  bool open_node(Type type) {
    document_.open_node(type);
    return true;
  }
  bool close_node() {
    document_.close_node();
    return true;
  }
  bool append_scalar_chunk(Type type, Text text) {
    if (!std::exchange(in_scalar_, true)) open_node(type);
    document_.append_text({text.data(), text.size()});
    return true;
  }
  bool finish_scalar(Type type, Text text) {
    if (!std::exchange(in_scalar_, false)) open_node(type);
    document_.append_text({text.data(), text.size()});
    return close_node();
  }

  Document& document_;
  bool in_scalar_ = false;
};

// Returns the position of the next lone surrogate escape. `from` must not be inside an escape.
std::size_t find_lone_surrogate(std::string_view json, std::size_t from) {
  const auto is_surrogate = [&](std::size_t position, std::string_view second_digits) {
    return position + 6 <= json.size() && ascii::istarts_with(json.substr(position), "\\ud") &&
           second_digits.find(ascii::to_lower(json[position + 3])) != std::string_view::npos;
  };
  auto position = json.find('\\', from);
  for (; position != std::string_view::npos; position = json.find('\\', position + 2)) {
    if (is_surrogate(position, "89ab") && is_surrogate(position + 6, "cdef")) {
      position += 6;
    } else if (is_surrogate(position, "89abcdef")) {
      break;
    }
  }
  return position;
}

// Boost.JSON reports a lone surrogate as a generic syntax error.
std::string describe_json_error(std::string_view json, std::size_t consumed_bytes,
                                const boost::system::error_code& error) {
  if (const auto position = find_lone_surrogate(json.substr(0, consumed_bytes + 12), 0);
      position <= consumed_bytes) {
    return fmt::format(
        "the escape at byte {} is half of a surrogate pair, as when text is cut inside an emoji; "
        "leave it out or send the whole character",
        position + 1);
  }
  return fmt::format("{} at byte {}", error.message(), consumed_bytes + 1);
}

}  // namespace

bool looks_like_json(std::string_view text) {
  if (text.starts_with(json_bom)) text.remove_prefix(json_bom.size());
  const std::size_t first = text.find_first_not_of(" \t\r\n");
  return first != std::string_view::npos && (text[first] == '{' || text[first] == '[');
}

std::string replace_lone_surrogates(std::string_view json) {
  std::string text(json);
  for (auto position = find_lone_surrogate(json, 0); position < json.size();
       position = find_lone_surrogate(json, position + 2)) {
    text.replace(position + 2, 4, "fffd");
  }
  return text;
}

std::expected<Document, JsonError> parse_json(std::string_view text, std::size_t max_depth) {
  if (text.size() > max_json_bytes) return std::unexpected(JsonError{.message = "over 1 GiB"});
  if (text.starts_with(json_bom)) text.remove_prefix(json_bom.size());
  if (!is_ascii(text) && !is_utf8(text))
    return std::unexpected(JsonError{.message = "it is not UTF-8"});
  Document document;
  document.reserve(text.size() * 3 + Value::head_size);
  boost::json::parse_options options;
  options.max_depth = max_depth;
  options.allow_invalid_utf8 = true;  // validated above, which is faster than for each string
  boost::json::basic_parser<DocumentHandler> parser(options, document);
  boost::system::error_code error;
  const std::size_t consumed_bytes = parser.write_some(false, text.data(), text.size(), error);
  if (!error && consumed_bytes < text.size()) error = boost::json::error::extra_data;
  if (!error) return document;
  return std::unexpected(JsonError{error == boost::json::error::too_deep,
                                   describe_json_error(text, consumed_bytes, error)});
}

void write_json(JsonWriter& out, Value value) {
  if (value.is_object()) {
    out.begin_object();
    for (const Member member : value.get_members())
      write_json(out.write_key(member.key), member.value);
    out.end_object();
  } else if (value.is_array()) {
    out.begin_array();
    for (const Value item : value.get_items()) write_json(out, item);
    out.end_array();
  } else if (value.is_string()) {
    out.write_value(value.get_text());
  } else {
    out.write_raw(value ? value.get_text() : "null");
  }
}

std::string to_json(Value value) {
  std::string text;
  JsonWriter out(text);
  write_json(out, value);
  return text;
}

}  // namespace holdpoint::policy
