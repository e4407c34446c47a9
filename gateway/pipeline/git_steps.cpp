#include "gateway/pipeline/git_steps.hpp"

#include "policy/base/json_writer.hpp"

namespace holdpoint::pipeline {

Task<std::expected<std::string_view, HttpError>> read_git_commands(http::ServerStream& stream) {
  // Doubling keeps the total parsing time linear. parse_git_push limits the size.
  for (std::size_t min_size = 1024;; min_size = 2 * stream.get_buffered_body().size()) {
    const auto prefix = co_await stream.read_body_prefix(min_size);
    if (!prefix || stream.is_body_complete()) co_return prefix;
    const auto push = policy::parse_git_push(*prefix);
    // Data after an empty command list must be buffered too, so that evaluation rejects it.
    if (push ? push->pack_offset < prefix->size() : !push.error().is_incomplete) co_return prefix;
  }
}

Task<> discard_git_pack(http::ServerStream& stream) {
  stream.drop_body();
  while (!stream.is_body_complete() && !stream.is_draining()) {
    const auto chunk = stream.read_available();
    if (!chunk) co_return;
    if (!chunk->empty() || stream.is_body_complete()) continue;
    if (!co_await stream.wait_readable(stream.get_idle_timeout())) co_return;
  }
}

std::string format_git_push(const policy::GitPush& push, std::size_t body_size) {
  std::string text;
  JsonWriter json(text);
  json.begin_object().write_key("updates").begin_array();
  for (const policy::GitRefUpdate& update : push.updates) {
    json.begin_object().write_field("ref", update.ref);
    json.write_field("action", to_string(update.action)).write_field("old", update.old_id);
    json.write_field("new", update.new_id).end_object();
  }
  json.end_array();
  if (!push.options.empty()) json.write_array_field("options", push.options);
  json.write_field("pack_bytes", body_size - push.pack_offset).end_object();
  return text;
}

}  // namespace holdpoint::pipeline
