#include <fmt/format.h>

#include <array>

#include "policy/base/check.hpp"
#include "policy/body/body_view.hpp"
#include "policy/protocols/attributes.hpp"
#include "policy/protocols/aws.hpp"
#include "tests/fuzz/targets.hpp"

namespace holdpoint::fuzz {

void fuzz_aws(std::string_view input) {
  std::array<std::string_view, 3> lines;
  for (auto& line : lines) std::tie(line, input) = ascii::split_once(input, '\n');
  const auto [target, amz_target, content_type] = lines;
  if (const auto decoded = policy::decode_aws_chunks(input)) {
    HOLDPOINT_CHECK(decoded->size() < input.size());
  }
  const auto framed = fmt::format("{:x}\r\n{}\r\n0\r\n\r\n", input.size(), input);
  HOLDPOINT_CHECK(input.empty() || policy::decode_aws_chunks(framed) == input);

  std::vector<HeaderView> headers{{"Content-Type", content_type}};
  if (!amz_target.empty()) headers.push_back({"X-Amz-Target", amz_target});
  const auto body = policy::BodyView::decode_body(headers, input);
  const auto [path, query] = ascii::split_once(target, '?');
  if (!body || !path.starts_with('/')) return;
  HOLDPOINT_CHECK(!policy::validate_s3_path(path).empty() || ascii::is_visible(path));
  const auto read_operation = [&](std::string_view parameters) {
    policy::ProtocolAttributes attributes;
    policy::read_aws_operation("sqs", path, parameters, headers, *body, attributes);
    return attributes;
  };
  const auto attributes = read_operation(query);
  if (!attributes.error.empty()) return;
  // Denials see every name that an allow sees, and a second name is never ignored.
  const std::string& name = attributes.lenient_rpc_method;
  HOLDPOINT_CHECK(attributes.rpc_method.empty() || attributes.rpc_method == name);
  HOLDPOINT_CHECK(path != "/" || !attributes.rpc_method.empty());
  HOLDPOINT_CHECK(amz_target.empty() || (!name.empty() && amz_target.ends_with(name)));
  HOLDPOINT_CHECK(name.empty() ||
                  !read_operation(fmt::format("{}&Action={}x", query, name)).error.empty());
}

}  // namespace holdpoint::fuzz
