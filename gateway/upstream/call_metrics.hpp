#pragma once

#include <algorithm>
#include <array>
#include <atomic>
#include <chrono>
#include <cstdint>
#include <string_view>

namespace holdpoint::upstream {

// Counts one API's calls by verdict and duration. Threads write to different cache lines.
class CallMetrics {
 public:
  // The three verdicts, then "none" for calls refused before policy evaluation.
  static constexpr std::array<std::string_view, 4> verdicts = {"allow", "deny", "gate", "none"};
  static constexpr std::size_t unevaluated_index = 3;
  static constexpr std::array<std::int64_t, 11> bounds_us = {
      250,       1'000,     5'000,      25'000,     100'000,    250'000,
      1'000'000, 2'500'000, 10'000'000, 30'000'000, 300'000'000};

  template <class Number>
  struct Histogram {
    std::array<Number, bounds_us.size() + 1> calls{};  // the last bucket is +Inf
    Number total_us{};
    Number upstream_failures{};
  };

  void record_call(std::size_t verdict, std::chrono::microseconds elapsed, bool upstream_failed) {
    static std::atomic<std::size_t> threads = 0;
    thread_local const std::size_t shard = threads++ % shard_count;
    auto& counts = shards_[shard].by_verdict[verdict];
    const auto bucket = std::ranges::lower_bound(bounds_us, elapsed.count()) - bounds_us.begin();
    counts.calls[static_cast<std::size_t>(bucket)].fetch_add(1, std::memory_order_relaxed);
    counts.total_us.fetch_add(elapsed.count(), std::memory_order_relaxed);
    if (upstream_failed) ++counts.upstream_failures;
  }

  [[nodiscard]] Histogram<std::int64_t> get_histogram(std::size_t verdict) const {
    Histogram<std::int64_t> sum;
    for (const auto& shard : shards_) {
      const auto& counts = shard.by_verdict[verdict];
      for (std::size_t i = 0; i < sum.calls.size(); ++i) sum.calls[i] += counts.calls[i];
      sum.total_us += counts.total_us;
      sum.upstream_failures += counts.upstream_failures;
    }
    return sum;
  }

 private:
  static constexpr std::size_t shard_count = 8;
  struct alignas(64) Shard {
    std::array<Histogram<std::atomic<std::int64_t>>, verdicts.size()> by_verdict;
  };
  std::array<Shard, shard_count> shards_;
};

}  // namespace holdpoint::upstream
