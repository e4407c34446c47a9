#include <gtest/gtest.h>

#include <algorithm>
#include <cstdlib>
#include <deque>
#include <map>
#include <random>
#include <set>

#include "tests/gateway/approval_fixture.hpp"

// Runs three replicas under all faults at once, in an order drawn from a seed, and checks five
// invariants: only approved calls are sent, what is sent is what was shown, each approval sends at
// most once, reported successes never exceed sends, and no acknowledged state is lost except by a
// restore. HOLDPOINT_SEEDS=N sets the number of seeds.
namespace holdpoint::approvals::fixture {
namespace {

using namespace std::chrono_literals;
using approval::Status;
using Coverage = std::map<std::string, int>;

class Simulation {
 public:
  Simulation(unsigned seed, Coverage& coverage)
      : random_(seed), coverage_(coverage), has_restores_(seed % 3 == 0) {
    policy_.requirements.timeout = 30s;
    policy_.requirements.quorum = is_one_in(4) ? 2 : 1;
    previous_policy_ = policy_;
    environment_.get_prepare_error = [this]() -> std::optional<PrepareError> {
      if (!inject_faults_ || !is_one_in(8)) return std::nullopt;
      return PrepareError{.message = "connection refused"};
    };
    environment_.handle_request = [this](const StoredRequest& request) {
      return handle_request(request);
    };
    for (auto& replica : replicas_) start_replica(replica, policy_);
    run_until_idle(replicas_);
  }

  void run_steps(int steps) {
    for (int step = 0; step < steps; ++step) run_random_step();
    clear_faults();
    check_invariants();
  }

 private:
  struct Caller {
    std::size_t replica = 0;
    std::string key;
    std::unique_ptr<Hold> hold;
    bool has_final_outcome = false;
    std::string success_id;  // the approval whose 2xx response it was given
  };
  // What the gateway has acknowledged about one approval.
  struct ExpectedApproval {
    std::string body, grant, shown_content;
    std::set<std::string> approvers;
    std::optional<Status> ended_as;
    bool has_response = false;
  };
  // A valid approving decision that was not refused, so it may have been committed.
  struct Vote {
    std::string approval_id, person;
    std::set<int> restore_counts;  // the restores before the times when it was in progress
    bool is_in_progress = true;
  };

  std::size_t pick_index(std::size_t count) { return random_() % count; }
  bool is_one_in(std::size_t count) { return pick_index(count) == 0; }

  void start_replica(std::unique_ptr<Replica>& replica, const Policy& policy) {
    // A ledger does not open while its database is unavailable.
    const bool was_unavailable = std::exchange(environment_.database.is_unavailable, false);
    environment_.advance_clocks(1ms);
    replica = std::make_unique<Replica>(environment_, policy);
    environment_.database.is_unavailable = was_unavailable;
  }

  SendResult handle_request(const StoredRequest& request) {
    using enum SendResult::Kind;
    if (inject_faults_ && is_one_in(8)) return {.kind = not_written, .failure_reason = "closed"};
    if (inject_faults_ && is_one_in(8)) {
      ++coverage_["rate limited"];
      return {responded, {429, "", {{"Retry-After", "1"}}, request.approval_id}};
    }
    sends_[request.approval_id].push_back(request.request);
    if (inject_faults_ && is_one_in(4)) return {.kind = unknown, .failure_reason = "reset"};
    const int status = inject_faults_ && is_one_in(6) ? 500 : 200;
    return {responded, {.status = status, .body = request.approval_id}};
  }

  void run_random_step() {
    const std::size_t index = pick_index(replicas_.size());
    Replica& replica = *replicas_[index];
    const std::size_t choice = pick_index(100);
    if (choice < 40) return static_cast<void>(replica.ledger->run_once());
    if (choice < 60)
      return replica.loop.jobs.empty() ? void()
                                       : replica.loop.run_job(pick_index(replica.loop.jobs.size()));
    if (choice < 70) return replica.service.run_periodic_tasks();
    if (choice < 76)
      return environment_.advance_clocks(Duration(pick_index(is_one_in(12) ? 9000 : 400)));
    if (choice < 81) return submit_call(index);
    if (choice < 90) return decide_call(replica);
    if (choice < 93) return finish_caller();
    if (choice < 94) return withdraw_call(replica);
    if (choice < 97)
      return environment_.database.is_unavailable
                 ? void(environment_.database.is_unavailable = false)
                 : inject_commit_failure();
    if (is_one_in(2)) inject_disruption(index);
  }

  void inject_commit_failure() {
    using Failure = ledger::SimulatedDatabase::InjectedFailure;
    auto& database = environment_.database;
    if (is_one_in(4)) return database.deliver_delayed();
    database.injected_failures.push_back(std::array{Failure::refused, Failure::request_lost,
                                                    Failure::response_lost, Failure::response_lost,
                                                    Failure::delayed}[pick_index(5)]);
    database.failures_time_out = is_one_in(2);
    database.drop_notifications = is_one_in(4);
  }

  void inject_disruption(std::size_t index) {
    const std::size_t choice = pick_index(10);
    if (choice < 5) {
      restart_replica(index);
    } else if (choice < 7) {
      latest_time_ = std::max(latest_time_, environment_.database.current_time);
      environment_.database.current_time += Duration(pick_index(40'000)) - 20s;
    } else if (choice < 8) {
      environment_.database.is_unavailable = true;
    } else {
      previous_policy_ = policy_;
      policy_.edit += "x";
      if (is_one_in(3)) policy_.requirements.revision += "x";
      replicas_[index]->reload_policy(policy_);
    }
    if (has_restores_ && is_one_in(2)) back_up_or_restore();
  }

  void restart_replica(std::size_t index) {
    replicas_[index].reset();
    // A response may have been written just before the crash.
    for (const auto& caller : callers_) {
      if (caller->replica == index && is_one_in(2)) record_success(*caller);
    }
    std::erase_if(callers_, [&](const auto& caller) { return caller->replica == index; });
    // In a rollout, a replica can restart with the previous policy.
    start_replica(replicas_[index], is_one_in(3) ? previous_policy_ : policy_);
  }

  void back_up_or_restore() {
    auto& database = environment_.database;
    if (!backup_) {
      backup_ = database.create_backup();
      return;
    }
    database.restore_backup(*std::exchange(backup_, std::nullopt));
    ++coverage_["restore"];
    approval_by_key_.clear();
    for (auto& vote : votes_) {
      if (vote.is_in_progress) vote.restore_counts.insert(database.restore_count);
    }
  }

  void submit_call(std::size_t index) {
    const std::size_t intent =
        is_one_in(3) ? ++intent_count_
                     : intent_count_ - pick_index(std::min<std::size_t>(intent_count_, 3));
    const std::string body = "order " + std::to_string(intent);
    Submission call = replicas_[index]->build_call(body, intent % 2 == 0 ? "bank" : "shop");
    if (intent % 3 == 0) call.idempotency_key = body + (is_one_in(3) ? " again" : "");
    call.hold = is_one_in(3) ? 0s : 20s;
    auto& caller = *callers_.emplace_back(std::make_unique<Caller>(index, call.idempotency_key));
    auto listener = [this, &caller, body, restore_count = get_restore_count(),
                     expected_id = approval_by_key_[caller.key]](const Outcome& outcome) {
      EXPECT_FALSE(caller.has_final_outcome) << "an outcome came after the last";
      caller.has_final_outcome = outcome.kind != Outcome::Kind::waiting;
      if (outcome.approval_id.empty()) return;
      if (!expected_id.empty() && get_restore_count() == 0) {
        EXPECT_EQ(outcome.approval_id, expected_id) << "a key lost the response that it had";
        EXPECT_NE(outcome.error.code, "duplicate_call");
      }
      first_restore_count_.try_emplace(outcome.approval_id, restore_count);
      record_outcome(outcome, body, caller);
    };
    caller.hold = replicas_[index]->service.submit_call(std::move(call), listener);
  }

  void record_outcome(const Outcome& outcome, const std::string& body, Caller& caller) {
    const auto [entry, is_new] = expected_.try_emplace(outcome.approval_id, body);
    if (is_new) ids_.push_back(outcome.approval_id);
    EXPECT_EQ(entry->second.body, body) << "a call got another call's approval";
    if (outcome.error.code == "duplicate_call") ++coverage_["duplicate_call"];
    if (outcome.kind != Outcome::Kind::responded) return;
    EXPECT_EQ(outcome.response.body, outcome.approval_id);
    entry->second.has_response = true;
    if (outcome.response.status == 200) caller.success_id = outcome.approval_id;
    ++coverage_["response delivered"];
  }

  // Calls with one idempotency key are retries of one call, and count once.
  void record_success(const Caller& caller) {
    if (caller.success_id.empty()) return;
    auto& recipients = successes_[caller.success_id];
    recipients.insert(caller.key.empty() ? std::to_string(recipients.size()) : caller.key);
    if (!caller.key.empty()) approval_by_key_[caller.key] = caller.success_id;
  }

  void finish_caller() {
    if (callers_.empty()) return;
    const auto caller = callers_.begin() + static_cast<std::ptrdiff_t>(pick_index(callers_.size()));
    if ((*caller)->has_final_outcome && !is_one_in(4)) {
      record_success(**caller);
      (*caller)->hold->confirm_delivery();
    }
    callers_.erase(caller);
  }

  [[nodiscard]] int get_restore_count() const { return environment_.database.restore_count; }

  std::string pick_recent_id() {
    return ids_[ids_.size() - 1 - pick_index(std::min<std::size_t>(ids_.size(), 4))];
  }

  void decide_call(Replica& replica) {
    if (ids_.empty()) return;
    const std::string id = pick_recent_id();
    if (expected_[id].grant.empty()) {
      return replica.start_operation(replica.service.get_approval(make_person("alice"), id),
                                     [this, id](const auto& view) {
                                       if (!view) return;
                                       expected_[id].grant = view->record.grant;
                                       expected_[id].shown_content = view->get_content();
                                     });
    }
    const Principal by =
        std::array{make_person("alice"), make_person("bob", {"ops"}), make_person("carol", {"ops"}),
                   make_person("mallory", {"sales"}), make_agent()}[pick_index(5)];
    const approval::DecisionRequest decision{
        .approve = !is_one_in(6), .grant = is_one_in(10) ? "guess" : expected_[id].grant};
    const bool is_valid =
        by.kind == Principal::Kind::person && by.person != "mallory" && decision.grant != "guess";
    Vote* const vote = is_valid && decision.approve
                           ? &votes_.emplace_back(id, by.person, std::set{get_restore_count()})
                           : nullptr;
    auto on_complete = [=, this](const auto& view) {
      ++coverage_[view ? "decided" : std::string(view.error().code)];
      if (vote != nullptr) vote->is_in_progress = false;
      if (vote != nullptr && !view && view.error().status != 503) vote->approval_id.clear();
      if (!view) return;
      EXPECT_TRUE(is_valid) << by.person << " decided " << id;
      if (decision.approve) expected_[id].approvers.insert(by.person);
      if (!decision.approve) expected_[id].ended_as = Status::rejected;
    };
    replica.start_operation(replica.service.decide_approval(by, id, decision), on_complete);
  }

  void withdraw_call(Replica& replica) {
    if (ids_.empty()) return;
    const std::string id = pick_recent_id();
    replica.start_operation(replica.service.withdraw_approval(make_agent(), id),
                            [this, id](const auto& view) {
                              if (view) expected_[id].ended_as = Status::withdrawn;
                            });
  }

  void clear_faults() {
    inject_faults_ = false;
    auto& database = environment_.database;
    database.is_unavailable = database.drop_notifications = false;
    database.injected_failures.clear();
    database.deliver_delayed();
    for (auto& replica : replicas_) replica->reload_policy(policy_);
    // The leases of dead replicas run from their heartbeats, which a clock step can leave in the
    // future.
    database.current_time = std::max(database.current_time, latest_time_);
    advance_time(environment_, replicas_, 36s, 2s);
    advance_time(environment_, replicas_, 160s, 16s);
    for (const auto& caller : callers_) record_success(*caller);
  }

  // The number of restores since the approval was submitted. Each can lose acknowledged state.
  [[nodiscard]] int count_later_restores(const std::string& id) const {
    const auto entry = first_restore_count_.find(id);
    return get_restore_count() - (entry == first_restore_count_.end() ? 0 : entry->second);
  }

  void check_invariants() {
    const ApprovalFilter all{.limit = 10'000};
    const auto page =
        run_operation(replicas_, replicas_[0]->service.list_approvals(make_person("alice"), all));
    ASSERT_TRUE(page);
    std::set<std::string> stored_ids;
    for (const auto& view : page->approvals) {
      SCOPED_TRACE(approval::to_json(view));
      const approval::Record& record = view.record;
      stored_ids.insert(record.id);
      EXPECT_TRUE(is_terminal(record)) << "left open";
      check_sends(view, sends_[record.id]);
      if (count_later_restores(record.id) == 0 && !record.was_restored) {
        check_status(record, sends_[record.id].size());
        if (expected_.contains(record.id)) check_acknowledged_state(view, expected_[record.id]);
      }
      ++coverage_[std::string(to_string(record.status))];
      if (record.was_restored) ++coverage_["restored " + std::string(to_string(record.status))];
    }
    for (const auto& id : ids_) {
      EXPECT_TRUE(stored_ids.contains(id) || get_restore_count() > 0) << "lost: " << id;
      const auto success_count = std::ssize(successes_[id]);
      EXPECT_LE(success_count, sends_[id].empty() ? 0 : 1 + count_later_restores(id))
          << "more successes were reported than calls sent: " << id;
    }
  }

  static void check_status(const approval::Record& record, std::size_t send_count) {
    if (record.status == Status::sent && record.upstream_status != 429) {
      EXPECT_GT(send_count, 0U) << "reported as sent, and never sent";
    } else if (record.status != Status::unknown) {
      EXPECT_EQ(send_count, 0U) << "sent, and reported as unsent";
    }
  }

  void check_sends(const approval::View& view, const std::vector<Request>& sends) {
    if (sends.empty()) return;
    const approval::Record& record = view.record;
    std::set<std::string> approvers;
    std::set<int> restore_counts;
    for (const Vote& vote : votes_) {
      if (vote.approval_id != record.id) continue;
      approvers.insert(vote.person);
      restore_counts.insert_range(vote.restore_counts);
    }
    EXPECT_GE(std::ssize(approvers), record.requirements.quorum) << "sent unapproved";
    const Request& first = sends.front();
    EXPECT_TRUE(view.get_content().contains('"' + first.body + '"')) << "not as shown";
    if (record.api == "shop") {
      EXPECT_EQ(first, (Request{"POST", "/orders", {{"X-Shop", "1"}}, first.body}));
      // After a restore, only a new decision may send it again.
      EXPECT_LE(sends.size(), restore_counts.size()) << "sent twice";
      return;
    }
    EXPECT_EQ(find_header(first.headers, "Idempotency-Key"), record.id);
    for (const auto& resend : sends) EXPECT_EQ(resend, first);
    coverage_["resent"] += sends.size() > 1 ? 1 : 0;
  }

  static void check_acknowledged_state(const approval::View& view,
                                       const ExpectedApproval& expected) {
    const approval::Record& record = view.record;
    if (expected.ended_as) {
      EXPECT_EQ(record.status, *expected.ended_as);
    }
    if (expected.has_response) {
      EXPECT_EQ(record.status, Status::sent);
    }
    if (!expected.shown_content.empty()) {
      EXPECT_EQ(view.get_content(), expected.shown_content);
    }
    for (const auto& name : expected.approvers) {
      EXPECT_EQ(std::ranges::count(record.decisions, name, &approval::Decision::person), 1)
          << "an acknowledged decision was lost, or counted twice";
    }
  }

  std::mt19937 random_;
  Coverage& coverage_;
  bool inject_faults_ = true;
  const bool has_restores_;
  Time latest_time_;  // before any clock step
  Policy policy_, previous_policy_;
  SimulatedEnvironment environment_;
  std::optional<ledger::SimulatedDatabase::WriteLog> backup_;
  Replicas replicas_{3};
  std::vector<std::unique_ptr<Caller>> callers_;

  std::size_t intent_count_ = 1;
  std::vector<std::string> ids_;
  std::deque<Vote> votes_;
  std::map<std::string, std::string> approval_by_key_;  // the keys that have had a success
  // By approval id.
  std::map<std::string, ExpectedApproval> expected_;
  std::map<std::string, int> first_restore_count_;
  std::map<std::string, std::vector<Request>> sends_;  // those that had an effect
  std::map<std::string, std::set<std::string>> successes_;
};

unsigned get_seed_count() {
  const char* const value = std::getenv("HOLDPOINT_SEEDS");
  return ascii::parse_integer<unsigned>(value != nullptr ? value : "").value_or(30);
}

TEST(Simulation, InvariantsHoldUnderCrashesLostResponsesClockStepsRestoresAndRaces) {
  Coverage coverage;
  for (unsigned seed = 1; seed <= get_seed_count() && !HasFailure(); ++seed) {
    SCOPED_TRACE("seed " + std::to_string(seed));
    Simulation(seed, coverage).run_steps(1200);
  }
  for (const auto& [name, count] : coverage) RecordProperty(name, count);
  for (const char* name :
       {"sent", "unknown", "resent", "rejected", "expired", "withdrawn", "voided",
        "response delivered", "duplicate_call", "rate limited", "grant_consumed",
        "ledger_unavailable", "restored unknown", "restored expired"}) {
    EXPECT_GT(coverage[name], 0) << "no seed reached: " << name;
  }
}

// Three replicas race to park the revision,  while commits fail.
// After it is sent, the same call must wait for a person again.
TEST(Simulation, RequestedChangesApproveOneRevisionAndNoOtherCall) {
  using Failure = ledger::SimulatedDatabase::InjectedFailure;
  const std::string revision = R"({"amount":150})";
  for (unsigned seed = 1; seed <= get_seed_count() && !HasFailure(); ++seed) {
    SCOPED_TRACE("seed " + std::to_string(seed));
    std::mt19937 random(seed);
    SimulatedEnvironment environment;
    Replicas replicas(3);
    for (auto& replica : replicas) replica = std::make_unique<Replica>(environment, Policy());
    run_until_idle(replicas);
    std::string id;
    std::vector<std::unique_ptr<Hold>> holds;
    const auto submit_call = [&](const std::string& body) {
      Replica& replica = *replicas[random() % 3];
      Submission call = replica.build_call(body);
      // A new Holdpoint-Call never joins an approval, so each call competes for the vote.
      call.call_id = std::to_string(holds.size());
      holds.push_back(replica.service.submit_call(
          std::move(call), [&](const Outcome& outcome) { id = outcome.approval_id; }));
    };
    submit_call(R"({"amount":250})");
    run_until_idle(replicas);
    ApprovalService& service = replicas[0]->service;
    const Principal alice = make_person("alice");
    const approval::DecisionRequest request{
        .grant = run_operation(replicas, service.get_approval(alice, id))->record.grant,
        .changes = R"({"body.amount":150})"};
    ASSERT_TRUE(run_operation(replicas, service.decide_approval(alice, id, request)));

    const bool has_expired = seed % 5 == 0;
    if (has_expired) advance_time(environment, replicas, Policy().requirements.timeout + 1s, 60s);
    for (int step = 0; step < 60; ++step) {
      if (step % 6 == 0) submit_call(random() % 3 == 0 ? R"({"amount":151})" : revision);
      if (random() % 15 == 0) {
        environment.database.injected_failures.push_back(std::array{
            Failure::refused, Failure::request_lost, Failure::response_lost}[random() % 3]);
      }
      std::ignore = replicas[random() % 3]->ledger->run_once();
    }
    environment.database.injected_failures.clear();
    advance_time(environment, replicas, 4s, 1s);
    submit_call(revision);
    advance_time(environment, replicas, 4s, 1s);

    const auto page = run_operation(replicas, service.list_approvals(alice, {.limit = 100}));
    ASSERT_TRUE(page);
    EXPECT_EQ(std::ranges::count_if(page->approvals,
                                    [](const auto& view) { return !view.record.revises.empty(); }),
              has_expired ? 0 : 1);
    ASSERT_LE(environment.upstream_requests.size(), has_expired ? 0U : 1U);
    for (const auto& sent : environment.upstream_requests) EXPECT_EQ(sent->request.body, revision);
  }
}

// Replica 0 has the new policy and stays alive, while the others restart with either policy.
TEST(Simulation, RolloutSendsOnlyUnderTheNewPolicyAndVoidsNoneOfItsApprovals) {
  const Policy old_policy;
  Policy new_policy;
  new_policy.requirements.revision = "2";
  for (unsigned seed = 1; seed <= get_seed_count() / 6 && !HasFailure(); ++seed) {
    SCOPED_TRACE("seed " + std::to_string(seed));
    std::mt19937 random(seed);
    SimulatedEnvironment environment;
    Replicas replicas(3);
    const auto restart_replica = [&](std::size_t index, const Policy& policy) {
      replicas[index].reset();
      environment.advance_clocks(1ms);
      replicas[index] = std::make_unique<Replica>(environment, policy);
    };
    for (std::size_t index = 0; index < 3; ++index) restart_replica(index, old_policy);
    run_until_idle(replicas);
    replicas[0]->reload_policy(new_policy);
    run_until_idle(replicas);

    for (int round = 0; round < 12; ++round) {
      restart_replica(1 + random() % 2, random() % 3 == 0 ? new_policy : old_policy);
      Replica& receiver = *replicas[random() % 3];
      std::string id;
      const auto hold =
          receiver.service.submit_call(receiver.build_call(std::to_string(round)),
                                       [&](const Outcome& outcome) { id = outcome.approval_id; });
      advance_time(environment, replicas, Duration(1 + random() % 3000), 500ms);
      ApprovalService& service = replicas[random() % 3]->service;
      const auto read_record = [&] {
        return run_operation(replicas, service.get_approval(make_person("alice"), id))->record;
      };
      const approval::DecisionRequest approve{true, read_record().grant};
      std::ignore =
          run_operation(replicas, service.decide_approval(make_person("alice"), id, approve));
      advance_time(environment, replicas, 2s, 500ms);
      const bool is_new = receiver.policy.requirements.revision == "2";
      EXPECT_EQ(to_string(read_record().status), is_new ? "sent" : "voided") << "round " << round;
    }
  }
}

}  // namespace
}  // namespace holdpoint::approvals::fixture
