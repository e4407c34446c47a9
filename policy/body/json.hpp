#pragma once

#include <string>
#include <string_view>

#include "policy/base/error.hpp"
#include "policy/base/json_writer.hpp"
#include "policy/body/document.hpp"

namespace holdpoint::policy {

struct JsonError {
  bool too_deep = false;
  std::string message;  // the cause and the byte offset; never contains the input
};

// Strict JSON, after an optional byte-order mark.
[[nodiscard]] std::expected<Document, JsonError> parse_json(
    std::string_view text, std::size_t max_depth = max_document_depth);

// Whether the first token of `text` is `{` or `[`.
bool looks_like_json(std::string_view text);

// Replaces each lone surrogate escape with U+FFFD. JavaScript produces one when it truncates a
// string. Parsers interpret it differently, so parse_json rejects it.
std::string replace_lone_surrogates(std::string_view json);

// Serializes `value`, preserving duplicate keys and the text of numbers. An absent value is null.
void write_json(JsonWriter& out, Value value);
std::string to_json(Value value);

}  // namespace holdpoint::policy
