#include "gateway/api/statistics.hpp"

#include <algorithm>
#include <cstdint>
#include <iterator>
#include <numeric>

#include "policy/base/json_writer.hpp"

namespace holdpoint::api {
namespace {

class OutcomeCounts {
 public:
  void add_sample(const approvals::OutcomeSample& sample) {
    using enum approvals::DecisionOutcome;
    ++total_;
    approved_ += sample.decision == approved ? 1 : 0;
    rejected_ += sample.decision == rejected ? 1 : 0;
    expired_ += sample.decision == undecided && sample.is_expired ? 1 : 0;
    if (sample.wait) waits_ms_.push_back(sample.wait->count());
  }

  void write_fields(JsonWriter& out) {
    out.write_field("total", total_).write_field("approved", approved_);
    out.write_field("rejected", rejected_).write_field("undecided", total_ - approved_ - rejected_);
    out.write_field("expired", expired_).write_key("median_wait_ms");
    waits_ms_.empty() ? out.write_null() : out.write_value(compute_median_wait());
  }

 private:
  std::int64_t compute_median_wait() {
    const auto middle = waits_ms_.begin() + std::ssize(waits_ms_) / 2;
    std::ranges::nth_element(waits_ms_, middle);
    if (waits_ms_.size() % 2 == 1) return *middle;
    return std::midpoint(*std::max_element(waits_ms_.begin(), middle), *middle);
  }

  std::int64_t total_ = 0, approved_ = 0, rejected_ = 0, expired_ = 0;
  std::vector<std::int64_t> waits_ms_;
};

}  // namespace

std::string format_statistics(const std::vector<approvals::OutcomeSample>& samples,
                              const approvals::ApprovalFilter& filter, std::size_t bucket_count,
                              Time now) {
  Time oldest = std::min(now, filter.until.value_or(now));
  Time newest = std::max(now, filter.since.value_or(now));
  for (const auto& sample : samples) {
    oldest = std::min(oldest, sample.created_at);
    newest = std::max(newest, sample.created_at);
  }
  const Time since = filter.since.value_or(oldest);
  const Time until = filter.until.value_or(newest + Duration(1));
  const auto divisor = static_cast<std::int64_t>(bucket_count);
  const Duration width = std::max((until - since + Duration(divisor - 1)) / divisor, Duration(1));
  OutcomeCounts totals;
  std::vector<OutcomeCounts> buckets(bucket_count);
  for (const auto& sample : samples) {
    totals.add_sample(sample);
    buckets.at(static_cast<std::size_t>((sample.created_at - since) / width)).add_sample(sample);
  }
  std::string json;
  JsonWriter out(json);
  out.begin_object().write_field("since", format_time(since));
  out.write_field("until", format_time(until)).write_field("bucket_ms", width.count());
  totals.write_fields(out);
  out.write_key("buckets").begin_array();
  for (Time start = since; auto& bucket : buckets) {
    bucket.write_fields(out.begin_object().write_field("start", format_time(start)));
    out.end_object();
    start += width;
  }
  out.end_array().end_object();
  return json;
}

}  // namespace holdpoint::api
