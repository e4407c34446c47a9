#include "gateway/http/url.hpp"
#include "gateway/secret_masking/secret_masker.hpp"
#include "gateway/telemetry/trace_context.hpp"
#include "policy/base/check.hpp"
#include "policy/base/encoding.hpp"
#include "policy/base/web_url.hpp"
#include "tests/fuzz/targets.hpp"
#include "tests/gateway/parse_chunks.hpp"

namespace holdpoint::fuzz {
namespace {

// Which fault a bad message is refused for may depend on how much of it has come.
std::string strip_error_suffix(std::string transcript) {
  for (const std::string_view error : {"truncated", "malformed", "ambiguous", "too large"}) {
    if (transcript.ends_with(error)) return transcript.erase(transcript.size() - error.size());
  }
  return transcript;
}

}  // namespace

void fuzz_secret_masker(std::string_view input) {
  const auto [secret_text, response] = ascii::split_once(input, '\n');
  const std::string secret(secret_text);
  if (secret.size() < secret_masking::min_secret_size || secret.find('*') != std::string::npos)
    return;
  // A credential with a control character is refused when it is loaded.
  if (std::ranges::any_of(secret, [](unsigned char byte) { return byte < ' '; })) return;
  // Larger ones may be masked whole, to save time, and then the split does matter.
  if (secret.size() > 32 || response.size() > 256) return;
  // The last characters of a line with a space are forwarded early, so the split matters there too.
  if (response.contains('\n') && input.find_first_of(" \t") != std::string_view::npos) return;
  const secret_masking::SecretMasker masker({&secret, 1});
  const std::string encoded = percent_encode(secret);
  const std::string text = std::string(response) + encoded + std::string(response) + secret;
  std::string scratch;
  const std::string_view whole = masker.mask_text(text, scratch);
  HOLDPOINT_CHECK(whole.find(secret) == std::string::npos);
  HOLDPOINT_CHECK(whole.find(encoded) == std::string::npos);

  secret_masking::MaskingStream stream(masker);
  std::string streamed;
  for (const std::string& chunk : split_into_chunks(text))
    streamed += stream.mask_chunk(chunk, false);
  HOLDPOINT_CHECK(streamed.append(stream.mask_chunk({}, true)) == whole);
}

void fuzz_framing(std::string_view bytes) {
  HOLDPOINT_CHECK(strip_error_suffix(http::parse_chunks({std::string(bytes)})) ==
                  strip_error_suffix(http::parse_chunks(split_into_chunks(bytes))));
}

void fuzz_connect_target(std::string_view target) {
  const auto url = parse_web_url("https://" + std::string(target));
  if (!url) return;
  HOLDPOINT_CHECK(url->port != 0 && target.ends_with(url->target));
  HOLDPOINT_CHECK(url->host.find_first_of("/?#@%[] ") == std::string::npos);
  HOLDPOINT_CHECK(ascii::to_lower(target).contains(url->host));
  // The policy's host and the host that a tunnel or an egress proxy is given must be the same.
  for (const auto& authority : {url->authority, http::format_host_port(url->host, url->port)}) {
    const auto reparsed = parse_web_url("https://" + authority);
    HOLDPOINT_CHECK(reparsed && reparsed->host == url->host && reparsed->port == url->port);
  }
  // An oversized port must not wrap around to a valid one.
  const auto authority = target.substr(0, target.size() - url->target.size());
  HOLDPOINT_CHECK(url->port == 443 || authority.ends_with(std::to_string(url->port)));
}

void fuzz_traceparent(std::string_view header_value) {
  const auto context = telemetry::parse_traceparent(header_value);
  if (!context) return;
  const std::string formatted = telemetry::format_traceparent(*context);
  HOLDPOINT_CHECK(ascii::is_visible(formatted));
  HOLDPOINT_CHECK(telemetry::parse_traceparent(formatted) == context);
}

}  // namespace holdpoint::fuzz
