#pragma once

#include <fmt/core.h>

#include <memory>
#include <stdexcept>
#include <string>

#include "policy/evaluation/sample_call.hpp"
#include "tests/policy/parse_policy.hpp"

namespace holdpoint::policy::testing {

// Builds a policy whose only API, shop, has `lines`, indented, from line 5 on.
inline std::string build_shop_policy(std::string_view lines) {
  std::string text = "apis:\n  shop:\n    base_url_env: SHOP_URL\n";
  text += lines.find("auth:") == lines.npos ? "    auth: none\n" : "\n";
  if (lines.starts_with('\n')) lines.remove_prefix(1);
  while (!lines.empty()) {
    const auto [line, rest] = ascii::split_once(lines, '\n');
    text += fmt::format("    {}\n", line);
    lines = rest;
  }
  return text;
}

inline std::shared_ptr<const Policy> load_or_throw(const std::string& text) {
  const auto loaded = parse_policy(text);
  if (!loaded) throw std::runtime_error(loaded.error().message + "\n" + text);
  return *loaded;
}

inline SampleCall make_shop_call(std::string method, std::string target, std::string body = "",
                                 Headers headers = {}) {
  SampleCall call{"shop",
                  {std::move(method), std::move(target), std::move(headers), std::move(body)}};
  assume_content_type(call.request);
  return call;
}

// "allow", "deny" or "gate 0".
inline std::string get_outcome(const Policy& policy, const SampleCall& call) {
  const Verdict verdict = evaluate_call(policy, call);
  return verdict.rule != nullptr ? fmt::format("gate {}", verdict.rule->index)
                                 : std::string(to_string(verdict.kind));
}

}  // namespace holdpoint::policy::testing
