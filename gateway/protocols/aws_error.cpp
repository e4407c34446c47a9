#include "gateway/protocols/aws_error.hpp"

#include <fmt/format.h>

#include "policy/base/json_writer.hpp"
#include "policy/base/printable.hpp"

namespace holdpoint::protocols {
namespace {

std::string escape_xml(std::string_view text) {
  std::string escaped;
  for (const char c : text) {
    if (c == '&' || c == '<' || c == '>') {
      escaped += c == '&' ? "&amp;" : c == '<' ? "&lt;" : "&gt;";
    } else {
      escaped += c;
    }
  }
  return escaped;
}

// A map of text strings, each with a 32-bit length (RFC 8949, section 3.1).
std::string encode_cbor_error(std::string_view name, std::string_view message) {
  std::string cbor = "\xA2";
  const std::string_view texts[] = {"__type", name, "message", message};
  for (const std::string_view text : texts) {
    cbor += '\x7A';
    for (const unsigned shift : {24U, 16U, 8U, 0U}) cbor += static_cast<char>(text.size() >> shift);
    cbor += text;
  }
  return cbor;
}

}  // namespace

void write_aws_error(Response& response, const HttpError& error, std::string_view name,
                     policy::AwsErrorFormat format) {
  using enum policy::AwsErrorFormat;
  const std::string message = escape_unprintable(error.message);
  Headers& headers = response.headers;
  headers.push_back({"X-Amzn-ErrorType", std::string(name)});
  if (format == json) {
    set_header(headers, "Content-Type", "application/x-amz-json-1.1");
    JsonWriter out(response.body);
    out.begin_object().write_field("__type", name).write_field("message", message).end_object();
  } else if (format == cbor) {
    set_header(headers, "Content-Type", "application/cbor");
    headers.push_back({"Smithy-Protocol", "rpc-v2-cbor"});
    response.body = encode_cbor_error(name, message);
  } else {
    set_header(headers, "Content-Type", "application/xml");
    std::string xml = fmt::format("<Error><Code>{}</Code><Message>{}</Message></Error>", name,
                                  escape_xml(message));
    if (format == query) xml = fmt::format("<ErrorResponse>{}</ErrorResponse>", xml);
    if (format == ec2)
      xml = fmt::format("<Response><Errors>{}</Errors><RequestID/></Response>", xml);
    response.body = std::move(xml);
  }
}

}  // namespace holdpoint::protocols
