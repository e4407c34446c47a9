#include "policy/body/redacted_request.hpp"

#include <fmt/format.h>

#include <algorithm>

#include "policy/base/unicode.hpp"
#include "policy/body/form.hpp"
#include "policy/body/redacted_value.hpp"

namespace holdpoint::policy {
namespace {

constexpr std::size_t max_unreported_total_size = 1024;

// Like most servers, treats `;` as data, unless redaction could then hide or miss a field that
// follows it.
std::expected<RedactedValue, HttpError> redact_form(std::string_view text,
                                                    const Redaction& redaction,
                                                    bool is_query = false) {
  if (text.empty()) return RedactedValue{"{}"};
  bool split = false;
  ascii::for_each_item(text, '&', [&](std::string_view pair) {
    if (pair.find(';') == std::string_view::npos) return;
    for_each_parameter(pair, [&](std::string_view name, std::string_view) {
      split =
          split || redaction.is_redacted_name(name) || (is_query && is_credential_parameter(name));
    });
  });
  const auto fields =
      parse_form(text, split ? FormSeparators::ampersand_and_semicolon : FormSeparators::ampersand);
  if (!fields) return std::unexpected(fields.error());
  const Value root = fields->document.get_root();
  return is_query ? redact_query(root, redaction) : redact_value(root, true, redaction);
}

RedactedValue redact_headers(HeaderViews headers, const Redaction& redaction) {
  Document document;
  document.open_node(Value::Type::object);
  for (const auto& header : headers) {
    document.add_string(ascii::to_lower(header.name));
    document.add_string(header.value);
  }
  document.close_node();
  return redact_header_object(document.get_root(), redaction);
}

// Text in any charset that extends ASCII. Binary data would contain a short name by chance.
bool could_be_text(std::string_view bytes) {
  return std::ranges::none_of(
      bytes, [](unsigned char byte) { return is_control(byte) && !is_whitespace(byte); });
}

// Rejects an unparsed body that contains a redacted field, which could not be masked.
std::optional<HttpError> check_unparsed_fields(const BodyView& body, const Redaction& redaction) {
  using Kind = BodyView::Kind;
  if (redaction.empty()) return std::nullopt;
  if (!body.get_parse_error().empty()) {
    if (!redaction.is_mentioned_in(body.get_bytes())) return std::nullopt;
    return HttpError::make_malformed(
        fmt::format("The body contains a field that must be masked, and cannot be read: {}.",
                    body.get_parse_error()));
  }
  const bool is_unparsed = body.get_kind() == Kind::text ||
                           (body.get_kind() == Kind::form && body.get_fields().is_ambiguous) ||
                           (body.get_kind() == Kind::binary && could_be_text(body.get_bytes()));
  if (!is_unparsed || body.get_type().xml || !redaction.is_field_in(body.get_bytes()))
    return std::nullopt;
  return HttpError::make_malformed(
      "The body contains a field that must be masked, and its Content-Type does not say how to "
      "read "
      "it. Send JSON, a form or multipart, under its own type.");
}

std::expected<RedactedValue, HttpError> redact_body(const BodyView& body,
                                                    const Redaction& redaction,
                                                    std::vector<std::string>& notes) {
  using Kind = BodyView::Kind;
  if (const auto& error = body.get_limit_error()) return std::unexpected(*error);
  if (auto error = check_unparsed_fields(body, redaction)) return std::unexpected(*error);
  if (!body.get_parse_error().empty()) {
    notes.push_back(fmt::format("The body is shown unparsed: {}.", body.get_parse_error()));
  }
  if (body.get_kind() == Kind::binary) notes.emplace_back("The body is not text.");
  if (body.get_kind() == Kind::binary || body.get_kind() == Kind::text) {
    return redact_bytes(body.get_bytes(), body.get_type().xml, redaction);
  }
  if (body.get_fields().is_ambiguous) {
    notes.emplace_back(
        "The body does not match its Content-Type, so the upstream may read it differently.");
  }
  if (body.get_kind() == Kind::form && body.get_bytes().find(';') != std::string_view::npos) {
    return redact_form(body.get_bytes(), redaction);
  }
  return redact_value(body.get_fields().document.get_root(), body.get_fields().from_form,
                      redaction);
}

}  // namespace

std::expected<RedactedRequest, HttpError> redact_request(std::string_view query,
                                                         HeaderViews headers, const BodyView& body,
                                                         const Redaction& redaction) {
  RedactedRequest request{.body_kind = to_string(body.get_kind())};
  auto redacted_query = redact_form(query, redaction, true);
  if (!redacted_query) return std::unexpected(redacted_query.error());
  auto redacted_body = redact_body(body, redaction, request.notes);
  if (!redacted_body) return std::unexpected(redacted_body.error());
  RedactedValue redacted_headers = redact_headers(headers, redaction);
  if (redacted_query->has_unmaskable_field || redacted_headers.has_unmaskable_field ||
      redacted_body->has_unmaskable_field) {
    return std::unexpected(HttpError::make_malformed(
        "A text in the call contains a field that must be masked, and cannot be: its JSON or XML "
        "is "
        "malformed or too deep, or the field's value is in a URL, a form or a cookie and not "
        "percent-encoded."));
  }
  if (redacted_body->has_duplicate_key) {
    request.notes.emplace_back("The body gives a name more than once. Every value is shown.");
  }
  if (redacted_query->masks_within_text || redacted_headers.masks_within_text ||
      redacted_body->masks_within_text) {
    request.notes.emplace_back(masked_text_note);
  }
  std::size_t unreported_size = 0;
  for (const RedactedValue* part : {&*redacted_query, &redacted_headers, &*redacted_body}) {
    request.notes.append_range(part->warnings);
    unreported_size += part->unreported_size;
  }
  if (unreported_size > max_unreported_total_size) {
    request.notes.push_back(
        fmt::format("Many fields are masked. They contain {} bytes that no other warning counts.",
                    unreported_size));
  }
  request.query = std::move(redacted_query->json);
  request.headers = std::move(redacted_headers.json);
  request.body = std::move(redacted_body->json);
  return request;
}

}  // namespace holdpoint::policy
