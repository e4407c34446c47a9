#include "policy/base/encoding.hpp"

#include <openssl/evp.h>
#include <utf8proc.h>

#include <algorithm>
#include <boost/algorithm/hex.hpp>
#include <boost/url/encode.hpp>
#include <boost/url/grammar/hexdig_chars.hpp>
#include <boost/url/rfc/unreserved_chars.hpp>

#include "policy/base/bytes.hpp"
#include "policy/base/unicode.hpp"

namespace holdpoint {

std::string to_hex(std::string_view bytes) {
  std::string text(bytes.size() * 2, '\0');
  boost::algorithm::hex_lower(bytes.begin(), bytes.end(), text.begin());
  return text;
}

std::optional<std::string> from_hex(std::string_view text) {
  if (text.size() % 2 != 0 || !std::ranges::all_of(text, boost::urls::grammar::hexdig_chars)) {
    return std::nullopt;
  }
  std::string bytes(text.size() / 2, '\0');
  boost::algorithm::unhex(text.begin(), text.end(), bytes.begin());
  return bytes;
}

std::string to_base64(std::string_view bytes) {
  std::string text((bytes.size() + 2) / 3 * 4, '\0');
  EVP_EncodeBlock(as_unsigned_bytes(text), as_unsigned_bytes(bytes),
                  static_cast<int>(bytes.size()));
  return text;
}

std::string to_base64url(std::string_view bytes) {
  std::string text = to_base64(bytes);
  std::ranges::replace(text, '+', '-');
  std::ranges::replace(text, '/', '_');
  std::erase(text, '=');
  return text;
}

std::optional<std::string> from_base64(std::string_view text) {
  std::string padded(text.substr(0, text.find_last_not_of('=') + 1));
  if (padded.size() % 4 == 1 || padded.find_first_of("= \t\r\n") != std::string::npos) {
    return std::nullopt;
  }
  const std::size_t size = padded.size() * 3 / 4;
  std::ranges::replace(padded, '-', '+');
  std::ranges::replace(padded, '_', '/');
  padded.resize((padded.size() + 3) / 4 * 4, '=');
  std::string bytes(padded.size() / 4 * 3, '\0');
  if (EVP_DecodeBlock(as_unsigned_bytes(bytes), as_unsigned_bytes(padded),
                      static_cast<int>(padded.size())) < 0) {
    return std::nullopt;
  }
  bytes.resize(size);
  return bytes;
}

std::string percent_encode(std::string_view bytes) {
  return boost::urls::encode(bytes, boost::urls::unreserved_chars);
}

// Boost.URL rejects a malformed escape. Servers keep it literally, so this function does too.
std::string percent_decode(std::string_view text) {
  using boost::urls::grammar::hexdig_value;
  std::string out;
  out.reserve(text.size());
  for (auto position = text.find('%'); position != std::string_view::npos;
       position = text.find('%')) {
    out.append(text.substr(0, position));
    const int high = position + 2 < text.size() ? hexdig_value(text[position + 1]) : -1;
    const int low = high >= 0 ? hexdig_value(text[position + 2]) : -1;
    out.push_back(low >= 0 ? static_cast<char>(high * 16 + low) : '%');
    text.remove_prefix(position + (low >= 0 ? 3 : 1));
  }
  return out.append(text);
}

std::string form_decode(std::string_view text) {
  std::string with_spaces(text);
  std::ranges::replace(with_spaces, '+', ' ');
  return percent_decode(with_spaces);
}

bool is_utf8(std::string_view bytes) {
  constexpr std::size_t block_size = 32;
  for (std::size_t position = 0; position < bytes.size();) {
    const std::size_t block_end = std::min(position + block_size, bytes.size());
    if (policy::is_ascii(bytes.substr(position, block_size))) position = block_end;
    while (position < block_end) {
      const auto* const next = as_unsigned_bytes(bytes) + position;
      const auto remaining = static_cast<utf8proc_ssize_t>(bytes.size() - position);
      utf8proc_int32_t code_point = 0;
      const auto size = *next < 0x80 ? 1 : utf8proc_iterate(next, remaining, &code_point);
      if (size < 0) return false;
      position += static_cast<std::size_t>(size);
    }
  }
  return true;
}

}  // namespace holdpoint
