#include "policy/body/multipart.hpp"

#include <fmt/format.h>

#include "policy/base/search.hpp"
#include "policy/body/form_tree.hpp"
#include "policy/body/mime_parameters.hpp"

namespace holdpoint::policy {
namespace {

constexpr std::string_view crlf = "\r\n";

// Whether a part header does not affect how the content is decoded.
bool is_default_header(std::string_view name, std::string_view value) {
  std::string normalized = ascii::to_lower(value);
  std::erase_if(normalized, [](char c) { return c == ' ' || c == '"'; });
  if (name == "content-transfer-encoding") {
    return normalized == "7bit" || normalized == "8bit" || normalized == "binary";
  }
  return name == "content-length" ||
         (name == "content-type" &&
          (normalized == "text/plain" || normalized == "text/plain;charset=utf-8" ||
           normalized == "text/plain;charset=us-ascii"));
}

struct PartHead {
  std::string name;
  Headers details;  // its headers and parameters other than the name
  // Whether every server would find this name: nothing in it is escaped, folded or repeated.
  bool has_unambiguous_name = true;
};

std::optional<PartHead> parse_part_head(std::string_view headers) {
  PartHead head;
  std::optional<Headers> parameters;
  int disposition_count = 0;
  ascii::for_each_item(headers, '\n', [&](std::string_view line) {
    const auto [raw_name, value] = ascii::split_once(line, ':');
    const std::string name = ascii::to_lower(raw_name);
    if (name != "content-disposition") {
      if (!is_default_header(name, value))
        head.details.push_back({name, std::string(ascii::trim(value))});
    } else if (++disposition_count == 1) {
      parameters = parse_mime_parameters(value);
    }
  });
  if (disposition_count == 0) return head;
  if (disposition_count > 1 || !parameters) return std::nullopt;
  for (const Header& parameter : *parameters) {
    if (ascii::iequals(parameter.name, "name")) {
      head.name = parameter.value;
    } else {
      head.details.push_back({ascii::to_lower(parameter.name), parameter.value});
    }
  }
  const std::string lowered = ascii::to_lower(headers);
  int name_parameter_count = 0;
  for (auto position = lowered.find("name"); position != std::string::npos;
       position = lowered.find("name", position + 1)) {
    const std::string_view after = ascii::trim(std::string_view(lowered).substr(position + 4));
    const bool is_parameter = after.starts_with('=') || after.starts_with('*');
    if (is_parameter && !std::string_view(lowered).substr(0, position).ends_with("file"))
      ++name_parameter_count;
  }
  head.has_unambiguous_name =
      name_parameter_count <= 1 && headers.find(head.name) != std::string_view::npos;
  return head;
}

void write_part(Document& document, const Headers& details, std::string_view content) {
  if (details.empty()) return document.add_string(content);
  document.open_node(Value::Type::object);
  for (const auto& [name, value] : details) {
    document.add_string(name);
    document.add_string(value);
  }
  document.add_string("content");
  document.add_string(content);
  document.close_node();
}

}  // namespace

std::expected<std::vector<Part>, HttpError> split_parts(std::string_view body,
                                                        std::string_view boundary) {
  const std::string delimiter = fmt::format("--{}", boundary);
  while (body.starts_with(crlf)) body.remove_prefix(crlf.size());
  if (!body.starts_with(delimiter))
    return std::unexpected(HttpError::make_malformed("it does not begin with the boundary"));
  std::vector<Part> parts;
  for (body.remove_prefix(delimiter.size()); !body.starts_with("--");) {
    if (parts.size() == max_parts) {
      return std::unexpected(HttpError::make_body_too_large(
          fmt::format("The body has more than {} parts.", max_parts)));
    }
    const std::size_t end = find_bytes(body, delimiter);
    if (end == std::string_view::npos)
      return std::unexpected(HttpError::make_malformed("the closing boundary is missing"));
    const std::string_view part = body.substr(0, end);
    const std::size_t header_end = find_bytes(part.substr(0, max_part_header_bytes), "\r\n\r\n");
    if (!part.starts_with(crlf) || !part.ends_with(crlf) || header_end == std::string_view::npos) {
      return std::unexpected(HttpError::make_malformed(
          "a part is not delimited by CRLF, or has no blank line after its headers"));
    }
    const std::string_view content = part.substr(header_end + 2 * crlf.size());
    parts.push_back({part.substr(crlf.size(), header_end),
                     content.substr(0, content.empty() ? 0 : content.size() - crlf.size())});
    body.remove_prefix(end + delimiter.size());
  }
  if (!ascii::trim(body.substr(2)).empty()) {
    return std::unexpected(HttpError::make_malformed("it has data after the closing boundary"));
  }
  return parts;
}

std::expected<Fields, HttpError> parse_multipart(std::string_view body, std::string_view boundary) {
  const auto parts = split_parts(body, boundary);
  if (!parts) return std::unexpected(parts.error());
  FormTree tree;
  std::vector<Headers> details;
  for (const Part& part : *parts) {
    auto head = parse_part_head(part.headers);
    if (!head || !head->has_unambiguous_name)
      return std::unexpected(
          HttpError::make_malformed("a part's name parameter is malformed, encoded or repeated"));
    if (auto error = tree.add_field(head->name)) return std::unexpected(*error);
    details.push_back(std::move(head->details));
  }
  return std::move(tree).build_fields([&](Document& document, std::size_t field) {
    if (field == 0) document.reserve(body.size() * 2);
    write_part(document, details[field], (*parts)[field].content);
  });
}

}  // namespace holdpoint::policy
