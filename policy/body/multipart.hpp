#pragma once

#include <string_view>
#include <vector>

#include "policy/base/error.hpp"
#include "policy/base/http_error.hpp"
#include "policy/body/field.hpp"

namespace holdpoint::policy {

inline constexpr std::size_t max_part_header_bytes = std::size_t{16} << 10;
inline constexpr std::size_t max_parts = 10'000;

struct Part {
  std::string_view headers;  // each line with its CRLF
  std::string_view content;
};

// Strict, so that every byte is in exactly one part: no preamble or epilogue, lines that end in
// CRLF, and the boundary nowhere else. MIME parsers recover from such errors in different ways. The
// error is 413 beyond `max_parts`, and otherwise 400.
[[nodiscard]] std::expected<std::vector<Part>, HttpError> split_parts(std::string_view body,
                                                                      std::string_view boundary);

// A plain field is a string. A file, or a part with other headers, is an object of `filename`,
// those headers (`content-type` and so on) and `content`.
[[nodiscard]] std::expected<Fields, HttpError> parse_multipart(std::string_view body,
                                                               std::string_view boundary);

}  // namespace holdpoint::policy
