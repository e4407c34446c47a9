#include "gateway/api/response.hpp"

#include <algorithm>
#include <utility>

#include "policy/base/json_writer.hpp"

namespace holdpoint::api {

Response build_json_response(std::string json) {
  return {.headers = {{"Content-Type", "application/json"},
                      {"Cache-Control", "no-store"},
                      {"X-Content-Type-Options", "nosniff"}},
          .body = std::move(json)};
}

Response build_problem_response(const HttpError& error) {
  const std::string code(error.code);
  std::string title = code;
  std::ranges::replace(title, '_', ' ');
  std::string json;
  JsonWriter out(json);
  out.begin_object()
      .write_field("type", "urn:holdpoint:problem:" + code)
      .write_field("title", title)
      .write_field("status", error.status)
      .write_field("code", code)
      .write_field("detail", error.message);
  for (const auto& [name, value] : error.extensions) out.write_field(name, value);
  if (!error.changes.empty()) out.write_key("changes").write_raw(error.changes);
  out.end_object();

  Response response = build_json_response(std::move(json));
  response.status = error.status;
  set_header(response.headers, "Content-Type", "application/problem+json");
  response.headers.push_back({"Holdpoint-Code", code});
  if (error.status == 401) response.headers.push_back({"WWW-Authenticate", "Bearer"});
  return response;
}

}  // namespace holdpoint::api
