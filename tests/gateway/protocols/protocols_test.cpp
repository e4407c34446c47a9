#include <gtest/gtest.h>

#include "gateway/protocols/error_response.hpp"
#include "gateway/protocols/replay.hpp"
#include "gateway/protocols/response_filter.hpp"
#include "policy/body/json.hpp"

namespace holdpoint::protocols {
namespace {

using policy::Protocol;

const UrlMapping test_mapping{"https://api.test/v3/", "https://gate.test/hub"};

policy::ProtocolAttributes make_rpc_attributes(Protocol protocol, std::string method,
                                               std::string tool = "") {
  return {.protocol = protocol,
          .rpc_kind = policy::RpcKind::request,
          .rpc_id = R"("b")",
          .rpc_method = std::move(method),
          .tool = std::move(tool)};
}

TEST(RenderError, UsesTheErrorFormOfEachProtocol) {
  const HttpError pending{
      403, "approval_pending", "Wait.", {}, ApprovalReference{"ap1", "pending", {}, "u"}};
  const struct {
    policy::ProtocolAttributes attributes;
    int status;
    const char* expected_text;
  } rows[] = {
      {{}, 403, R"("error":{"type":"holdpoint","code":"approval_pending","message":"Wait."})"},
      {{.protocol = Protocol::slack},
       200,
       R"json({"ok":false,"error":"approval_pending: Wait. (Approval ap1)")json"},
      {{.protocol = Protocol::graphql}, 403, R"("errors":[{"message":"Wait.")"},
      {make_rpc_attributes(Protocol::jsonrpc, "pay"), 403, R"("id":"b","error":{"code":-32000)"},
      {make_rpc_attributes(Protocol::mcp, "prompts/get"), 200,
       R"("id":"b","error":{"code":-32000)"},
      {make_rpc_attributes(Protocol::mcp, "tools/call", "pay"), 200, R"("isError":true)"},
      {{.protocol = Protocol::mcp}, 403, R"("id":null,"error")"}};
  for (const auto& row : rows) {
    const Response response = render_error(pending, row.attributes);
    EXPECT_EQ(response.status, row.status) << response.body;
    EXPECT_TRUE(policy::parse_json(response.body)) << response.body;
    EXPECT_NE(response.body.find(row.expected_text), std::string::npos) << response.body;
    EXPECT_EQ(find_header(response.headers, "holdpoint-approval"), "ap1");
    EXPECT_EQ(find_header(response.headers, "x-should-retry"), "false");
  }
  EXPECT_EQ(render_error(pending).reason, "Approval Pending");
}

TEST(Replay, ReplacesTheIdOnlyInResponses) {
  Response json{.headers = {{"Content-Type", "application/json"}},
                .body = R"({"result":{"id":1,"n":1.10},"id":1})"};
  adapt_replayed_response(json, make_rpc_attributes(Protocol::jsonrpc, "pay"));
  EXPECT_EQ(json.body, R"({"result":{"id":1,"n":1.10},"id":"b"})");

  Response events{.headers = {{"Content-Type", "text/event-stream"}},
                  .body =
                      "data: {\"id\":1,\"method\":\"ping\"}\n\n"
                      "event: message\r\ndata: {\"id\":1,\r\ndata: \"result\":{}}\r\n\r\n"};
  adapt_replayed_response(events, make_rpc_attributes(Protocol::mcp, "tools/call"));
  EXPECT_EQ(events.body,
            "data: {\"id\":1,\"method\":\"ping\"}\n\n"
            "event: message\ndata: {\"id\":\"b\",\"result\":{}}\n\n");
}

TEST(Replay, AcceptsAnUnpairedSurrogate) {
  Response response{.body = R"({"id":1,"result":"\ud83d\ude00\\ud83d\ud83d"})"};
  adapt_replayed_response(response, make_rpc_attributes(Protocol::mcp, "tools/call"));
  EXPECT_EQ(response.body, R"({"id":"b","result":"😀\\ud83d�"})");
}

TEST(ResponseFilter, DropsUncallableToolsAsSoonAsTheEventEnds) {
  const auto filter =
      make_response_filter(make_rpc_attributes(Protocol::mcp, "tools/list"), "text/event-stream",
                           test_mapping, [](std::string_view tool) { return tool == "a"; });
  std::string out;
  for (const char c :
       std::string(R"(data: {"result":{"tools":[{"name":"a"},{"name":"b"}],"nextCursor":"c"}})"
                   "\n\n")) {
    ASSERT_TRUE(filter->write_chunk({&c, 1}, out));
  }
  EXPECT_EQ(out, R"(data: {"result":{"tools":[{"name":"a"}],"nextCursor":"c"}})"
                 "\n\n");
}

TEST(ResponseFilter, RewritesOrRemovesEveryAgentCardInterface) {
  const auto filter =
      make_response_filter({.protocol = Protocol::a2a}, "application/json", test_mapping, {});
  std::string out;
  ASSERT_TRUE(filter->write_chunk(
      R"({"url":"grpc.test:1","preferredTransport":"GRPC","signatures":[],"additionalInterfaces":[)"
      R"({"url":"http://inner:9/v3/rpc","transport":"JSONRPC"},{"url":"https://api.test/v3/r","transport":"HTTP+JSON"}]})",
      out));
  filter->finish_body(out);
  EXPECT_EQ(
      out,
      R"({"url":"https://gate.test/hub/rpc","preferredTransport":"JSONRPC",)"
      R"("additionalInterfaces":[{"url":"https://gate.test/hub/rpc","transport":"JSONRPC"}]})");
}

TEST(Links, AreRewrittenOnlyUnderTheBaseUrl) {
  const std::pair<const char*, const char*> rows[] = {
      {"https://API.test:443/v3/a?p[n]=2", "https://gate.test/hub/a?p[n]=2"},
      {"http://api.test/v3", "https://gate.test/hub"},
      {"//api.test/v3/a", "https://gate.test/hub/a"},
      {"/v3/a", "https://gate.test/hub/a"},
      {"https://api.test/v30", "same"},
      {"https://api.test.other.test/v3/a", "same"},
      {"https://api.test:8443/v3/a", "same"},
      {"a/b", "same"}};
  for (const auto& [url, expected] : rows) {
    EXPECT_EQ(rewrite_links("Location", url, test_mapping).value_or("same"), expected) << url;
  }
  EXPECT_EQ(
      rewrite_links("link", R"(</v3/a,b>; title="</v3/x>", <https://other.test/>)", test_mapping),
      R"(<https://gate.test/hub/a,b>; title="</v3/x>", <https://other.test/>)");
}

}  // namespace
}  // namespace holdpoint::protocols
