#pragma once

#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <string_view>

#include "policy/base/message.hpp"
#include "policy/body/document.hpp"

namespace holdpoint::protocols {

// Rewrites an uncompressed response body in chunks of any size, and may change its length. An event
// is output once it is complete, and a JSON body at its end.
class ResponseFilter {
 public:
  virtual ~ResponseFilter() = default;
  // Appends to `out`. Returns false if a message exceeds 16 MiB; abort the response then.
  [[nodiscard]] virtual bool write_chunk(std::string_view chunk, std::string& out) = 0;
  virtual void finish_body(std::string& out) = 0;
};

// The new JSON of one message, or nullopt if it is unchanged.
using MessageEdit = std::function<std::optional<std::string>(policy::Value message)>;

// Returns the new URL of an `endpoint` event.
using EndpointEdit = std::function<std::string(std::string_view url)>;

// Applies `edit` to a JSON body, or to each event of an event stream. Null for any other type.
std::unique_ptr<ResponseFilter> filter_messages(std::string_view content_type, MessageEdit edit,
                                                EndpointEdit edit_endpoint = nullptr);

// Passes the output of `first` to `second`. Either may be null.
std::unique_ptr<ResponseFilter> chain_filters(std::unique_ptr<ResponseFilter> first,
                                              std::unique_ptr<ResponseFilter> second);

// Like filter_messages(), for a buffered response, which is parsed as JSON unless it is an event
// stream. Returns the new body, or nullopt if a message is too large.
std::optional<std::string> edit_messages(const Response& response, const MessageEdit& edit);

// Returns the JSON of `object`, with `json` as the value of `key`.
std::string replace_member(policy::Value object, std::string_view key, std::string_view json);
// Like replace_member(), with the string `text` as the value.
std::string replace_string_member(policy::Value object, std::string_view key,
                                  std::string_view text);

// An object's JSON without the members named in `keys`.
std::string remove_members(policy::Value object, std::initializer_list<std::string_view> keys);

}  // namespace holdpoint::protocols
