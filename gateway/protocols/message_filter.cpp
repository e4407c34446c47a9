#include "gateway/protocols/message_filter.hpp"

#include <algorithm>

#include "policy/body/body_type.hpp"
#include "policy/body/json.hpp"

namespace holdpoint::protocols {
namespace {

constexpr std::size_t max_message_bytes = std::size_t{16} << 20;
constexpr std::size_t max_message_depth = 1024;

std::optional<std::string> edit_text(const MessageEdit& edit, std::string_view json) {
  const auto document =
      policy::parse_json(policy::replace_lone_surrogates(json), max_message_depth);
  return document ? edit(document->get_root()) : std::nullopt;
}

class JsonFilter final : public ResponseFilter {
 public:
  explicit JsonFilter(MessageEdit edit) : edit_(std::move(edit)) {}

  bool write_chunk(std::string_view chunk, std::string&) override {
    return body_.append(chunk).size() <= max_message_bytes;
  }
  void finish_body(std::string& out) override {
    const auto edited = edit_text(edit_, body_);
    out.append(edited ? *edited : body_);
  }

 private:
  MessageEdit edit_;
  std::string body_;
};

// Buffers only an event's `data` lines, since the order of its fields is not significant.
class EventFilter final : public ResponseFilter {
 public:
  EventFilter(MessageEdit edit, EndpointEdit edit_endpoint)
      : edit_(std::move(edit)), edit_endpoint_(std::move(edit_endpoint)) {}

  bool write_chunk(std::string_view chunk, std::string& out) override {
    for (const char c : chunk) {
      const bool ends_crlf = std::exchange(after_cr_, c == '\r') && c == '\n';
      if (c != '\r' && c != '\n') {
        line_.push_back(c);
      } else if (!ends_crlf) {
        end_line(out);
      }
    }
    return line_.size() + data_lines_.size() <= max_message_bytes;
  }

  // A client drops an event that did not end, so it needs no edit.
  void finish_body(std::string& out) override { out.append(data_lines_).append(line_); }

 private:
  void end_line(std::string& out) {
    if (line_.empty()) end_event(out);
    const auto [field, value] = ascii::split_once(line_, ':');
    if (field == "event") is_endpoint_event_ = edit_endpoint_ && ascii::trim(value) == "endpoint";
    if (field == "data") data_.append(value).push_back('\n');
    (field == "data" ? data_lines_ : out).append(line_).push_back('\n');
    line_.clear();
  }

  void end_event(std::string& out) {
    const auto edited = std::exchange(is_endpoint_event_, false)
                            ? edit_endpoint_(ascii::trim(ascii::split_once(data_, '\n').first))
                            : edit_text(edit_, data_);
    out.append(edited ? "data: " + *edited + "\n" : data_lines_);
    data_.clear();
    data_lines_.clear();
  }

  MessageEdit edit_;
  EndpointEdit edit_endpoint_;
  std::string line_, data_, data_lines_;
  bool after_cr_ = false, is_endpoint_event_ = false;
};

class FilterChain final : public ResponseFilter {
 public:
  FilterChain(std::unique_ptr<ResponseFilter> first, std::unique_ptr<ResponseFilter> second)
      : first_(std::move(first)), second_(std::move(second)) {}

  bool write_chunk(std::string_view chunk, std::string& out) override {
    std::string intermediate;
    return first_->write_chunk(chunk, intermediate) && second_->write_chunk(intermediate, out);
  }
  void finish_body(std::string& out) override {
    std::string intermediate;
    first_->finish_body(intermediate);
    if (second_->write_chunk(intermediate, out)) second_->finish_body(out);
  }

 private:
  std::unique_ptr<ResponseFilter> first_, second_;
};

}  // namespace

std::unique_ptr<ResponseFilter> filter_messages(std::string_view content_type, MessageEdit edit,
                                                EndpointEdit edit_endpoint) {
  if (policy::is_json_type(content_type)) return std::make_unique<JsonFilter>(std::move(edit));
  if (!ascii::iequals(policy::get_media_type(content_type), "text/event-stream")) return nullptr;
  return std::make_unique<EventFilter>(std::move(edit), std::move(edit_endpoint));
}

std::unique_ptr<ResponseFilter> chain_filters(std::unique_ptr<ResponseFilter> first,
                                              std::unique_ptr<ResponseFilter> second) {
  if (!first || !second) return std::move(first ? first : second);
  return std::make_unique<FilterChain>(std::move(first), std::move(second));
}

std::optional<std::string> edit_messages(const Response& response, const MessageEdit& edit) {
  auto filter = filter_messages(find_header(response.headers, "content-type").value_or(""), edit);
  // Not every JSON-RPC server labels its JSON.
  if (!filter) filter = std::make_unique<JsonFilter>(edit);
  std::string body;
  if (!filter->write_chunk(response.body, body)) return std::nullopt;
  filter->finish_body(body);
  return body;
}

std::string replace_member(policy::Value object, std::string_view key, std::string_view json) {
  std::string text;
  JsonWriter out(text);
  out.begin_object();
  for (const policy::Member member : object.get_members()) {
    out.write_key(member.key);
    if (member.key == key) {
      out.write_raw(json);
    } else {
      policy::write_json(out, member.value);
    }
  }
  out.end_object();
  return text;
}

std::string replace_string_member(policy::Value object, std::string_view key,
                                  std::string_view text) {
  std::string json;
  JsonWriter(json).write_value(text);
  return replace_member(object, key, json);
}

std::string remove_members(policy::Value object, std::initializer_list<std::string_view> keys) {
  std::string text;
  JsonWriter out(text);
  out.begin_object();
  for (const auto [key, value] : object.get_members()) {
    if (!std::ranges::contains(keys, key)) policy::write_json(out.write_key(key), value);
  }
  out.end_object();
  return text;
}

}  // namespace holdpoint::protocols
