#pragma once

#include <chrono>

#include "gateway/telemetry/log_file.hpp"

namespace holdpoint::pipeline {

struct RequestContext;

// Writes one JSON line per call, with no body, header, query value or secret. Each loop buffers its
// lines and passes them to the LogFile in batches.
class CallLog {
 public:
  explicit CallLog(telemetry::LogFile& file) : file_(file) {}
  void record_call(const RequestContext& call, std::chrono::microseconds elapsed);

 private:
  telemetry::LogFile& file_;
};

}  // namespace holdpoint::pipeline
