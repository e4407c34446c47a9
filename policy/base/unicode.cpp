#include "policy/base/unicode.hpp"

#include <utf8proc.h>

#include <cstdint>
#include <cstdlib>
#include <cstring>
#include <memory>

#include "policy/base/ascii.hpp"
#include "policy/base/bytes.hpp"
#include "policy/base/check.hpp"

namespace holdpoint::policy {
namespace {

char32_t consume_code_point(std::string_view& text) {
  utf8proc_int32_t c = 0;
  const auto size =
      utf8proc_iterate(as_unsigned_bytes(text), static_cast<utf8proc_ssize_t>(text.size()), &c);
  text.remove_prefix(size > 0 ? static_cast<std::size_t>(size) : 1);
  return size > 0 ? static_cast<char32_t>(c) : U'\uFFFD';
}

// The context-free Unicode mapping of one code point.
class CodePointMapping {
 public:
  CodePointMapping(char32_t c, int options)
      : size_(utf8proc_decompose_char(static_cast<utf8proc_int32_t>(c), code_points_,
                                      std::ssize(code_points_),
                                      static_cast<utf8proc_option_t>(options), nullptr)) {
    HOLDPOINT_CHECK(size_ > 0 && size_ <= std::ssize(code_points_));
  }
  const utf8proc_int32_t* begin() const { return code_points_; }
  const utf8proc_int32_t* end() const { return code_points_ + size_; }

 private:
  utf8proc_int32_t code_points_[32];  // the longest decomposition has 18
  utf8proc_ssize_t size_;
};

std::string map_each_code_point(std::string_view text, int options) {
  if (is_ascii(text)) return ascii::to_lower(text);
  std::string out;
  while (!text.empty()) {
    for (const auto c : CodePointMapping(consume_code_point(text), options))
      append_code_point(out, c);
  }
  return out;
}

std::string map_unicode(std::string_view text, int options) {
  const std::string valid = replace_invalid_utf8(text);
  utf8proc_uint8_t* mapped = nullptr;
  const auto size =
      utf8proc_map(as_unsigned_bytes(valid), static_cast<utf8proc_ssize_t>(valid.size()), &mapped,
                   static_cast<utf8proc_option_t>(options));
  const std::unique_ptr<utf8proc_uint8_t, decltype(&std::free)> owned(mapped, std::free);
  return size < 0 ? valid : std::string(mapped, mapped + size);
}

}  // namespace

void append_code_point(std::string& out, char32_t c) {
  utf8proc_uint8_t bytes[4];
  out.append(bytes, bytes + utf8proc_encode_char(static_cast<utf8proc_int32_t>(c), bytes));
}

std::u32string decode_code_points(std::string_view text) {
  std::u32string out;
  while (!text.empty()) out.push_back(consume_code_point(text));
  return out;
}

std::string replace_invalid_utf8(std::string_view text) {
  std::string valid;
  while (!text.empty()) append_code_point(valid, consume_code_point(text));
  return valid;
}

bool is_ascii(std::string_view text) {
  std::uint64_t all = 0;
  for (std::uint64_t word = 0; text.size() >= sizeof word; text.remove_prefix(sizeof word)) {
    std::memcpy(&word, text.data(), sizeof word);
    all |= word;
  }
  for (const unsigned char byte : text) all |= byte;
  return (all & 0x8080808080808080U) == 0;
}

bool has_whitespace(std::string_view text) {
  while (!text.empty()) {
    if (is_whitespace(consume_code_point(text))) return true;
  }
  return false;
}

std::string truncate_text(std::string_view text, std::size_t max_characters) {
  std::string_view rest = text;
  for (; max_characters > 0 && !rest.empty(); --max_characters) consume_code_point(rest);
  return std::string(text.substr(0, text.size() - rest.size())) + (rest.empty() ? "" : "…");
}

std::string fold_case(std::string_view text) {
  return map_each_code_point(text, UTF8PROC_CASEFOLD);
}

// Returns at the first difference, without folding the rest of the strings.
bool equals_caseless(std::string_view a, std::string_view b) {
  for (; !a.empty() && !b.empty(); a.remove_prefix(1), b.remove_prefix(1)) {
    if (((a.front() | b.front()) & 0x80) != 0) {
      const auto get_initial = [](std::string_view text) {
        return *CodePointMapping(consume_code_point(text), UTF8PROC_CASEFOLD).begin();
      };
      return get_initial(a) == get_initial(b) && fold_case(a) == fold_case(b);
    }
    if (ascii::to_lower(a.front()) != ascii::to_lower(b.front())) return false;
  }
  return a.size() == b.size();
}

std::string fold_per_character(std::string_view text) {
  return map_each_code_point(text, UTF8PROC_DECOMPOSE | UTF8PROC_COMPAT | UTF8PROC_CASEFOLD);
}

std::string fold_nfkc(std::string_view text) {
  if (is_ascii(text)) return ascii::to_lower(text);
  return map_unicode(text, UTF8PROC_STABLE | UTF8PROC_COMPOSE | UTF8PROC_COMPAT |
                               UTF8PROC_CASEFOLD | UTF8PROC_IGNORE);
}

}  // namespace holdpoint::policy
