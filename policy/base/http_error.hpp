#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "policy/base/time.hpp"

namespace holdpoint {

// The approval that an error is about.
struct ApprovalReference {
  std::string approval_id;
  std::string status;
  Time expires_at;
  std::string url;
};

// An error that the gateway returns to an HTTP client.
struct HttpError {
  int status = 400;
  std::string_view code;  // a string literal; sent as Holdpoint-Code
  std::string message;
  // RFC 9457 extension members. The names are string literals.
  std::vector<std::pair<std::string_view, std::string>> extensions;
  std::optional<ApprovalReference> approval;
  std::optional<std::chrono::seconds> retry_after;
  std::string changes;  // for changes_requested: a JSON object of field paths and values

  static HttpError make_malformed(std::string message) {
    return {400, "malformed", std::move(message)};
  }
  static HttpError make_unauthenticated(std::string message) {
    return {401, "unauthenticated", std::move(message)};
  }
  static HttpError make_body_too_large(std::string message) {
    return {413, "body_too_large", std::move(message)};
  }
  static HttpError make_unreadable_encoding(std::string message) {
    return {415, "unreadable_encoding", std::move(message)};
  }
  static HttpError make_overloaded(std::string message) {
    return {503, "overloaded", std::move(message), {}, std::nullopt, std::chrono::seconds(1)};
  }
};

}  // namespace holdpoint
