#include <fmt/format.h>

#include "policy/base/check.hpp"
#include "policy/base/encoding.hpp"
#include "policy/evaluation/sample_call.hpp"
#include "tests/fuzz/targets.hpp"
#include "tests/policy/parse_policy.hpp"

namespace holdpoint::fuzz {

void fuzz_path(std::string_view path) {
  const bool accepted = policy::validate_path(path, {}).empty();
  HOLDPOINT_CHECK(!accepted || policy::validate_path(path, {true, true}).empty());
  if (!accepted) return;
  const std::string strict = policy::normalize_strict(path);
  HOLDPOINT_CHECK(policy::normalize_strict(strict) == strict);
  HOLDPOINT_CHECK(percent_decode(strict) == percent_decode(path));
  for (auto rest = policy::strip_trailing_slash(path); !rest.empty();) {
    const std::string_view segment = policy::pop_segment(rest);
    const std::string double_decoded = percent_decode(percent_decode(segment));
    HOLDPOINT_CHECK(!double_decoded.empty() && double_decoded != "." && double_decoded != "..");
    HOLDPOINT_CHECK(double_decoded.find_first_of("/\\;") == std::string::npos);
    HOLDPOINT_CHECK(policy::normalize_lenient(segment) ==
                    policy::normalize_lenient(policy::normalize_strict(segment)));
  }
}

// A streamed push is evaluated on a prefix, so every prefix must agree with the whole body.
void fuzz_git_push(std::string_view body) {
  const auto push = policy::parse_git_push(body);
  if (!push) return;
  HOLDPOINT_CHECK(push->pack_offset <= body.size());
  const auto commands = policy::parse_git_push(body.substr(0, push->pack_offset));
  HOLDPOINT_CHECK(commands && commands->updates == push->updates &&
                  commands->options == push->options);
  const auto truncated = policy::parse_git_push(body.substr(0, body.size() % push->pack_offset));
  HOLDPOINT_CHECK(!truncated && truncated.error().is_incomplete);
  for (const policy::GitRefUpdate& update : push->updates) {
    HOLDPOINT_CHECK(policy::is_valid_git_ref(update.ref));
    HOLDPOINT_CHECK(body.contains(update.old_id + ' ' + update.new_id + ' ' + update.ref));
  }
}

// A path that a template matches in an allow entry is also matched by it in a denial.
void fuzz_template(std::string_view input) {
  const auto [text, path] = ascii::split_once(input, '\n');
  const auto parsed = policy::PathTemplate::parse(text);
  if (!parsed || !policy::validate_path(path, {}).empty()) return;
  for (const std::string& name : parsed->names) {
    const auto value = parsed->capture_placeholder(path, name);
    HOLDPOINT_CHECK(!value || !value->empty());
  }
  std::string quoted;
  JsonWriter(quoted).write_value(text);
  const auto loaded = policy::parse_policy(
      fmt::format("apis:\n"
                  "  allows: {{{0}, allowed_operations: [{{path: {1}}}]}}\n"
                  "  denies: {{{0}, denied_operations: [{{path: {1}}}]}}\n",
                  "base_url_env: URL, auth: none, allowed_methods: [GET]", quoted));
  if (!loaded) return;
  const auto is_allowed = [&, target = std::string(path)](const char* api) {
    return evaluate_call(**loaded, {api, {"GET", target}}).kind == policy::Verdict::Kind::allow;
  };
  const std::string strict = policy::normalize_strict(policy::strip_trailing_slash(path));
  HOLDPOINT_CHECK(is_allowed("allows") == matches(parsed->strict, strict));
  HOLDPOINT_CHECK(!is_allowed("allows") || !is_allowed("denies"));
}

void fuzz_policy(std::string_view text) {
  // That key names a file to read, which is not the fuzzer's to choose.
  if (text.find("openapi") != std::string_view::npos) return;
  const auto loaded = policy::parse_policy(text);
  if (!loaded) {
    HOLDPOINT_CHECK(loaded.error().message.starts_with("api-policy.yaml"));
    HOLDPOINT_CHECK(is_utf8(loaded.error().message));
    return;
  }
  const Request graphql_request{"POST",
                                "/graphql",
                                {{"Content-Type", "application/json"}},
                                R"({"query":"mutation($v:I){a(input:$v)}","variables":{"v":1}})"};
  const Request request{"POST",
                        "/v1/refunds?per_page=5",
                        {{"Content-Type", "application/json"}},
                        R"({"amount":1e3,"channel":"C1"})"};
  for (const auto& [name, api] : (*loaded)->apis) {
    for (const Request& sample : {request, graphql_request}) {
      const policy::Verdict verdict = evaluate_call(**loaded, {name, sample});
      HOLDPOINT_CHECK(verdict.kind != policy::Verdict::Kind::gate || verdict.rule != nullptr);
      HOLDPOINT_CHECK(verdict.kind != policy::Verdict::Kind::deny || !verdict.reason.empty());
    }
  }
}

}  // namespace holdpoint::fuzz
