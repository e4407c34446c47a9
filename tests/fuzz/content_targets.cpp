#include <fmt/format.h>

#include <algorithm>
#include <set>

#include "policy/base/check.hpp"
#include "policy/base/encoding.hpp"
#include "policy/body/form_guard.hpp"
#include "policy/body/graphql_document.hpp"
#include "policy/body/json.hpp"
#include "policy/body/mime_parameters.hpp"
#include "policy/body/multipart_guard.hpp"
#include "policy/body/redacted_request.hpp"
#include "policy/body/redacted_value.hpp"
#include "policy/protocols/attributes.hpp"
#include "policy/protocols/canonical.hpp"
#include "tests/fuzz/targets.hpp"

namespace holdpoint::fuzz {
namespace {

using policy::BodyView;
using policy::Protocol;
using policy::Value;

constexpr std::size_t max_decoded_bytes = std::size_t{64} << 10;

// No parser would drop a value of it, and none that is named `cvc` can be read.
void check_shown(Value value) {
  for (const Value item : value.get_items()) check_shown(item);
  std::set<std::string_view> keys;
  for (const auto [key, content] : value.get_members()) {
    HOLDPOINT_CHECK(keys.insert(key).second);
    HOLDPOINT_CHECK(key != "cvc" ||
                    policy::to_json(content).find(policy::redacted_text) != std::string::npos);
    check_shown(content);
  }
}

void check_card(HeaderViews headers, const BodyView& body) {
  const policy::Redaction redact({"cvc", "a.pin"});
  const auto card = redact_request(body.get_bytes(), headers, body, redact);
  if (!card) return;
  for (const std::string* text : {&card->query, &card->headers, &card->body}) {
    const auto shown = policy::parse_json(*text, 4 * policy::max_document_depth);
    HOLDPOINT_CHECK(shown);
    check_shown(shown->get_root());
  }
  for (const char* path : {"a", "a.b", "a[*].b", "[0]"}) {
    HOLDPOINT_CHECK(
        format_summary_field(body.get_fields(), *policy::FieldPath::parse_path(path), redact)
            .size() < 300);
  }
}

template <class Guard>
void check_guard(const Guard& prototype, std::string_view bytes) {
  Guard whole = prototype, streamed = prototype;
  const auto admits = [&](const std::string& chunk) { return streamed.check_chunk(chunk); };
  HOLDPOINT_CHECK(whole.check_chunk(bytes) ==
                  std::ranges::all_of(split_into_chunks(bytes), admits));
}

void check_method_override(const BodyView& body) {
  const bool overrides = body.has_method_override();
  for (const policy::Member field : body.get_fields().document.get_root().get_members()) {
    HOLDPOINT_CHECK(overrides || !ascii::iequals(field.key, "_method"));
  }
  check_guard(policy::FormGuard(), body.get_bytes());
  if (!body.get_type().boundary.empty()) {
    check_guard(policy::MultipartGuard(body.get_type().boundary), body.get_bytes());
  }
}

// JSON that is reserialized is the same call.
void check_protocols(HeaderViews headers, const BodyView& body) {
  const std::string rewritten = policy::to_json(body.get_json_root());
  const auto reparsed = BodyView::decode_body(headers, rewritten);
  const bool comparable =
      body.get_json_root() && reparsed && body.get_type().format == policy::BodyType::Format::json;
  for (const Protocol protocol :
       {Protocol::http, Protocol::a2a, Protocol::mcp, Protocol::graphql}) {
    const policy::ProtocolAttributes facts =
        read_protocol_attributes(protocol, "POST", "/", "", headers, body);
    HOLDPOINT_CHECK(facts.rpc_id.empty() || policy::parse_json(facts.rpc_id));
    const std::string canonical = build_canonical_call(protocol, "POST", "/", headers, body);
    HOLDPOINT_CHECK(!comparable ||
                    canonical == build_canonical_call(protocol, "POST", "/", headers, *reparsed));
  }
}

}  // namespace

void fuzz_body(std::string_view input) {
  const auto [type, rest] = ascii::split_once(input, '\n');
  const auto [coding, raw] = ascii::split_once(rest, '\n');
  const HeaderView headers[] = {{"Content-Type", type}, {"Content-Encoding", coding}};
  const auto body = BodyView::decode_body(headers, raw, max_decoded_bytes);
  if (!body) return;
  check_method_override(*body);
  check_card(headers, *body);
  check_protocols(headers, *body);
}

// A comment and an unused fragment change nothing.
void fuzz_graphql(std::string_view input) {
  const auto [name, document] = ascii::split_once(input, '\n');
  const auto fields = policy::parse_graphql_root_fields(document, name);
  if (!fields) return;
  for (const auto& field : *fields) {
    HOLDPOINT_CHECK(document.find(field.name) != std::string_view::npos);
  }
  const auto padded =
      policy::parse_graphql_root_fields(fmt::format("# {{a}}\n{}\nfragment F{} on T {{b}}",
                                                    document, std::string(document.size(), 'x')),
                                        name);
  HOLDPOINT_CHECK(padded && *padded == *fields);
}

// Encoding the parsed parameters as RFC 2231 and parsing them again gives the same parameters.
void fuzz_mime_parameters(std::string_view header_value) {
  const auto parameters = policy::parse_mime_parameters(header_value);
  if (!parameters) return;
  std::string encoded = "form-data";
  for (const auto& [name, value] : *parameters) {
    if (value.contains("=?")) return;
    encoded += fmt::format("; {}*=utf-8''{}", name, percent_encode(value));
  }
  HOLDPOINT_CHECK(policy::parse_mime_parameters(encoded) == parameters);
}

}  // namespace holdpoint::fuzz
