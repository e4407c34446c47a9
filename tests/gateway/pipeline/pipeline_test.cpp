#include "gateway/pipeline/pipeline.hpp"

#include <gtest/gtest.h>

#include "gateway/net/event_loop.hpp"
#include "policy/base/crypto.hpp"
#include "policy/base/encoding.hpp"
#include "tests/gateway/approval_fixture.hpp"
#include "tests/gateway/pipeline/memory_streams.hpp"
#include "tests/policy/parse_policy.hpp"

namespace holdpoint::pipeline {
namespace {

constexpr const char* agent_key = "hp_agent_0123456789";
constexpr const char* upstream_secret = "sk-upstream-0123456789";
constexpr std::string_view policy_text = R"(
apis:
  shop:
    base_url_env: URL
    auth: bearer
    token_env: SECRET
    allowed_methods: [GET, POST]
    denied_operations: [{path: /secrets}]
    limits: {max_calls_per_run: 2}
    approval:
      - required_for: {operations: [{path: /refunds, methods: [POST]}]}
        approvers: [requester]
)";

class PipelineTest : public testing::Test {
 protected:
  struct Result {
    Response response;
    std::string code;
    bool is_finished = false;
  };

  void SetUp() override {
    config::Environment variables([](const char* name) {
      return std::string_view(name) == "URL" ? "http://127.0.0.1:1/v1" : upstream_secret;
    });
    snapshot->config.hold = {};
    snapshot->config.keys = {
        {.name = "bot", .acts_for = "alice", .sha256 = to_hex(compute_sha256(agent_key))}};
    snapshot->identity = identity::Identity::create(snapshot->config, nullptr).value();
    snapshot->policy = policy::parse_policy(policy_text).value();
    snapshot->upstreams =
        upstream::resolve_upstreams(*snapshot->policy, snapshot->config, nullptr, variables, {});
    snapshot->upstreams.at("shop").open_stream = [this](const http::Origin&, http::ClientTimeouts) {
      return std::make_unique<http::MemoryClientStream>(server);
    };
    snapshot->index_upstreams();
    ASSERT_TRUE(variables.check_errors());
    ASSERT_TRUE(log_file.open("/dev/null"));
  }

  Task<> serve_stream(http::ServerStream& stream) {
    for (Task<> call = pipeline.handle_request(stream, ""); !call.start();) {
      replica.run_ledger_until_idle();
      co_await sleep_for({});
    }
  }

  Result send_call(std::string method, std::string target, Headers headers = {},
                   http::ScriptedBody body = {}) {
    headers.push_back({target.starts_with('/') ? "Authorization" : "Proxy-Authorization",
                       std::string("Bearer ") + agent_key});
    http::MemoryServerStream stream(
        resources, {std::move(method), std::move(target), std::move(headers)}, std::move(body));
    run_task(serve_stream(stream));
    const auto code = find_header(stream.response.headers, "Holdpoint-Code");
    return {stream.response, std::string(code.value_or("")), stream.is_finished};
  }

  http::MemoryServer server;
  http::ResourcePool resources{{10, 10, 1 << 20}};
  std::shared_ptr<ConfigSnapshot> snapshot = std::make_shared<ConfigSnapshot>();
  approvals::fixture::SimulatedEnvironment environment;
  approvals::fixture::Replica replica{environment, {}};
  telemetry::LogFile log_file;
  CallLog call_log{log_file};
  Pipeline pipeline{[this] { return snapshot; }, replica.service, call_log, *replica.ledger};
};

TEST_F(PipelineTest, BaseUrlAndProxyFormsProduceTheSameRequest) {
  for (const char* target : {"/shop/items?a=1", "http://127.0.0.1:1/v1/items?a=1"}) {
    const auto result = send_call("GET", target, {{"Accept", "*/*"}, {"Holdpoint-Reason", "test"}});
    ASSERT_EQ(result.code, "") << result.response.body;
  }
  const Request& request = server.requests.at(0);
  EXPECT_EQ(request, server.requests.at(1));
  EXPECT_EQ(request.target, "/v1/items?a=1");
  EXPECT_EQ(find_header(request.headers, "Accept"), "*/*");
  EXPECT_EQ(find_header(request.headers, "Authorization"),
            std::string("Bearer ") + upstream_secret);
  EXPECT_FALSE(find_header(request.headers, "Holdpoint-Reason"));
}

TEST_F(PipelineTest, DeniedAndGatedCallsAreNotSent) {
  EXPECT_EQ(send_call("GET", "/shop/secrets").code, "policy_denied");
  EXPECT_EQ(send_call("GET", "/other/items").code, "policy_denied");
  EXPECT_EQ(send_call("GET", std::string("/shop/items?key=") + agent_key).code, "policy_denied");
  EXPECT_EQ(send_call("POST", "/shop/refunds", {{"Content-Type", "application/json"}},
                      {.chunks = {R"({"amount")", ":5}"}})
                .code,
            "approval_pending");
  EXPECT_TRUE(server.requests.empty());
}

TEST_F(PipelineTest, StreamsAnUploadAndMasksASecretAcrossChunks) {
  server.response_headers = {{"X-Echo", upstream_secret}};
  server.response_body.chunks = {"<sk-upstream", "-0123456789>"};
  const auto result =
      send_call("POST", "/shop/files", {{"Content-Type", "image/png"}}, {.chunks = {"ab", "cd"}});
  const std::string masked(std::string_view(upstream_secret).size(), '*');
  EXPECT_EQ(server.requests.at(0).body, "abcd");
  EXPECT_EQ(result.response.body, "<" + masked + ">");
  EXPECT_EQ(find_header(result.response.headers, "X-Echo"), masked);
}

TEST_F(PipelineTest, AnInvalidUploadNeverArrivesComplete) {
  EXPECT_EQ(send_call("POST", "/shop/files", {}, {.chunks = {"a=1&_met", "hod=DELETE"}}).code,
            "policy_denied");
  EXPECT_EQ(send_call("POST", "/shop/files", {{"Content-Type", "image/png"}},
                      {.chunks = {"ab"}, .error = http::ReadError::timed_out})
                .code,
            "request_timeout");
  EXPECT_TRUE(server.requests.empty());
}

TEST_F(PipelineTest, ATruncatedResponseIsLeftUnfinished) {
  server.response_body = {.chunks = {"partial."}, .error = http::ReadError::truncated};
  const auto result = send_call("GET", "/shop/items");
  EXPECT_EQ(result.response.status, 200);
  EXPECT_FALSE(result.is_finished);
}

TEST_F(PipelineTest, OnlyPossiblySentCallsCountTowardTheRunLimit) {
  server.send_error = {.possibly_sent = false};
  for (int attempt = 0; attempt < 3; ++attempt) {
    EXPECT_EQ(send_call("POST", "/shop/items").code, "upstream_failed");
  }
  server.send_error = {.possibly_sent = true};
  EXPECT_EQ(send_call("POST", "/shop/items").code, "outcome_unknown");
  server.send_error = {.possibly_sent = true, .timed_out = true};
  EXPECT_EQ(send_call("POST", "/shop/items").code, "upstream_timeout");
  EXPECT_EQ(send_call("POST", "/shop/items").code, "rate_limited");
}

}  // namespace
}  // namespace holdpoint::pipeline
