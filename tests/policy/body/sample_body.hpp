#pragma once

#include <expected>
#include <string>
#include <vector>

#include "policy/body/body_view.hpp"

namespace holdpoint::policy {

inline constexpr const char* json_type = "application/json";
inline constexpr const char* form_type = "application/x-www-form-urlencoded";
inline constexpr const char* multipart_type = "multipart/form-data; boundary=XyZ";

// A body with the storage that its view points into.
struct SampleBody {
  SampleBody(const char* content_type, std::string bytes,
             std::vector<HeaderView> extra_headers = {})
      : raw(std::move(bytes)),
        headers(add_content_type(std::move(extra_headers), content_type)),
        view(BodyView::decode_body(headers, raw)) {}
  SampleBody(const SampleBody&) = delete;
  SampleBody& operator=(const SampleBody&) = delete;

  static std::vector<HeaderView> add_content_type(std::vector<HeaderView> headers,
                                                  const char* type) {
    if (type != nullptr) headers.push_back({"Content-Type", type});
    return headers;
  }

  std::string raw;
  std::vector<HeaderView> headers;
  std::expected<BodyView, HttpError> view;
};

// Each part is what follows "Content-Disposition: form-data; " and its content.
inline std::string build_multipart(const std::vector<std::pair<std::string, std::string>>& parts,
                                   const std::string& boundary = "XyZ") {
  std::string body;
  for (const auto& [head, content] : parts) {
    body.append("--").append(boundary).append("\r\nContent-Disposition: form-data; ").append(head);
    body.append("\r\n\r\n").append(content).append("\r\n");
  }
  return body + "--" + boundary + "--\r\n";
}

}  // namespace holdpoint::policy
