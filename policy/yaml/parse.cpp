#include "policy/yaml/parse.hpp"

#include <fmt/core.h>

#include <iconv.h>
#include <utf8proc.h>
#include <yaml-cpp/exceptions.h>
#include <yaml-cpp/parser.h>

#include <algorithm>
#include <memory>
#include <sstream>

#include "policy/base/ascii.hpp"
#include "policy/base/bytes.hpp"
#include "policy/base/file.hpp"
#include "policy/base/printable.hpp"
#include "policy/base/unicode.hpp"
#include "policy/yaml/tree_builder.hpp"

namespace holdpoint::yaml {
namespace {

Position get_offset_position(std::string_view text, std::size_t offset) {
  const auto before = text.substr(0, offset);
  return {static_cast<int>(std::ranges::count(before, '\n')) + 1,
          static_cast<int>(offset - before.rfind('\n'))};
}

std::string_view get_line(std::string_view text, int number) {
  for (; number > 1; --number) text = ascii::split_once(text, '\n').second;
  return ascii::split_once(text, '\n').first;
}

std::string format_size_error() { return fmt::format("is larger than {} MiB", max_bytes >> 20U); }

std::string normalize_line_endings(std::string_view text) {
  std::string out;
  out.reserve(text.size() + 1);
  char previous = 0;
  for (const char c : text) {
    if (c != '\n' || previous != '\r') out.push_back(c == '\r' ? '\n' : c);
    previous = c;
  }
  if (!out.ends_with('\n')) out.push_back('\n');
  return out;
}

// `bytes` starts with a byte order mark. Returns nullopt if it is not valid UTF-16.
std::optional<std::string> convert_utf16(std::string bytes) {
  const std::unique_ptr<void, decltype(&iconv_close)> converter(iconv_open("UTF-8", "UTF-16"),
                                                                iconv_close);
  std::string text(2 * bytes.size(), '\0');
  char *input = bytes.data(), *output = text.data();
  std::size_t input_size = bytes.size(), output_size = text.size();
  iconv(converter.get(), &input, &input_size, &output, &output_size);
  if (input_size > 0) return std::nullopt;
  text.resize(text.size() - output_size);
  return text;
}

// Returns the offset of the first NUL or invalid UTF-8 sequence.
std::optional<std::size_t> find_invalid_utf8(std::string_view text) {
  for (std::size_t offset = 0; offset < text.size();) {
    const auto rest = text.substr(offset);
    utf8proc_int32_t code_point = 0;
    const auto size = utf8proc_iterate(as_unsigned_bytes(rest), std::ssize(rest), &code_point);
    if (size < 0 || code_point == 0) return offset;
    offset += static_cast<std::size_t>(size);
  }
  return std::nullopt;
}

// yaml-cpp scans a whole run of opening brackets before it reports the first.
std::optional<std::size_t> find_excessive_nesting(std::string_view text) {
  std::size_t depth = 0;
  for (std::size_t at = 0; at < text.size(); ++at) {
    if (text[at] == '[' || text[at] == '{') ++depth;
    if ((text[at] == ']' || text[at] == '}') && depth > 0) --depth;
    if (depth > 100 * max_depth) return at;
  }
  return std::nullopt;
}

std::optional<YAML::Exception> parse_events(const std::string& text, TreeBuilder& builder) {
  std::istringstream stream(text);
  try {
    YAML::Parser parser(stream);
    while (parser.HandleNextDocument(builder)) {
    }
  } catch (const YAML::Exception& error) {
    return error;
  }
  return std::nullopt;
}

// The parser often reports a malformed `key: value` line only at the following line.
std::string describe_syntax_error(const std::string& message, std::string_view previous,
                                  std::string_view line) {
  namespace messages = YAML::ErrorMsg;
  if (message == messages::TAB_IN_INDENTATION) return std::string(tab_indent);
  if (message == messages::UNKNOWN_ANCHOR || message == messages::ALIAS_NOT_FOUND) {
    return "this alias has no anchor; put quotes around text that starts with *";
  }
  const bool in_brackets = message == messages::END_OF_MAP_FLOW ||
                           message == messages::END_OF_SEQ_FLOW || message == messages::FLOW_END;
  if (!in_brackets && message != messages::END_OF_MAP && message != messages::END_OF_SEQ &&
      message != messages::MAP_VALUE && message != messages::BLOCK_ENTRY &&
      message != messages::UNKNOWN_TOKEN) {
    return escape_unprintable(message);
  }
  if (line.substr(0, line.find_first_not_of(" \t")).find('\t') != line.npos && !in_brackets) {
    return std::string(tab_indent);
  }
  if (line.find("\u00A0") != line.npos) return std::string(no_break_space);
  if (previous.find(":\u00A0") != line.npos) {
    return "the line above has a no-break space after its colon; use a plain space";
  }
  if (line.starts_with("```")) return "remove this Markdown fence, and its partner";
  if (has_curly_quote(line)) return std::string(curly_quotes);
  if (in_brackets) {
    return "a bracket or comma is missing at or before this point; inside brackets, put quotes "
           "around text that has { } [ ] or a comma";
  }
  return message + "; check the indentation, the quotes, and that each key ends in \": \"";
}

}  // namespace

std::optional<std::string> decode_text(std::string_view bytes, Diagnostics& diagnostics) {
  if (bytes.size() > max_bytes) {
    diagnostics.add_message({}, format_size_error());
    return std::nullopt;
  }
  std::optional<std::string> converted;
  if (bytes.starts_with("\xFF\xFE") || bytes.starts_with("\xFE\xFF")) {
    converted = convert_utf16(std::string(bytes));
    if (converted) bytes = *converted;
  }
  if (bytes.starts_with("\uFEFF")) bytes.remove_prefix(3);
  std::string text = normalize_line_endings(bytes);

  if (const auto offset = find_invalid_utf8(text)) {
    diagnostics.add_message(get_offset_position(text, *offset),
                            "this is not UTF-8 text; save the file with the encoding UTF-8");
    return std::nullopt;
  }
  const auto control = std::ranges::find_if(text, [](char c) {
    return policy::is_control(static_cast<unsigned char>(c)) && c != '\n' && c != '\t';
  });
  if (control != text.end()) {
    diagnostics.add_message(
        get_offset_position(text, static_cast<std::size_t>(control - text.begin())),
        "remove the control character " + quote_text({&*control, 1}));
    return std::nullopt;
  }
  return text;
}

std::optional<Node> parse_document(std::string_view bytes, Diagnostics& diagnostics) {
  const auto text = decode_text(bytes, diagnostics);
  if (!text) return std::nullopt;
  if (const auto offset = find_excessive_nesting(*text)) {
    diagnostics.add_message(get_offset_position(*text, *offset),
                            fmt::format("nested more than {} deep", max_depth));
    return std::nullopt;
  }
  // yaml-cpp lets an open quote run to the end of the file, but not past an end marker.
  const std::string marked = *text + "...\n";
  TreeBuilder builder(marked);
  auto error = parse_events(marked, builder);
  if (!error) return builder.take_root();

  if (error->msg == YAML::ErrorMsg::DOC_IN_SCALAR) {
    TreeBuilder lenient(*text);
    parse_events(*text, lenient);
    error.emplace(lenient.get_last_quote(), std::string(unclosed_quote));
  }
  const int last_line = get_offset_position(*text, text->size() - 1).line;
  const Position at{std::min(error->mark.line + 1, last_line), error->mark.column + 1};
  diagnostics.add_message(at, describe_syntax_error(error->msg, get_line(*text, at.line - 1),
                                                    get_line(*text, at.line)));
  return std::nullopt;
}

std::optional<Node> parse_file(const std::filesystem::path& file, Diagnostics& diagnostics) {
  std::error_code unknown;
  if (const auto size = std::filesystem::file_size(file, unknown); !unknown && size > max_bytes) {
    diagnostics.add_message({}, format_size_error());
    return std::nullopt;
  }
  const auto bytes = read_file(file);
  if (bytes) return parse_document(*bytes, diagnostics);
  diagnostics.add_message({}, bytes.error().message);
  return std::nullopt;
}

}  // namespace holdpoint::yaml
