#include "policy/body/body_view.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <array>

#include "policy/base/encoding.hpp"
#include "policy/base/unicode.hpp"
#include "policy/body/decompressor.hpp"
#include "policy/body/form.hpp"
#include "policy/body/form_guard.hpp"
#include "policy/body/form_tree.hpp"
#include "policy/body/json.hpp"
#include "policy/body/multipart.hpp"
#include "policy/body/multipart_guard.hpp"

namespace holdpoint::policy {
namespace {

using Format = BodyType::Format;

// False only if no JSON parser could find a `_method` key: the key would appear literally or
// contain an escape.
bool may_contain_method_override(std::string_view json) {
  constexpr auto npos = std::string_view::npos;
  for (auto position = json.find('_'); position != npos; position = json.find('_', position + 1)) {
    const char before = position > 0 ? ascii::to_lower(json[position - 1]) : ' ';
    if ((before < 'a' || before > 'z') && ascii::istarts_with(json.substr(position), "_method")) {
      return true;
    }
  }
  for (auto position = json.find('\\'); position != npos;
       position = json.find('\\', position + 2)) {
    const std::string_view escape = json.substr(position + 1, 4);
    if (escape >= "u004" && escape <= "u007") return true;
  }
  return false;
}

// An upstream that ignores Content-Encoding reads the compressed bytes as the form.
void mark_names_ambiguous(std::string_view compressed, Fields& fields) {
  auto& names = fields.ambiguous_names;
  for_each_parameter(compressed, [&](std::string_view name, std::string_view) {
    fields.is_ambiguous = fields.is_ambiguous || names.size() >= max_form_names;
    if (!fields.is_ambiguous && is_ascii(name)) names.emplace_back(get_top_level_name(name));
  });
  std::ranges::sort(names);
}

}  // namespace

std::expected<BodyView, HttpError> BodyView::decode_body(HeaderViews headers, std::string_view raw,
                                                         std::size_t max_bytes) {
  BodyView view;
  if (raw.empty()) return view;
  auto type = BodyType::parse_headers(headers);
  if (!type) return std::unexpected(type.error());
  view.type_ = std::move(*type);
  view.raw_ = raw;
  auto status = Decompressor::Status::needs_input;
  if (view.type_.compressed) {
    const auto coding = parse_content_coding(headers);
    if (!coding) {
      return std::unexpected(HttpError::make_unreadable_encoding(
          "The body's Content-Encoding cannot be read. Use one of gzip, deflate, br and zstd, or "
          "none."));
    }
    Decompressor decompressor(*coding, max_bytes);
    status = decompressor.decompress_chunk(raw, view.decompressed_);
    if (status == Decompressor::Status::corrupt ||
        (status == Decompressor::Status::needs_input && !decompressor.is_complete())) {
      return std::unexpected(
          HttpError::make_malformed("The body is not compressed as its Content-Encoding says."));
    }
  }
  if (status == Decompressor::Status::too_large || view.get_bytes().size() > max_bytes) {
    return std::unexpected(HttpError::make_body_too_large(
        fmt::format("The decoded body is over {} bytes.", max_bytes)));
  }
  // Some JSON parsers detect UTF-16 and UTF-32 by these zero bytes.
  if (view.type_.format == Format::json &&
      view.get_bytes().substr(0, 4).find('\0') != std::string_view::npos) {
    return std::unexpected(HttpError::make_unreadable_encoding("The JSON body is not UTF-8."));
  }
  return view;
}

bool BodyView::has_method_override() const {
  if (type_.format == Format::multipart)
    return !MultipartGuard(type_.boundary).check_chunk(get_bytes());
  if (type_.untyped && !FormGuard().check_chunk(get_bytes())) return true;
  if (type_.format == Format::form && (policy::has_method_override(get_bytes()) ||
                                       (type_.compressed && policy::has_method_override(raw_)))) {
    return true;
  }
  if (type_.format != Format::json && !looks_like_json(get_bytes())) return false;
  if (!may_contain_method_override(get_bytes())) return false;
  // A lenient parser may accept JSON that parse_json rejects.
  if (get_kind() != Kind::json) return type_.format == Format::json;
  for (const Member member : get_json_root().get_members()) {
    if (ascii::iequals(member.key, "_method")) return true;
  }
  return false;
}

const BodyView::Content& BodyView::get_content() const {
  if (!content_) content_ = parse_content();
  return *content_;
}

BodyView::Content BodyView::parse_content() const {
  Content content;
  const std::string_view text = get_bytes();
  if (text.empty()) return content;
  const bool is_charset_ambiguous = type_.legacy_charset && !is_ascii(text);
  if (type_.format == Format::json ||
      (type_.format != Format::multipart && looks_like_json(text))) {
    auto document = parse_json(text);
    if (document) {
      return {Kind::json,
              {.document = std::move(*document),
               .is_ambiguous = is_charset_ambiguous || type_.format != Format::json}};
    }
    if (document.error().too_deep) {
      content.limit_error = HttpError::make_malformed(
          fmt::format("The JSON body is nested more than {} deep.", max_document_depth));
    } else if (type_.format == Format::json) {
      content.parse_error = fmt::format("it is not valid JSON ({})", document.error().message);
    }
  }
  if (type_.format == Format::form || type_.format == Format::multipart) {
    const bool is_form = type_.format == Format::form;
    auto fields = is_form ? parse_form(text) : parse_multipart(text, type_.boundary);
    if (fields) {
      fields->is_ambiguous = is_charset_ambiguous || (is_form && looks_like_json(text));
      if (is_form && type_.compressed) mark_names_ambiguous(raw_, *fields);
      return {is_form ? Kind::form : Kind::multipart, std::move(*fields)};
    }
    if (is_form || fields.error().status == 413) content.limit_error = fields.error();
    content.parse_error = fields.error().message;
  }
  content.kind = is_utf8(text) ? Kind::text : Kind::binary;
  content.fields.is_ambiguous = true;
  return content;
}

std::string_view to_string(BodyView::Kind kind) {
  constexpr std::array names = {"empty", "json", "form", "multipart", "text", "binary"};
  return names[static_cast<std::size_t>(kind)];
}

}  // namespace holdpoint::policy
