#include <gtest/gtest.h>

#include <array>
#include <chrono>
#include <list>
#include <map>
#include <random>
#include <string>
#include <utility>
#include <vector>

#include "tests/gateway/approval_fixture.hpp"

// Sends allowed and approved calls through three replicas under crashes, lost commits, outages and
// restores, in an order drawn from a seed. The invariant: in no window do the calls that had an
// effect add up to more than the budget.
namespace holdpoint::approvals::fixture {
namespace {

using approval::Amount;

class BudgetSimulation {
 public:
  BudgetSimulation(unsigned seed, std::map<std::string, int>& coverage)
      : random_(seed), coverage_(coverage), has_restores_(seed % 3 == 0) {
    environment_.handle_request = [this](const StoredRequest& request) {
      return send_approved_call(request);
    };
    for (std::size_t index = 0; index < replicas_.size(); ++index) restart_replica(index);
    run_until_idle(replicas_);
  }

  void run_steps(int step_count) {
    for (int step = 0; step < step_count; ++step) run_random_step();
    for (const auto& [identity, effect] : effects_) {
      Amount total = 0;
      for (const auto& [other_identity, other] : effects_) {
        if (other.at <= effect.at && effect.at - other.at < limit_.window - max_send_delay) {
          total += other.amount;
        }
      }
      ASSERT_LE(total, limit_.max) << "in the window that ends with " << identity;
    }
  }

 private:
  // A window is measured between charges, and a send follows its charge.
  static constexpr Duration max_send_delay = std::chrono::seconds(10);

  struct Effect {
    Time at;
    Amount amount = 0;
  };

  std::size_t pick_index(std::size_t count) { return random_() % count; }
  static Amount get_amount(std::size_t call_number) { return 1 + Amount(call_number * 7 % 30); }

  // The upstream executes each identity once.
  void record_effect(const std::string& identity, Amount amount) {
    effects_.try_emplace(identity, environment_.database.current_time, amount);
  }

  SendResult send_approved_call(const StoredRequest& request) {
    using enum SendResult::Kind;
    const std::size_t choice = pick_index(6);
    if (choice == 0) return {.kind = not_written, .failure_reason = "closed"};
    if (choice == 1) return {responded, {.status = 400}};
    ++coverage_["approved call sent"];
    record_effect(request.approval_id, get_amount(std::stoul(request.request.body)));
    if (choice == 2) return {.kind = unknown, .failure_reason = "reset"};
    return {responded, {.status = 200}};
  }

  void restart_replica(std::size_t index) {
    holds_[index].clear();
    replicas_[index].reset();
    const bool was_unavailable = std::exchange(environment_.database.is_unavailable, false);
    environment_.advance_clocks(Duration(1));
    replicas_[index] = std::make_unique<Replica>(environment_, Policy{});
    environment_.database.is_unavailable = was_unavailable;
  }

  void submit_allowed_call(Replica& replica) {
    // A third of the calls retry a recent one under its idempotency key.
    const std::size_t number = pick_index(3) == 0 ? call_count_ - pick_index(3) : ++call_count_;
    const Amount amount = get_amount(number);
    const std::string identity = std::to_string(number);
    const auto on_decision = [=, this, &replica](const auto& decision) {
      ++coverage_[!decision ? "unavailable" : decision->charge ? "charged" : "exceeded"];
      if (!decision || !decision->charge) return;
      if (pick_index(4) != 0) return record_effect(identity, amount);
      replica.loop.post([&replica, charge = *decision->charge] {
        replica.start_operation(replica.service.refund_budgets(charge), [] {});
      });
    };
    replica.start_operation(
        replica.service.charge_budgets({make_agent(), "bank", {{limit_, amount}}, identity}),
        on_decision);
  }

  void submit_gated_call(std::size_t index) {
    Replica& replica = *replicas_[index];
    Submission call = replica.build_call(std::to_string(++call_count_), "bank");
    call.budgets = {{limit_, get_amount(call_count_)}};
    const auto approve = [&replica](const auto& view) {
      if (!view) return;
      replica.start_operation(replica.service.decide_approval(make_person("alice"), view->record.id,
                                                              {true, view->record.grant}),
                              [](const auto&) {});
    };
    const auto listener = [this, &replica, approve](const Outcome& outcome) {
      if (outcome.error.code == "budget_exceeded") ++coverage_["gated call exceeded"];
      if (outcome.approval_id.empty() || outcome.status != approval::Status::pending) return;
      replica.start_operation(
          replica.service.get_approval(make_person("alice"), outcome.approval_id), approve);
    };
    holds_[index].push_back(replica.service.submit_call(std::move(call), listener));
  }

  void inject_fault(std::size_t index) {
    using enum ledger::SimulatedDatabase::InjectedFailure;
    auto& database = environment_.database;
    const std::size_t choice = pick_index(12);
    if (choice < 5) {
      database.injected_failures.push_back(
          std::array{refused, request_lost, response_lost, response_lost, delayed}[choice]);
      database.failures_time_out = pick_index(2) == 0;
    } else if (choice < 7) {
      database.deliver_delayed();
    } else if (choice < 10) {
      restart_replica(index);
    } else if (choice < 11) {
      database.is_unavailable = true;
    } else if (backup_) {
      ++coverage_["restore"];
      database.restore_backup(*std::exchange(backup_, std::nullopt));
    } else if (has_restores_) {
      backup_ = database.create_backup();
    }
  }

  void run_random_step() {
    const std::size_t index = pick_index(replicas_.size());
    Replica& replica = *replicas_[index];
    const std::size_t choice = pick_index(100);
    if (choice < 55) {
      std::ignore = replica.ledger->run_once();
    } else if (choice < 72) {
      if (!replica.loop.jobs.empty()) replica.loop.run_job(pick_index(replica.loop.jobs.size()));
    } else if (choice < 77) {
      replica.service.run_periodic_tasks();
    } else if (choice < 85) {
      environment_.advance_clocks(Duration(pick_index(800)));
    } else if (choice < 92) {
      submit_allowed_call(replica);
    } else if (choice < 95) {
      submit_gated_call(index);
    } else if (choice < 98) {
      environment_.database.is_unavailable = false;
    } else {
      inject_fault(index);
    }
  }

  const approval::BudgetLimit limit_{"refunds", "body.amount", "agent", 300,
                                     std::chrono::seconds(40)};
  std::mt19937 random_;
  std::map<std::string, int>& coverage_;
  const bool has_restores_;
  SimulatedEnvironment environment_;
  std::optional<ledger::SimulatedDatabase::WriteLog> backup_;
  Replicas replicas_{3};
  std::array<std::list<std::unique_ptr<Hold>>, 3> holds_;
  std::size_t call_count_ = 3;
  std::map<std::string, Effect> effects_;
};

TEST(BudgetSimulation, EffectsNeverExceedTheBudgetInAnyWindow) {
  std::map<std::string, int> coverage;
  for (unsigned seed = 1; seed <= 15 && !HasFailure(); ++seed) {
    SCOPED_TRACE("seed " + std::to_string(seed));
    BudgetSimulation(seed, coverage).run_steps(2000);
  }
  for (const char* name : {"charged", "exceeded", "unavailable", "approved call sent",
                           "gated call exceeded", "restore"}) {
    EXPECT_GT(coverage[name], 0) << "no seed reached: " << name;
  }
}

TEST(BudgetAccount, StaysBoundedAndExpiresAChargeAtMostOnePercentLate) {
  const approval::BudgetLimit limit{.max = 1, .window = std::chrono::seconds(100)};
  const Time start{std::chrono::hours(1)};
  approval::BudgetAccount account;
  for (Amount count = 1; count <= 3000; ++count) {
    const Time now = start + Duration(100 * count);
    account.add_charge(1, limit.window, now);
    const Amount used = account.compute_balance(limit, now, {}).used;
    ASSERT_GE(used, std::min<Amount>(count, 1000));
    ASSERT_LE(used, std::min<Amount>(count, 1010));
    ASSERT_LE(account.buckets.size(), 101U);
  }
}

}  // namespace
}  // namespace holdpoint::approvals::fixture
