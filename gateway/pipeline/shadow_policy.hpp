#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

#include "gateway/net/task.hpp"
#include "policy/match/evaluate.hpp"

namespace holdpoint {
class JsonWriter;
}

namespace holdpoint::pipeline {

struct RequestContext;

// One call's evaluation under `shadow_policy`. It runs after the response, on a copy of the body
// that is charged to no caller, so it cannot affect the call.
class ShadowEvaluation {
 public:
  // Sets `call.shadow` if there is a shadow policy. Call it once the live policy has a verdict.
  static void begin_evaluation(RequestContext& call, std::string_view api_name);
  ShadowEvaluation() = default;
  ShadowEvaluation(const ShadowEvaluation&) = delete;
  ~ShadowEvaluation() { release_body(); }

  // Copies the next part of a streamed body, if the shadow policy needs it.
  void append_body(std::string_view chunk);
  // Call it after the response is written.
  Task<> finish_evaluation(RequestContext& call);
  // Writes nothing if the two policies agree.
  void write_log_fields(JsonWriter& line) const;

  // The counter's label values: the verdicts, then "unknown" for a body that was not available.
  static std::string_view get_verdict_name(std::size_t index);
  static constexpr std::size_t unknown_index = 3;
  static std::uint64_t get_difference_count(std::size_t live_index, std::size_t shadow_index);

 private:
  void release_body();
  Task<> read_remaining_body(RequestContext& call);
  void evaluate_copied_call(const RequestContext& call);

  policy::Verdict::Kind live_kind_{};
  const policy::Rule* live_rule_ = nullptr;
  const policy::Api* api_ = nullptr;  // of the shadow policy; null if `verdict_` is already set
  std::optional<policy::Verdict> verdict_;  // nullopt is "unknown"
  std::string body_;
  bool is_streaming_ = false;  // `body_` is incomplete, and further parts are appended
  bool is_different_ = false;
};

}  // namespace holdpoint::pipeline
