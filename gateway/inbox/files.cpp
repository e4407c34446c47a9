#include "gateway/inbox/files.hpp"

#include <string>

#include "gateway/embedded/embedded_files.hpp"

namespace holdpoint::inbox {
namespace {

// Allows only same-origin scripts and styles, and forbids HTML string sinks and framing.
constexpr std::string_view content_security_policy =
    "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; connect-src 'self'; "
    "base-uri 'none'; form-action 'none'; frame-ancestors 'none'; "
    "require-trusted-types-for 'script'";

std::string_view get_file_name(std::string_view path) {
  constexpr std::string_view path_prefix = "/inbox/";
  if (path == "/") return "index.html";
  if (path == "/openapi.yaml") return path.substr(1);
  return path.starts_with(path_prefix) ? path.substr(path_prefix.size()) : "";
}

std::string get_media_type(std::string_view name) {
  if (name.ends_with(".html")) return "text/html; charset=utf-8";
  if (name.ends_with(".js")) return "text/javascript; charset=utf-8";
  if (name.ends_with(".css")) return "text/css; charset=utf-8";
  return name.ends_with(".svg") ? "image/svg+xml" : "application/yaml";
}

}  // namespace

std::optional<Response> find_static_file(std::string_view path) {
  const auto name = get_file_name(path);
  if (name.empty()) return std::nullopt;
  for (const EmbeddedFile& file : get_inbox_files()) {
    if (file.name != name) continue;
    return Response{.headers = {{"Content-Type", get_media_type(name)},
                                {"Cache-Control", "no-cache"},
                                {"Content-Security-Policy", std::string(content_security_policy)},
                                {"Cross-Origin-Opener-Policy", "same-origin"},
                                {"Referrer-Policy", "no-referrer"},
                                {"X-Content-Type-Options", "nosniff"},
                                {"X-Frame-Options", "DENY"}},
                    .body = std::string(file.content)};
  }
  return std::nullopt;
}

}  // namespace holdpoint::inbox
