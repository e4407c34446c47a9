#include "policy/protocols/canonical.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <boost/container/small_vector.hpp>
#include <cstdint>

#include "policy/base/crypto.hpp"
#include "policy/base/encoding.hpp"
#include "policy/body/form.hpp"
#include "policy/body/multipart.hpp"
#include "policy/protocols/aws.hpp"
#include "policy/protocols/git.hpp"

namespace holdpoint::policy {
namespace {

constexpr std::size_t typical_size = 256;

// A name that ends in a hyphen is a prefix.
constexpr std::string_view ignored_headers[] = {
    // Gateway and transport headers
    "holdpoint-", "accept-encoding", "content-encoding", "content-length", "content-type", "date",
    "expect", "prefer",
    // Traces
    "b3", "baggage", "elastic-apm-traceparent", "langsmith-", "newrelic", "request-context",
    "request-id", "sentry-trace", "traceparent", "tracestate", "uber-trace-id", "x-amzn-trace-id",
    "x-b3-", "x-client-request-id", "x-cloud-trace-context", "x-correlation-id", "x-datadog-",
    "x-ms-client-request-id", "x-request-id", "x-trace-id",
    // Telemetry and retry counts
    "amz-sdk-invocation-id", "amz-sdk-request", "user-agent", "x-envoy-attempt-count",
    "x-goog-api-client", "x-retry-count", "x-stainless-", "x-stripe-client-",
    // Sessions and idempotency
    "idempotency-key", "kubectl-session", "last-event-id", "mcp-session-id", "x-idempotency-key"};

bool is_ignored_header(std::string_view name) {
  return std::ranges::any_of(ignored_headers, [&](std::string_view listed) {
    return listed.ends_with('-') ? ascii::istarts_with(name, listed) : ascii::iequals(name, listed);
  });
}

// Fields are length-prefixed, so that different sequences never give the same text.
void append_field(std::string& out, std::string_view field) {
  const fmt::format_int size(field.size());
  for (const char digit : std::string_view(size.data(), size.size())) out += digit;
  (out += ':') += field;
}

// Sorts by name, ignoring case. The sort is stable, since servers choose among repeated names by
// order.
template <class Content>
struct Named {
  Named(std::string_view entry_name, Content entry_content, std::size_t entry_index)
      : name(entry_name), content(entry_content), position(entry_index) {
    for (std::size_t i = 0; i < sizeof name_prefix; ++i) {
      name_prefix = name_prefix << 8U | (i < name.size() ? get_sort_rank(name[i]) : 0U);
    }
  }

  // Stored fingerprints were computed with signed-byte order.
  static unsigned get_sort_rank(char c) {
    return static_cast<unsigned char>(ascii::to_lower(c)) ^ 0x80U;
  }

  bool operator<(const Named& other) const {
    if (name_prefix != other.name_prefix) return name_prefix < other.name_prefix;
    const auto [left, right] =
        std::ranges::mismatch(name, other.name, {}, get_sort_rank, get_sort_rank);
    if (left != name.end() && right != other.name.end())
      return get_sort_rank(*left) < get_sort_rank(*right);
    return std::pair(name.size(), position) < std::pair(other.name.size(), other.position);
  }

  std::uint64_t name_prefix = 0;  // the first 8 bytes of `name`, which decide most comparisons
  std::string_view name;
  Content content;
  std::size_t position;
};
template <class Content>
using NamedList = boost::container::small_vector<Named<Content>, 16>;

// The position of a value within a JSON-RPC message.
enum class JsonContext : std::uint8_t { elsewhere, message, params, a2a_message };

std::string remove_aws_idempotency_tokens(std::string_view parameters) {
  return remove_parameters(parameters, [](std::string_view name, std::string_view /*value*/) {
    return is_aws_idempotency_token(name);
  });
}

class CanonicalJson {
 public:
  explicit CanonicalJson(Protocol protocol) : protocol_(protocol) {}

  std::string compute_digest(Value root) {
    out_.reserve(root.get_payload().size());
    add_value(root, is_json_rpc(protocol_) || protocol_ == Protocol::aws ? JsonContext::message
                                                                         : JsonContext::elsewhere);
    return compute_sha256(out_);
  }

 private:
  void add_value(Value value, JsonContext position) {
    out_.push_back(static_cast<char>(value.get_type()));
    if (!value.is_array() && !value.is_object()) return append_field(out_, value.get_text());
    for (const Value item : value.get_items()) add_value(item, JsonContext::elsewhere);
    if (value.is_object()) add_members(value, position);
    out_.push_back(';');
  }

  void add_members(Value object, JsonContext position) {
    NamedList<Value> members;
    for (const auto [key, content] : object.get_members()) {
      if (!is_ignored(position, key)) members.emplace_back(key, content, members.size());
    }
    std::sort(members.data(), members.data() + members.size());
    for (const auto& member : members) {
      append_field(out_, member.name);
      add_value(member.content, get_child_context(position, member.name));
    }
  }

  bool is_ignored(JsonContext position, std::string_view key) const {
    if (protocol_ == Protocol::aws)
      return position == JsonContext::message && is_aws_idempotency_token(key);
    // A continuation after `input_required` is the same call, so that repeating the first request
    // finds the continuation's approval.
    if (protocol_ == Protocol::mcp && position == JsonContext::params &&
        (key == "inputResponses" || key == "requestState")) {
      return true;
    }
    return (position == JsonContext::message && key == "id") ||
           (position == JsonContext::params && key == "_meta") ||
           (position == JsonContext::a2a_message && key == "messageId");
  }

  JsonContext get_child_context(JsonContext parent, std::string_view key) const {
    if (parent == JsonContext::message && key == "params") return JsonContext::params;
    const bool is_a2a =
        protocol_ == Protocol::a2a && parent == JsonContext::params && key == "message";
    return is_a2a ? JsonContext::a2a_message : JsonContext::elsewhere;
  }

  Protocol protocol_;
  std::string out_;
};

// git does not generate the same pack twice, but the object ids identify its content.
void add_git_push(std::string& out, GitPush push) {
  std::ranges::sort(push.updates);
  std::string commands;
  for (const GitRefUpdate& update : push.updates) {
    append_field(commands, update.old_id + update.new_id + update.ref);
  }
  // The response is framed according to the first two capabilities.
  commands +=
      fmt::format(";{:d}{:d}{:d}", push.uses_side_band, push.expects_report, push.is_atomic);
  for (const std::string& option : push.options) append_field(commands, option);
  append_field(out.append("git"), to_hex(compute_sha256(commands)));
}

// The content type is hashed with the body, because both contain the multipart boundary.
void add_body(std::string& out, Protocol protocol, std::string_view content_type,
              const BodyView& body) {
  if (protocol == Protocol::git) {
    auto push = parse_git_push(body.get_bytes());
    if (push && !push->updates.empty()) return add_git_push(out, std::move(*push));
  }
  if (body.get_type().format == BodyType::Format::multipart) {
    if (const auto parts = split_parts(body.get_bytes(), body.get_type().boundary)) {
      append_field(out, get_media_type(content_type));
      std::string digests;
      for (const Part& part : *parts)
        digests += compute_sha256(part.headers) + compute_sha256(part.content);
      return append_field(out.append("parts"), to_hex(compute_sha256(digests)));
    }
  }
  append_field(out, content_type);
  const bool is_json = body.get_type().format == BodyType::Format::json || is_json_rpc(protocol);
  if (is_json && body.get_json_root()) {
    return append_field(out.append("json"),
                        to_hex(CanonicalJson(protocol).compute_digest(body.get_json_root())));
  }
  const bool is_aws_form =
      protocol == Protocol::aws && body.get_type().format == BodyType::Format::form;
  append_field(out.append("bytes"),
               to_hex(is_aws_form ? compute_sha256(remove_aws_idempotency_tokens(body.get_bytes()))
                                  : compute_sha256(body.get_bytes())));
}

}  // namespace

std::string build_canonical_call(Protocol protocol, std::string_view method,
                                 std::string_view target, HeaderViews headers, const BodyView& body,
                                 std::string_view idempotency_header) {
  return join_canonical_parts(protocol, method, target,
                              build_canonical_parts(protocol, headers, body, idempotency_header));
}

std::string join_canonical_parts(Protocol protocol, std::string_view method,
                                 std::string_view target, const CanonicalParts& parts) {
  std::string out;
  out.reserve(typical_size + target.size());
  append_field(out, method);
  if (protocol == Protocol::aws) {
    const auto [path, query] = ascii::split_once(target, '?');
    append_field(out, path);
    append_field(out, remove_aws_idempotency_tokens(query));
  } else {
    append_field(out, target);
  }
  out.append(parts.body).append(parts.headers);
  return out;
}

CanonicalParts build_canonical_parts(Protocol protocol, HeaderViews headers, const BodyView& body,
                                     std::string_view idempotency_header) {
  CanonicalParts parts;
  const bool is_aws = protocol == Protocol::aws;
  add_body(parts.body, protocol, find_header(headers, "content-type").value_or(""), body);
  NamedList<std::string_view> significant_headers;
  for (const auto& [name, value] : headers) {
    if (is_ignored_header(name) || ascii::iequals(name, idempotency_header)) continue;
    // The payload hash changes with the idempotency token.
    if (is_aws && (is_aws_idempotency_token(name) || ascii::iequals(name, "X-Amz-Content-Sha256")))
      continue;
    significant_headers.emplace_back(name, value, significant_headers.size());
  }
  std::sort(significant_headers.data(), significant_headers.data() + significant_headers.size());
  for (const auto& header : significant_headers) {
    append_field(parts.headers, ascii::to_lower(header.name));
    append_field(parts.headers, header.content);
  }
  return parts;
}

}  // namespace holdpoint::policy
