#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <string_view>

#include "policy/base/bytes.hpp"
#include "policy/base/error.hpp"
#include "policy/base/http_error.hpp"
#include "policy/base/message.hpp"
#include "policy/body/body_type.hpp"
#include "policy/body/field.hpp"

namespace holdpoint::policy {

inline constexpr std::size_t default_max_body_bytes = std::size_t{64} << 20;

// A decoded body, shared by policy evaluation, deduplication and the approver's card. It is parsed
// lazily, so it is not thread-safe.
class BodyView {
 public:
  enum class Kind : std::uint8_t { empty, json, form, multipart, text, binary };

  // An empty body.
  BodyView() = default;

  // Checks the content headers and decompresses. `raw` must outlive the view; `headers` need not.
  // A parse error does not fail the call: the kind is text or binary, and all fields are ambiguous.
  [[nodiscard]] static std::expected<BodyView, HttpError> decode_body(
      HeaderViews headers, std::string_view raw, std::size_t max_bytes = default_max_body_bytes);

  // Keeps the buffer that was passed to decode_body() as `raw` alive.
  void retain_bytes(SharedBytes bytes) { retained_bytes_ = std::move(bytes); }

  // After decompression.
  std::string_view get_bytes() const { return type_.compressed ? decompressed_ : raw_; }
  bool empty() const { return get_bytes().empty(); }
  const BodyType& get_type() const { return type_; }

  // Whether an upstream could find a top-level `_method` field. Parses JSON only if a substring
  // search finds a candidate.
  bool has_method_override() const;

  // JSON under another content type has kind json, and its fields are ambiguous.
  Kind get_kind() const { return get_content().kind; }
  const Fields& get_fields() const { return get_content().fields; }
  // The root of a body of kind json; otherwise absent.
  Value get_json_root() const {
    return get_kind() == Kind::json ? get_fields().document.get_root() : Value();
  }
  // Why the body does not parse as its Content-Type; empty if it does.
  const std::string& get_parse_error() const { return get_content().parse_error; }
  // Set if parsing stopped at the limit on depth or on fields.
  const std::optional<HttpError>& get_limit_error() const { return get_content().limit_error; }

 private:
  struct Content {
    Kind kind = Kind::empty;
    Fields fields;
    std::string parse_error;
    std::optional<HttpError> limit_error;
  };
  const Content& get_content() const;
  Content parse_content() const;

  BodyType type_;
  std::string_view raw_;
  SharedBytes retained_bytes_;
  std::string decompressed_;
  mutable std::optional<Content> content_;
};

// "empty", "json", "form", "multipart", "text" or "binary".
std::string_view to_string(BodyView::Kind kind);

}  // namespace holdpoint::policy
