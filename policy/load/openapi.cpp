#include "policy/load/openapi.hpp"

#include <fmt/core.h>
#include <re2/re2.h>

#include <algorithm>

#include <set>

#include "policy/base/ascii.hpp"
#include "policy/base/encoding.hpp"
#include "policy/base/file.hpp"
#include "policy/base/printable.hpp"
#include "policy/base/web_url.hpp"
#include "policy/body/json.hpp"
#include "policy/match/header_filter.hpp"
#include "policy/yaml/parse.hpp"

namespace holdpoint::policy {
namespace {

Expected<Document> read_document(const std::filesystem::path& file) {
  constexpr std::uintmax_t max_file_bytes = std::uintmax_t{256} << 20U;  // YAML has a lower limit
  std::error_code size_error;
  if (std::filesystem::file_size(file, size_error) > max_file_bytes && !size_error) {
    return std::unexpected(
        Error{fmt::format("{}: is larger than {} MiB", file.string(), max_file_bytes >> 20U)});
  }
  const auto bytes = read_file(file);
  if (!bytes) return std::unexpected(bytes.error());
  // JSON is valid YAML, but the JSON parser is much faster on large descriptions.
  if (auto json = parse_json(*bytes)) return std::move(*json);
  yaml::Diagnostics diagnostics(file.string());
  const auto root = yaml::parse_document(*bytes, diagnostics);
  if (!root) return std::unexpected(diagnostics.to_error());
  auto json = parse_json(yaml::to_json(*root));
  if (!json) return std::unexpected(Error{file.string() + ": " + json.error().message});
  return std::move(*json);
}

// If `value` has a $ref such as #/components/pathItems/order, returns its target. A reference to
// another file gives an absent value.
Value resolve_reference(Value root, Value value) {
  if (!value["$ref"]) return value;
  const std::string_view reference = value["$ref"].get_text();
  if (!reference.starts_with("#/")) return {};
  ascii::for_each_item(reference.substr(1), '/', [&](std::string_view step) {
    std::string key = percent_decode(step);
    for (auto at = key.find('~'); at != key.npos; at = key.find('~', at + 1)) {
      key.replace(at, 2, key[at + 1] == '1' ? "/" : "~");
    }
    root = root[key];
  });
  return root;
}

// `multi_segment_names` has the parameters whose values may contain slashes.
std::string convert_path(std::string_view path,
                         const std::set<std::string_view>& multi_segment_names) {
  std::string text;
  for (path = path.substr(0, path.find_first_of("?#")); !path.empty();) {
    const auto end = path.starts_with('{') ? path.find('}') : path.npos;
    if (end == path.npos) {
      const auto character = path.substr(0, 1);
      text += ascii::is_visible(character) ? std::string(character) : percent_encode(character);
      path.remove_prefix(1);
      continue;
    }
    // {+name} is RFC 6570's form, {name+} is AWS's and {name=a/*} is Google's.
    auto [name, pattern] = ascii::split_once(path.substr(1, end - 1), '=');
    bool spans_segments = pattern.contains('/') || pattern.contains("**");
    if (name.starts_with('+') || name.starts_with('*') || name.ends_with('+')) {
      name = name.ends_with('+') ? name.substr(0, name.size() - 1) : name.substr(1);
      spans_segments = true;
    }
    text += name.find_first_of("0123456789") == 0 ? "{_" : "{";
    for (const char c : name) text += ascii::is_alnum(c) ? c : '_';
    text += spans_segments || multi_segment_names.contains(name) ? "...}" : "}";
    path.remove_prefix(end + 1);
  }
  return text;
}

// Adds the path parameters of `owner`, a path item or an operation, that span segments.
void read_path_parameters(Value root, Value owner, std::set<std::string_view>& multi_segment_names,
                          OpenApi& api) {
  static const RE2 mentions_encoding("(?i)(?:URL|percent)[- ]?encoded|%2F");
  for (const Value item : owner["parameters"].get_items()) {
    const Value parameter = resolve_reference(root, item);
    if (parameter["in"].get_text() != "path") continue;
    for (const auto* key : {"x-multi-segment", "x-ms-skip-url-encoding", "allowReserved"}) {
      if (parameter[key].get_text() == "true")
        multi_segment_names.insert(parameter["name"].get_text());
    }
    api.has_encoded_slashes |=
        RE2::PartialMatch(std::string(parameter["description"].get_text()), mentions_encoding);
  }
}

std::optional<Auth> read_security_scheme(Value scheme) {
  static const RE2 header_name("[A-Za-z0-9-]+");
  using Mode = Auth::Mode;
  const auto type = scheme["type"].get_text();
  const auto http_scheme = ascii::to_lower(scheme["scheme"].get_text());
  if (type == "basic" || http_scheme == "basic") return Auth{.mode = Mode::basic};
  const std::string name(scheme["name"].get_text());
  if (type == "apiKey" && scheme["in"].get_text() == "header" &&
      RE2::FullMatch(name, header_name) && !is_removed_header(name)) {
    return Auth{.mode = Mode::header, .header = name};
  }
  if (type == "apiKey" && scheme["in"].get_text() == "query") {
    return Auth{.mode = Mode::query, .token_param = name};
  }
  if (scheme["flows"]["clientCredentials"] || scheme["flow"].get_text() == "application") {
    return Auth{.mode = Mode::oauth2};
  }
  if (http_scheme == "bearer" || type == "oauth2" || type == "openIdConnect") {
    return Auth{.mode = Mode::bearer};
  }
  return std::nullopt;
}

// Prefers a scheme that the top-level `security` lists, and then the earlier Auth::Mode.
std::optional<Auth> choose_security_scheme(Value root) {
  const Value schemes =
      root["swagger"] ? root["securityDefinitions"] : root["components"]["securitySchemes"];
  const Value requirements = root["security"];
  if (!schemes && requirements.is_array() && requirements.get_items().empty()) return Auth{};
  std::optional<Auth> best;
  bool is_best_listed = false;
  for (const auto& [name, scheme] : schemes.get_members()) {
    const auto auth = read_security_scheme(resolve_reference(root, scheme));
    bool is_listed = false;
    for (const Value requirement : requirements.get_items()) is_listed |= !!requirement[name];
    if (auth &&
        (!best || std::pair(!is_listed, auth->mode) < std::pair(!is_best_listed, best->mode))) {
      best = auth;
      is_best_listed = is_listed;
    }
  }
  return best;
}

std::string read_server_host(Value root) {
  for (const Value server : root["servers"].get_items()) {
    if (const auto url = parse_web_url(server["url"].get_text())) return url->host;
  }
  return ascii::to_lower(root["host"].get_text());
}

void read_path_item(Value root, std::string_view text, Value item, OpenApi& api) {
  const auto skip_path = [&](std::string_view reason) {
    api.skipped.push_back(fmt::format("the path {} {}", quote_text(text), reason));
  };
  if (!item) return skip_path("is described in another file");
  // A description may mark a parameter in only one of the path's operations.
  std::set<std::string_view> multi_segment_names;
  read_path_parameters(root, item, multi_segment_names, api);
  for (const auto& [key, operation] : item.get_members()) {
    read_path_parameters(root, operation, multi_segment_names, api);
  }
  const auto path = PathTemplate::parse(convert_path(text, multi_segment_names));
  if (!path) return skip_path(path.error().message);
  if (const auto message = describe_foreign_syntax(path->text); !message.empty()) {
    return skip_path(message);
  }
  // SDKs differ on whether they encode the slashes in such a value.
  api.has_encoded_slashes |= path->has_multi_segment();
  for (const auto& [key, operation] : item.get_members()) {
    for (const Method method : all_methods) {
      if (!ascii::iequals(key, to_string(method))) continue;
      api.operations.push_back({std::string(operation["operationId"].get_text()), method, *path});
    }
  }
}

bool has_procedure_path(const OpenApi::Operation& operation) {
  static const RE2 procedure(R"(/\w+(?:\.\w+)+)"),
      file_name(R"(.*\.(?:json|xml|csv|txt|php|html?))");
  return RE2::FullMatch(operation.path.text, procedure) &&
         !RE2::FullMatch(operation.path.text, file_name);
}

}  // namespace

Expected<OpenApi> OpenApi::read_description(const std::filesystem::path& file) {
  const auto document = read_document(file);
  if (!document) return std::unexpected(document.error());
  const Value root = document->get_root();
  if (!root["paths"].is_object()) {
    return std::unexpected(
        Error{file.string() + " is not an OpenAPI description: it has no \"paths\""});
  }
  OpenApi api{.title = std::string(root["info"]["title"].get_text()),
              .host = read_server_host(root),
              .auth = choose_security_scheme(root)};
  for (const auto& [path, item] : root["paths"].get_members()) {
    if (!path.starts_with("x-")) read_path_item(root, path, resolve_reference(root, item), api);
  }
  api.is_rpc_style =
      2 * std::ranges::count_if(api.operations, has_procedure_path) > std::ssize(api.operations);
  return api;
}

}  // namespace holdpoint::policy
