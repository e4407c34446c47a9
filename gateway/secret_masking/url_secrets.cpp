#include "gateway/secret_masking/url_secrets.hpp"

#include <re2/re2.h>

#include "policy/base/ascii.hpp"
#include "policy/base/encoding.hpp"

namespace holdpoint::secret_masking {
namespace {

constexpr std::size_t min_passphrase_size = 16;

// Names, API versions and numeric ids are excluded, because responses need them unmasked.
bool is_token_like(const std::string& text) {
  static const RE2 word("([[:alnum:]]{8,})"), exempt(R"(\d+|v\d+(p\d+)?(alpha|beta)\d*)");
  if (RE2::FullMatch(text, exempt)) return false;
  re2::StringPiece rest(text);
  for (std::string found; RE2::FindAndConsume(&rest, word, &found);) {
    if (found.size() >= min_passphrase_size) return true;
    if (found.find_first_of("0123456789") != std::string::npos) return true;
  }
  return false;
}

}  // namespace

std::vector<std::string> find_path_secrets(std::string_view path) {
  std::vector<std::string> secrets;
  bool has_long_segment = false;
  ascii::for_each_item(path, '/', [&](std::string_view encoded_segment) {
    const std::string segment = percent_decode(encoded_segment);
    if (!is_token_like(segment)) {
      has_long_segment |= segment.size() >= min_passphrase_size;
      return;
    }
    secrets.push_back(segment);
    // In "bot123:TOKEN" and "key=TOKEN", the upstream may echo only the token.
    const std::string suffix = segment.substr(segment.find_first_of(":=") + 1);
    if (suffix != segment && is_token_like(suffix)) secrets.push_back(suffix);
  });
  if (has_long_segment) secrets.push_back(percent_decode(path.substr(1)));
  return secrets;
}

}  // namespace holdpoint::secret_masking
