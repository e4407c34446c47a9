#include "approval/budget.hpp"

#include <fmt/format.h>

#include <chrono>

#include "policy/base/json_writer.hpp"

namespace holdpoint::approval {
namespace {

using policy::format_amount;

constexpr int buckets_per_window = 100;

// Approved excesses have no upper bound, so a total saturates instead of overflowing.
Amount add_saturating(Amount left, Amount right) {
  return std::min(left + right, 4 * policy::max_amount);
}

bool is_bucket_live(const BudgetAccount::Bucket& bucket, Duration window, Time now) {
  return now < bucket.start + bucket.span + window;
}

void write_budget_state(JsonWriter& out, const BudgetLimit& limit, const BudgetBalance& balance) {
  out.write_field("name", limit.name).write_field_or_null("sum", limit.sum);
  out.write_key("max").write_raw(format_amount(limit.max));
  out.write_key("used").write_raw(format_amount(balance.used));
  out.write_key("remaining").write_raw(format_amount(balance.get_remaining(limit)));
  out.write_field("window_s", limit.window / std::chrono::seconds(1)).write_field("per", limit.per);
  out.write_field_or_null("suspended_by_restore",
                          balance.suspended_by_restore.transform(format_time).value_or(""));
}

}  // namespace

BudgetAccount BudgetAccount::create_account(const Principal& caller, std::string_view api,
                                            const BudgetLimit& limit) {
  BudgetAccount account{std::string(api), limit.name, limit.sum, limit.per, caller.tenant};
  if (limit.per == "agent") account.subject = caller.actor;
  if (limit.per == "requester") account.subject = caller.person;
  return account;
}

bool BudgetAccount::belongs_to(const BudgetLimit& limit) const {
  return name == limit.name && sum == limit.sum && per == limit.per;
}

BudgetBalance BudgetAccount::compute_balance(const BudgetLimit& limit, Time now,
                                             Time restore_time) const {
  BudgetBalance balance;
  for (const Bucket& bucket : buckets) {
    if (is_bucket_live(bucket, limit.window, now)) {
      balance.used = add_saturating(balance.used, bucket.amount);
    }
  }
  if (restore_time != Time{} && now < restore_time + limit.window &&
      parse_time(limit.reconciled_restore) != restore_time) {
    balance.suspended_by_restore = restore_time;
  }
  return balance;
}

Time BudgetAccount::add_charge(Amount amount, Duration window, Time now) {
  std::erase_if(buckets,
                [&](const Bucket& bucket) { return !is_bucket_live(bucket, window, now); });
  if (buckets.empty() || now > buckets.back().start + window / buckets_per_window) {
    buckets.push_back({.start = now});
  }
  Bucket& bucket = buckets.back();
  bucket.span = std::max(bucket.span, now - bucket.start);
  bucket.amount = add_saturating(bucket.amount, amount);
  return bucket.start;
}

void BudgetAccount::remove_charge(Amount amount, Time bucket_start) {
  const auto bucket = std::ranges::find(buckets, bucket_start, &Bucket::start);
  if (bucket != buckets.end()) bucket->amount -= std::min(amount, bucket->amount);
}

bool BudgetAccount::has_live_bucket(Time bucket_start, Duration window, Time now) const {
  const auto bucket = std::ranges::find(buckets, bucket_start, &Bucket::start);
  return bucket != buckets.end() && is_bucket_live(*bucket, window, now);
}

std::string serialize_deciders(const ApprovalRequirements& requirements) {
  if (requirements.approvers.empty()) return {};
  return serialize_binding({.approvers = requirements.approvers,
                            .quorum = requirements.quorum,
                            .relayed = requirements.relayed,
                            .relayers = requirements.relayers});
}

const BudgetUse* find_blocking_budget(const std::vector<BudgetUse>& uses,
                                      std::string_view deciders) {
  const auto blocking = std::ranges::find_if(uses, [&](const BudgetUse& use) {
    return use.is_exceeded && (deciders.empty() || use.limit.deciders != deciders);
  });
  return blocking == uses.end() ? nullptr : &*blocking;
}

std::string describe_excess(const BudgetUse& use) {
  const auto& [limit, amount, balance, is_exceeded] = use;
  if (!amount) {
    return fmt::format(
        "it exceeds the budget {}, because {} is missing, ambiguous, or not a number from 0 to {}",
        limit.name, limit.sum, format_amount(policy::max_amount));
  }
  if (const auto restore_time = balance.suspended_by_restore) {
    return fmt::format(
        "it exceeds the budget {}, which is suspended until {} because a restore of the ledger may "
        "have lost charges. An operator can resume it with reconciled_restore: {}",
        limit.name, format_time(*restore_time + limit.window), format_time(*restore_time));
  }
  return fmt::format(
      "it exceeds the budget {}: it needs {}, and {} of {} remain ({} per {} in {} s)", limit.name,
      format_amount(*amount), format_amount(balance.get_remaining(limit)), format_amount(limit.max),
      limit.sum.empty() ? "calls" : limit.sum, limit.per, limit.window / std::chrono::seconds(1));
}

HttpError make_budget_exceeded_error(const BudgetUse& use) {
  return {403,
          "budget_exceeded",
          fmt::format("This call was not sent: {}. Do not split it or try another way; tell the "
                      "user.",
                      describe_excess(use)),
          {{"budget", use.limit.name}}};
}

void write_budget_uses(JsonWriter& out, const std::vector<BudgetUse>& uses) {
  if (uses.empty()) return;
  out.write_key("budgets").begin_array();
  for (const BudgetUse& use : uses) {
    write_budget_state(out.begin_object(), use.limit, use.balance);
    out.write_key("amount").write_raw(use.amount.transform(format_amount).value_or("null"));
    out.write_field("exceeded", use.is_exceeded).end_object();
  }
  out.end_array();
}

void write_budget_report(JsonWriter& out, const BudgetReport& report) {
  out.begin_object().write_field("api", report.api);
  write_budget_state(out, report.limit, report.balance);
  out.write_field_or_null("tenant", report.tenant).write_field_or_null("subject", report.subject);
  out.end_object();
}

}  // namespace holdpoint::approval
