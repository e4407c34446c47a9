#include "gateway/protocols/url_filter.hpp"

#include <algorithm>

#include "policy/base/json_writer.hpp"
#include "policy/base/search.hpp"
#include "policy/body/body_type.hpp"
#include "policy/model/auth.hpp"
#include "policy/model/path.hpp"

namespace holdpoint::protocols {
namespace {

// Valid JSON has these bytes only at the start of a string, or after a backslash inside one.
constexpr std::string_view url_string_start = "\"http";

// Returns the size of an escaped slash at the start of `json`, or 0.
std::size_t match_escaped_slash(std::string_view json) {
  return json.starts_with("\\/") ? 2 : ascii::istarts_with(json, "\\u002f") ? 6 : 0;
}

class UrlFilter final : public ResponseFilter {
 public:
  explicit UrlFilter(const UrlMapping& mapping) : base_url_(mapping.base_url) {
    JsonWriter(replacement_).write_value(policy::strip_trailing_slash(mapping.gateway_url));
    replacement_.pop_back();
  }

  bool write_chunk(std::string_view chunk, std::string& out) override {
    if (!pending_.empty()) chunk = pending_.append(chunk);
    pending_ = std::string(chunk.substr(rewrite_urls(chunk, out)));
    return true;
  }
  void finish_body(std::string& out) override { out.append(pending_); }

 private:
  // Returns the count of bytes consumed. The rest could begin a URL that more input completes.
  std::size_t rewrite_urls(std::string_view json, std::string& out) {
    std::size_t copied = 0, end = json.size();
    for (std::size_t size = 1; size < url_string_start.size(); ++size) {
      if (json.ends_with(url_string_start.substr(0, size))) end = json.size() - size;
    }
    for (std::size_t start = 0; (start = find_bytes(json, url_string_start, start)) < end;
         ++start) {
      if (start > 0 ? json[start - 1] == '\\' : follows_backslash_) continue;
      if (!decode_url_prefix(json.substr(start + 1))) {
        end = start;
      } else if (const auto size = match_base_url(url_, base_url_)) {
        out.append(json.substr(copied, start - copied)).append(replacement_);
        copied = start + 1;
        for (std::size_t i = 0; i < *size; ++i) {
          copied += std::max<std::size_t>(match_escaped_slash(json.substr(copied)), 1);
        }
      }
    }
    out.append(json.substr(copied, end - copied));
    if (end > 0) follows_backslash_ = json[end - 1] == '\\';
    return end;
  }

  // Stores in `url_` enough of a string to compare it with the base URL. Returns false if `json`
  // ends before that.
  bool decode_url_prefix(std::string_view json) {
    // The URL may add an "s" and a default port, and the next byte must be a delimiter.
    constexpr std::size_t max_token_size = 4096;
    const std::size_t max_size = base_url_.size() + std::string_view("s:443/").size() +
                                 (has_path_token_ ? max_token_size : 0);
    constexpr std::size_t max_escape_size = 6;
    for (url_.clear(); url_.size() < max_size && !json.starts_with('"');) {
      if (json.empty()) return false;
      const std::size_t escape_size = json.front() == '\\' ? match_escaped_slash(json) : 0;
      if (json.front() == '\\' && escape_size == 0 && json.size() < max_escape_size &&
          !json.contains('"')) {
        return false;
      }
      url_.push_back(escape_size > 0 ? '/' : json.front());
      json.remove_prefix(std::max<std::size_t>(escape_size, 1));
    }
    return true;
  }

  std::string base_url_;
  bool has_path_token_ = base_url_.contains(policy::path_token_placeholder);
  std::string replacement_;  // the opening quote and the gateway's URL
  std::string pending_, url_;
  bool follows_backslash_ = false;
};

}  // namespace

bool needs_url_filter(const policy::Api& api, std::string_view target) {
  // Anthropic's SDKs send their key to the `results_url` of a message batch.
  return api.rewrite_urls || target.contains("/messages/batches");
}

std::unique_ptr<ResponseFilter> make_url_filter(HeaderViews response_headers,
                                                const UrlMapping& mapping) {
  const auto content_type = find_header(response_headers, "Content-Type").value_or("");
  const auto media_type = policy::get_media_type(content_type);
  const bool has_json = policy::is_json_type(content_type) || media_type.ends_with("ndjson") ||
                        media_type.ends_with("jsonl") || media_type == "text/event-stream";
  // Rewriting a byte range would change its size.
  if (!has_json || mapping.base_url == mapping.gateway_url ||
      find_header(response_headers, "Content-Range").value_or("").starts_with("bytes")) {
    return nullptr;
  }
  return std::make_unique<UrlFilter>(mapping);
}

}  // namespace holdpoint::protocols
