#pragma once

#include <functional>
#include <string>
#include <string_view>
#include <vector>

// Each target takes any bytes, and aborts if one of its properties does not hold.
namespace holdpoint::fuzz {

void fuzz_path(std::string_view path);
// A template, a line break and a path.
void fuzz_template(std::string_view input);
void fuzz_policy(std::string_view text);
// The body of a git-receive-pack request.
void fuzz_git_push(std::string_view body);
// A Content-Type, a line break, a Content-Encoding, a line break and a body.
void fuzz_body(std::string_view input);
// An operation's name, a line break and a document.
void fuzz_graphql(std::string_view input);
// A request target, an X-Amz-Target, a Content-Type and a body, separated by line breaks.
void fuzz_aws(std::string_view input);
void fuzz_mime_parameters(std::string_view header_value);
// A secret, a line break and a response.
void fuzz_secret_masker(std::string_view input);
void fuzz_framing(std::string_view bytes);
// What follows the scheme in a proxy request: host:port for CONNECT, with a path in absolute form.
void fuzz_connect_target(std::string_view target);
void fuzz_traceparent(std::string_view header_value);

// The chunk sizes are derived from `text`, so that a failure is reproducible.
inline std::vector<std::string> split_into_chunks(std::string_view text) {
  std::vector<std::string> chunks;
  const std::size_t seed = std::hash<std::string_view>()(text);
  const std::size_t max_size = 1 + seed % (1 + text.size() / 2);
  while (!text.empty()) {
    chunks.emplace_back(text.substr(0, 1 + (seed >> (chunks.size() % 48)) % max_size));
    text.remove_prefix(chunks.back().size());
  }
  return chunks;
}

}  // namespace holdpoint::fuzz
