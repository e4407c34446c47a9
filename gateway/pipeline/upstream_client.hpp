#pragma once

#include <atomic>
#include <vector>

#include "gateway/approvals/upstream_client.hpp"
#include "gateway/pipeline/config_snapshot.hpp"

namespace holdpoint::pipeline {

// Evaluates and sends stored requests for the approval service, on the event loops in rotation.
class HttpUpstreamClient final : public approvals::UpstreamClient {
 public:
  HttpUpstreamClient(std::vector<EventLoop*> loops, ConfigProvider get_snapshot)
      : loops_(std::move(loops)), get_snapshot_(std::move(get_snapshot)) {}

  Executor& select_executor() override { return *loops_[selection_count_++ % loops_.size()]; }
  Task<approvals::PolicyEvaluation> evaluate_request(approvals::StoredRequestPtr stored) override;
  Task<> inspect_request(approvals::StoredRequestPtr stored,
                         const approvals::CallInspection& inspection) override;
  Task<approvals::PrepareResult> prepare_request(approvals::StoredRequestPtr stored,
                                                 std::string api_hash, Duration timeout) override;
  Task<std::optional<approval::Lookups>> read_lookups(approvals::StoredRequestPtr stored,
                                                      approvals::LookupPurpose purpose,
                                                      std::string api_hash) override;

 private:
  std::vector<EventLoop*> loops_;
  ConfigProvider get_snapshot_;
  std::atomic<std::size_t> selection_count_ = 0;
};

}  // namespace holdpoint::pipeline
