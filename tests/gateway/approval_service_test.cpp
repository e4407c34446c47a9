#include <gtest/gtest.h>

#include <atomic>
#include <ranges>
#include <thread>

#include "tests/gateway/approval_fixture.hpp"

// Cases that end-to-end tests cannot reach: durations of hours and days, and an exact order of
// events on two replicas.
namespace holdpoint::approvals::fixture {
namespace {

using namespace std::chrono_literals;

class ApprovalServiceTest : public testing::Test {
 protected:
  struct SubmittedCall {
    std::shared_ptr<Outcome> outcome = std::make_shared<Outcome>();  // the latest
    std::unique_ptr<Hold> hold;
    const Outcome* operator->() const { return outcome.get(); }
  };

  ApprovalServiceTest() {
    restart_replica(0);
    restart_replica(1);
  }

  Replica& get_a() { return *replicas[0]; }
  Replica& get_b() { return *replicas[1]; }

  void restart_replica(std::size_t index, Policy policy = {}) {
    replicas[index].reset();
    environment.advance_clocks(1ms);
    replicas[index] = std::make_unique<Replica>(environment, std::move(policy));
    run_until_idle(replicas);
  }

  void advance_by(Duration duration) {
    advance_time(environment, replicas, duration, duration <= 1min ? 500ms : duration);
  }

  SubmittedCall submit_call(Replica& replica, Submission call) {
    SubmittedCall submitted;
    submitted.hold = replica.service.submit_call(
        std::move(call),
        [latest = submitted.outcome](Outcome outcome) { *latest = std::move(outcome); });
    run_until_idle(replicas);
    return submitted;
  }

  SubmittedCall submit_call(Replica& replica, const std::string& body, Duration hold = 0s,
                            std::string key = "") {
    Submission call = replica.build_call(body);
    call.hold = hold;
    call.idempotency_key = std::move(key);
    return submit_call(replica, std::move(call));
  }

  std::expected<approval::View, HttpError> read_view(const std::string& id) {
    return run_operation(replicas, get_a().service.get_approval(make_person("alice"), id));
  }
  std::string_view get_status(const std::string& id) {
    return to_string(read_view(id)->record.status);
  }

  void start_decision(Replica& replica, const std::string& id, bool approve = true) {
    const approval::DecisionRequest request{approve, read_view(id)->record.grant};
    replica.start_operation(replica.service.decide_approval(make_person("alice"), id, request),
                            [](const auto& view) { EXPECT_TRUE(view); });
  }

  std::string submit_and_decide(const std::string& body, bool approve = true,
                                std::string key = "") {
    std::string id = submit_call(get_a(), body, 0s, std::move(key))->approval_id;
    start_decision(get_a(), id, approve);
    run_until_idle(replicas);
    return id;
  }

  // Runs replica A until the upstream has received a request, and not yet responded.
  void run_until_request_is_written() {
    while (environment.upstream_requests.empty()) {
      if (!get_a().ledger->run_once()) get_a().loop.run_job(0);
    }
  }

  std::uint64_t get_conflict_count(Replica& replica) {
    return run_operation(replicas, replica.service.get_statistics()).conflict_count;
  }

  static bool may_match(Replica& replica, std::string_view path = "/orders") {
    return replica.service.may_match_approval(make_agent(), "shop", "POST", path);
  }

  SimulatedEnvironment environment;
  Replicas replicas{2};
};

TEST_F(ApprovalServiceTest, RepeatOnAnotherReplicaWaitsForTheDeliveryConfirmation) {
  const SubmittedCall first = submit_call(get_a(), "pay", 25s);
  start_decision(get_b(), first->approval_id);
  run_until_idle(replicas);
  ASSERT_EQ(first->kind, Outcome::Kind::responded);

  const SubmittedCall second = submit_call(get_b(), "pay");
  EXPECT_EQ(second->approval_id, "");
  first.hold->confirm_delivery();
  run_until_idle(replicas);
  EXPECT_EQ(read_view(second->approval_id)->record.repeats, first->approval_id);
}

TEST_F(ApprovalServiceTest, JoiningAnInFlightSendCostsNoWrite) {
  const std::string id = submit_call(get_a(), "pay")->approval_id;
  start_decision(get_a(), id);
  get_a().run_ledger_until_idle();
  const auto transaction_count = get_a().ledger->get_health().transaction_count;
  const SubmittedCall joined = submit_call(get_a(), "pay", 25s);
  ASSERT_EQ(joined->kind, Outcome::Kind::responded);
  EXPECT_EQ(get_a().ledger->get_health().transaction_count - transaction_count, 2U)
      << "the claim and the response";
  EXPECT_EQ(submit_call(get_b(), "pay")->approval_id, "");
}

TEST_F(ApprovalServiceTest, NewCallIdWithTheSameContentSetsRepeats) {
  Submission call = get_a().build_call("pay");
  call.call_id = "c1";
  const std::string first = submit_call(get_a(), call)->approval_id;
  call.call_id = "c2";
  EXPECT_EQ(read_view(submit_call(get_b(), call)->approval_id)->record.repeats, first);
  start_decision(get_a(), first);
  run_until_idle(replicas);
  EXPECT_EQ(get_status(first), "sent");
}

TEST_F(ApprovalServiceTest, ResponseGoesToTheNewestHeldCallOnAnyReplica) {
  for (Replica* const newest_replica : {&get_a(), &get_b()}) {
    const std::string body = newest_replica == &get_a() ? "local" : "remote";
    const SubmittedCall oldest = submit_call(get_b(), body, 25s, body + "1");
    const SubmittedCall older = submit_call(get_a(), body, 25s);
    const SubmittedCall newest = submit_call(*newest_replica, body, 25s, body + "3");
    EXPECT_TRUE(newest->error.message.contains("joined"));
    EXPECT_EQ(read_view(oldest->approval_id)->record.joined_count, 2);
    start_decision(get_a(), oldest->approval_id);
    run_until_idle(replicas);
    EXPECT_EQ(newest->kind, Outcome::Kind::responded);
    EXPECT_EQ(older->kind, Outcome::Kind::waiting) << "until the response is written";
    newest.hold->confirm_delivery();
    run_until_idle(replicas);
    EXPECT_EQ(older->error.code, "duplicate_call");
    EXPECT_EQ(oldest->error.code, "duplicate_call");
    EXPECT_EQ(submit_call(get_a(), body, 0s, body + "1")->error.code, "duplicate_call");
    EXPECT_EQ(submit_call(get_a(), body, 0s, body + "3")->kind, Outcome::Kind::responded);
  }
  EXPECT_EQ(environment.upstream_requests.size(), 2U);
}

TEST_F(ApprovalServiceTest, UnwrittenResponseGoesToTheNextCall) {
  SubmittedCall older = submit_call(get_b(), "pay", 25s);
  SubmittedCall newest = submit_call(get_a(), "pay", 25s);
  start_decision(get_a(), older->approval_id);
  run_until_idle(replicas);
  newest.hold.reset();
  advance_by(500ms);
  ASSERT_EQ(older->kind, Outcome::Kind::responded);
  older.hold.reset();
  run_until_idle(replicas);
  const SubmittedCall next = submit_call(get_a(), "pay");
  EXPECT_EQ(find_header(next->response.headers, "Holdpoint-Replayed"), "true");
}

TEST_F(ApprovalServiceTest, ResponseThatACrashedReplicaMayHaveWrittenIsNotReportedAgain) {
  const SubmittedCall first = submit_call(get_a(), "pay", 25s, "key");
  start_decision(get_a(), first->approval_id);
  run_until_idle(replicas);
  restart_replica(0);
  const SubmittedCall second = submit_call(get_b(), "pay");
  advance_by(2s);
  EXPECT_EQ(second->error.code, "duplicate_call");
  EXPECT_EQ(submit_call(get_b(), "pay", 0s, "key")->kind, Outcome::Kind::responded);
  EXPECT_EQ(submit_call(get_b(), "pay")->error.code, "approval_pending");
}

TEST_F(ApprovalServiceTest, UnsentKeyMovesToTheNextApproval) {
  const std::string first = submit_call(get_a(), "pay", 0s, "k1")->approval_id;
  submit_call(get_a(), "pay", 0s, "k2");
  start_decision(get_a(), first);
  run_until_idle(replicas);
  submit_call(get_a(), "pay", 0s, "k1").hold->confirm_delivery();
  const std::string second = submit_call(get_a(), "pay", 0s, "k3")->approval_id;
  ASSERT_NE(second, first);
  const SubmittedCall joined = submit_call(get_a(), "pay", 25s, "k2");
  start_decision(get_a(), second);
  run_until_idle(replicas);
  joined.hold->confirm_delivery();
  EXPECT_EQ(submit_call(get_b(), "pay", 0s, "k2")->response.body, second);
  EXPECT_EQ(submit_call(get_b(), "pay", 0s, "k1")->response.body, first);
}

TEST_F(ApprovalServiceTest, ApprovalIsWithdrawnOnceAllItsCallsAreAbandoned) {
  const SubmittedCall first = submit_call(get_a(), "pay", 25s);
  const SubmittedCall second = submit_call(get_b(), "pay", 25s);
  first.hold->abandon_call();
  run_until_idle(replicas);
  EXPECT_EQ(get_status(first->approval_id), "pending");
  second.hold->abandon_call();
  run_until_idle(replicas);
  EXPECT_EQ(get_status(first->approval_id), "withdrawn");
  EXPECT_EQ(submit_call(get_a(), "pay")->error.code, "approval_pending");
}

TEST_F(ApprovalServiceTest, CallThatJoinsWhileTheSendIsPreparedCannotWithdrawItAlone) {
  const std::string id = submit_call(get_a(), "pay")->approval_id;
  start_decision(get_a(), id);
  get_a().run_ledger_until_idle();
  auto prepare_jobs = std::exchange(get_a().loop.jobs, {});
  Submission call = get_a().build_call("pay");
  call.can_abandon = true;
  submit_call(get_a(), call).hold->abandon_call();
  run_until_idle(replicas);
  prepare_jobs.front()();
  run_until_idle(replicas);
  EXPECT_EQ(get_status(id), "sent");
}

TEST_F(ApprovalServiceTest, CycleCostsAFixedNumberOfTransactionsAndNoConflict) {
  replicas[1].reset();
  const auto count_transactions = [this](auto run_cycle) {
    const auto initial_count = get_a().ledger->get_health().transaction_count;
    run_cycle().hold->confirm_delivery();
    run_until_idle(replicas);
    return get_a().ledger->get_health().transaction_count - initial_count;
  };
  const auto run_held_cycle = [this] {
    SubmittedCall held = submit_call(get_a(), "held", 25s, "key");
    start_decision(get_a(), held->approval_id);
    run_until_idle(replicas);
    return held;
  };
  const auto run_polled_cycle = [this] {
    submit_and_decide("polled");
    return submit_call(get_a(), "polled");
  };
  EXPECT_EQ(count_transactions(run_held_cycle), 5U) << "park, approve, claim, result, delivery";
  EXPECT_EQ(count_transactions(run_polled_cycle), 6U) << "and a separate reservation";
  EXPECT_EQ(get_conflict_count(get_a()), 0U);
  EXPECT_EQ(environment.upstream_requests.size(), 2U);
}

TEST_F(ApprovalServiceTest, ConcurrentSendsAreLimitedAndQueuedOnesNeedNoScan) {
  replicas[1].reset();
  std::vector<std::string> ids;
  std::vector<approval::DecisionRequest> decisions;
  for (int index = 0; index < 40; ++index) {
    ids.push_back(submit_call(get_a(), std::to_string(index))->approval_id);
    decisions.push_back({true, read_view(ids.back())->record.grant});
  }
  for (const auto& [id, decision] : std::views::zip(ids, decisions)) {
    get_a().start_operation(get_a().service.decide_approval(make_person("alice"), id, decision),
                            [](const auto& view) { EXPECT_TRUE(view); });
  }
  get_a().run_ledger_until_idle();
  EXPECT_EQ(get_a().loop.jobs.size(), 16U);
  run_until_idle(replicas);
  EXPECT_EQ(environment.upstream_requests.size(), 40U);
}

TEST_F(ApprovalServiceTest, RestoreMakesApprovedCallsUnknownAndFlagsPendingOnes) {
  environment.get_prepare_error = [] { return PrepareError{.message = "connection refused"}; };
  const std::string approved = submit_and_decide("approved");
  const std::string pending = submit_call(get_a(), "pending")->approval_id;
  const auto backup = environment.database.create_backup();
  environment.get_prepare_error = [] { return std::nullopt; };
  start_decision(get_a(), pending, false);
  advance_by(2s);
  ASSERT_EQ(get_status(approved), "sent");

  environment.database.restore_backup(backup);
  advance_by(30s);
  EXPECT_EQ(get_status(approved), "unknown");
  EXPECT_EQ(environment.upstream_requests.size(), 1U);
  EXPECT_TRUE(read_view(pending)->record.was_restored);
  EXPECT_TRUE(submit_call(get_b(), "pending")->error.message.contains("restored from a backup"));
  EXPECT_FALSE(read_view(submit_and_decide("new"))->record.was_restored);
  start_decision(get_b(), pending);
  run_until_idle(replicas);
  EXPECT_EQ(get_status(pending), "sent") << "a decision after the restore is valid";
}

TEST_F(ApprovalServiceTest, IdempotencyKeyExpiresAfter24HoursAndRecordAfter90Days) {
  const std::string id = submit_and_decide("pay", true, "key");
  advance_by(23h);
  const SubmittedCall repeat = submit_call(get_b(), "pay", 0s, "key");
  EXPECT_EQ(find_header(repeat->response.headers, "Age"), "82800");
  advance_by(2h);
  Submission named = get_a().build_call("pay");
  named.approval_id = id;
  EXPECT_EQ(submit_call(get_a(), named)->error.code, "reply_unavailable");
  EXPECT_NE(read_view(id)->get_content(), "");
  EXPECT_NE(submit_call(get_b(), "pay", 0s, "key")->approval_id, id);

  advance_by(90 * 24h);
  EXPECT_EQ(read_view(id).error().code, "approval_not_found");
  std::string types;
  get_a().ledger->read_events(id, [&](const auto& events) {
    for (const auto& event : *events) types += event.type + " ";
  });
  run_until_idle(replicas);
  EXPECT_EQ(types, "parked approved sending sent erased removed ");
}

TEST_F(ApprovalServiceTest, SlowSendKeepsItsLeaseWithoutConflicts) {
  replicas[1].reset();
  const std::string id = submit_call(get_a(), "pay")->approval_id;
  start_decision(get_a(), id);
  run_until_request_is_written();
  auto response_jobs = std::exchange(get_a().loop.jobs, {});
  advance_by(50s);
  EXPECT_EQ(get_status(id), "sending");
  EXPECT_EQ(get_conflict_count(get_a()), 0U);
  restart_replica(1);
  advance_by(20s);
  EXPECT_EQ(get_status(id), "sending") << "another replica must see a live lease";
  response_jobs.front()();
  run_until_idle(replicas);
  EXPECT_EQ(get_status(id), "sent");
}

TEST_F(ApprovalServiceTest, ClaimCommittedLateInItsLeaseWritesNothing) {
  const std::string id = submit_call(get_a(), "pay")->approval_id;
  start_decision(get_a(), id);
  get_a().run_ledger_until_idle();
  get_a().loop.run_job(0);
  // This runs after the claim is queued, and before it is committed.
  get_a().ledger->post([this] { environment.advance_clocks(5s); });
  run_until_idle(replicas);
  EXPECT_TRUE(environment.upstream_requests.empty());
  EXPECT_EQ(get_status(id), "approved");
  advance_by(1s);
  EXPECT_EQ(environment.upstream_requests.size(), 1U);
}

TEST_F(ApprovalServiceTest, AnotherReplicaSendsWhatADeadReplicaApproved) {
  const std::string id = submit_call(get_a(), "pay")->approval_id;
  start_decision(get_b(), id);
  get_b().run_ledger_until_idle();
  replicas[1].reset();
  advance_by(2s);
  EXPECT_EQ(get_status(id), "sent");
}

TEST_F(ApprovalServiceTest, HeldCallerReceivesADecisionWhoseCommitTimedOut) {
  const SubmittedCall held = submit_call(get_a(), "pay", 25s);
  const approval::DecisionRequest request{false, read_view(held->approval_id)->record.grant};
  environment.database.injected_failures = {
      ledger::SimulatedDatabase::InjectedFailure::response_lost};
  environment.database.failures_time_out = true;
  const auto decided = run_operation(
      replicas, get_a().service.decide_approval(make_person("alice"), held->approval_id, request));
  EXPECT_EQ(decided.error().code, "ledger_unavailable");
  environment.advance_clocks(300ms);
  run_until_idle(replicas);
  EXPECT_EQ(held->error.code, "approval_rejected");
}

TEST_F(ApprovalServiceTest, FilterMatchesOnlyEndpointsWithAnApprovalFromAnotherPolicy) {
  submit_and_decide("pay", false);
  EXPECT_FALSE(may_match(get_a()));

  const Policy ungated{.is_gated = false};
  get_a().reload_policy(ungated);
  for (const char* path : {"/orders/1", "/Orders", "/%6Frders/1", "//orders"}) {
    EXPECT_TRUE(may_match(get_a(), path)) << path << " was gated, and the scan has not run";
  }
  EXPECT_FALSE(may_match(get_a(), "/other/a.txt"));
  get_b().reload_policy(ungated);
  advance_by(2s);
  restart_replica(1, ungated);
  for (const auto& replica : replicas) {
    EXPECT_TRUE(may_match(*replica));
    EXPECT_FALSE(may_match(*replica, "/orders/1"));
    EXPECT_EQ(submit_call(*replica, "pay")->error.code, "approval_rejected");
  }

  environment.database.is_unavailable = true;
  EXPECT_EQ(submit_call(get_a(), "another")->kind, Outcome::Kind::unrelated) << "no ledger read";
  EXPECT_EQ(submit_call(get_a(), "pay")->error.code, "ledger_unavailable");
  environment.database.is_unavailable = false;

  advance_by(25h);
  advance_by(2h);
  EXPECT_FALSE(may_match(get_a()));
  EXPECT_FALSE(may_match(get_b()));
}

TEST_F(ApprovalServiceTest, DivergentReplicasMatchOnlyTheCallsThatAPeerGates) {
  get_a().reload_policy({.is_gated = false});
  advance_by(3s);
  EXPECT_TRUE(may_match(get_a(), "/orders/1"));
  EXPECT_FALSE(may_match(get_a(), "/other"));
  EXPECT_FALSE(may_match(get_b(), "/other"));
}

TEST_F(ApprovalServiceTest, LargeCommitsAlternateWithPausesForOtherCalls) {
  replicas[1].reset();
  std::vector<std::string> parked;
  std::vector<std::unique_ptr<Hold>> holds;
  const auto start_call = [&](const std::string& name, std::size_t size) {
    holds.push_back(
        get_a().service.submit_call(get_a().build_call(name + std::string(size, 'x')),
                                    [&, name](const Outcome&) { parked.push_back(name); }));
  };
  // Each commit takes two seconds.
  get_a().ledger->subscribe_to_changes(
      [&](const ledger::ChangeBatch&) { environment.steady_time += 2s; });
  for (const char* name : {"large 1", "large 2"}) start_call(name, 1U << 20U);
  run_until_idle(replicas);
  EXPECT_EQ(parked, std::vector<std::string>{"large 1"});
  start_call("small", 1);
  run_until_idle(replicas);
  advance_by(500ms);
  EXPECT_EQ(parked, (std::vector<std::string>{"large 1", "small", "large 2"}));
}

TEST_F(ApprovalServiceTest, CallsArrivingUnderOneStandingPermissionNeverStarve) {
  Policy policy;
  policy.requirements.standing = approval::StandingLimit{1000, 1h};
  for (const auto& replica : replicas) replica->reload_policy(policy);
  const std::string id = submit_call(get_a(), "first")->approval_id;
  const approval::DecisionRequest request{.approve = true,
                                          .grant = read_view(id)->record.grant,
                                          .standing = policy.requirements.standing};
  ASSERT_TRUE(
      run_operation(replicas, get_a().service.decide_approval(make_person("alice"), id, request)));

  // Each batch gets new calls, which compete with those that have already lost a conflict.
  std::vector<std::unique_ptr<Hold>> holds;
  int approved_count = 0;
  for (int index = 0; index < 256; ++index) {
    Replica& replica = index % 4 == 3 ? get_b() : get_a();
    holds.push_back(replica.service.submit_call(
        replica.build_call(std::to_string(index)), [&](const Outcome& outcome) {
          approved_count += outcome.status == approval::Status::approved ? 1 : 0;
        }));
    if (index >= 8) replica.ledger->run_once();
  }
  run_until_idle(replicas);
  EXPECT_EQ(approved_count, 256);
}

TEST_F(ApprovalServiceTest, LargeUndecidedViewIsErasedWithTheRequest) {
  const std::string body(100'000, 'x');
  const std::string expired = submit_call(get_a(), body + "1")->approval_id;
  const std::string rejected = submit_and_decide(body + "2", false);
  advance_by(1h);
  advance_by(25h);
  EXPECT_EQ(read_view(expired)->get_content(), "");
  EXPECT_NE(read_view(rejected)->get_content(), "");
}

TEST_F(ApprovalServiceTest, OutdatedReplicaNeitherSendsNorVoids) {
  const std::string id = submit_call(get_a(), "pay")->approval_id;
  get_b().reload_policy({.edit = "unrelated"});
  run_until_idle(replicas);
  start_decision(get_a(), id);
  get_a().run_ledger_until_idle();
  EXPECT_TRUE(get_a().loop.jobs.empty());
  run_until_idle(replicas);
  EXPECT_EQ(get_status(id), "sent") << "by the current replica, without a tick";

  Policy revised;
  revised.requirements.revision = "2";
  get_b().reload_policy(revised);
  get_a().reload_policy({});
  advance_by(1s);
  const std::string new_id = submit_call(get_b(), "new")->approval_id;
  advance_by(10s);
  EXPECT_EQ(get_status(new_id), "pending") << "reloading an unchanged policy keeps its epoch";
  EXPECT_EQ(get_status(submit_call(get_a(), "old")->approval_id), "voided");
}

TEST_F(ApprovalServiceTest, OutageDoesNotMakeAnOlderPolicyCurrent) {
  Policy revised;
  revised.requirements.revision = "2";
  get_b().reload_policy(revised);
  advance_by(1s);
  const std::string id = submit_call(get_b(), "pay")->approval_id;
  environment.database.is_unavailable = true;
  advance_by(30s);
  environment.database.is_unavailable = false;
  advance_by(10s);
  EXPECT_EQ(get_status(id), "pending");
}

TEST_F(ApprovalServiceTest, WriteToThePathInvalidatesAReplayAcrossReplicasAndAnOutage) {
  EXPECT_FALSE(get_b().service.may_invalidate_replays("", "shop", "/orders"));
  const std::string id = submit_and_decide("pay");
  EXPECT_TRUE(get_b().service.may_invalidate_replays("", "shop", "/orders"));
  restart_replica(1);
  EXPECT_TRUE(get_b().service.may_invalidate_replays("", "shop", "/orders"));
  EXPECT_TRUE(get_b().service.may_invalidate_replays("", "shop", "/%6Frders/"));
  EXPECT_FALSE(get_b().service.may_invalidate_replays("", "shop", "/other"));
  EXPECT_FALSE(get_b().service.may_invalidate_replays("globex", "shop", "/orders"));

  environment.database.is_unavailable = true;
  run_operation(replicas, get_b().service.invalidate_replays("", "shop", "/orders", get_b().loop));
  environment.database.is_unavailable = false;
  advance_by(2s);
  EXPECT_EQ(read_view(submit_call(get_a(), "pay")->approval_id)->record.repeats, id);
}

TEST_F(ApprovalServiceTest, FilterHasNoFalseNegativeForAReaderDuringRebuilds) {
  submit_and_decide("pay");
  std::atomic<int> miss_count = 0;
  std::jthread reader([&](const std::stop_token& stop) {
    while (!stop.stop_requested()) {
      if (!get_a().service.may_invalidate_replays("", "shop", "/orders")) ++miss_count;
    }
  });
  for (int rebuild = 0; rebuild < 5; ++rebuild) advance_by(2min);
  reader = {};
  EXPECT_EQ(miss_count, 0);
}

TEST_F(ApprovalServiceTest, DrainFinishesAClaimedSendAndStartsNoOther) {
  const std::string first = submit_call(get_a(), "one")->approval_id;
  const std::string second = submit_call(get_a(), "two")->approval_id;
  replicas[1].reset();
  start_decision(get_a(), first);
  run_until_request_is_written();
  bool is_drained = false;
  get_a().start_operation(get_a().service.drain_sends(), [&] { is_drained = true; });
  get_a().run_ledger_until_idle();
  EXPECT_FALSE(is_drained);
  start_decision(get_a(), second);
  advance_by(3s);
  EXPECT_TRUE(is_drained);
  EXPECT_EQ(get_status(first), "sent");
  EXPECT_EQ(get_status(second), "approved");
}

TEST_F(ApprovalServiceTest, BacklogCountsThePendingCallsOfAllReplicas) {
  submit_call(get_a(), "one");
  advance_by(5s);
  submit_call(get_b(), "two");
  submit_and_decide("three");
  const auto backlog = run_operation(replicas, get_b().service.get_backlog());
  EXPECT_EQ(backlog->pending, 2);
  EXPECT_EQ(backlog->oldest, 5s);
}

TEST_F(ApprovalServiceTest, BacklogFindsAPendingCallBehind2000EndedApprovals) {
  replicas[1].reset();
  Submission pending = get_a().build_call("pending");
  pending.gate->requirements.timeout = 40h;
  submit_call(get_a(), pending);
  // Each run stays below max_pending_per_caller.
  for (const std::string run : {"r1", "r2", "r3"}) {
    for (int index = 0; index < 670; ++index) {
      Submission call = get_a().build_call(run + std::to_string(index));
      call.run = run;
      std::ignore = get_a().service.submit_call(std::move(call), [](const Outcome&) {});
    }
    run_until_idle(replicas);
    const auto result = run_operation(replicas, get_a().service.withdraw_run(make_agent(), run));
    ASSERT_EQ(result->withdrawn.size(), 670U);
  }
  environment.advance_clocks(7s);
  const auto backlog = run_operation(replicas, get_a().service.get_backlog());
  EXPECT_EQ(backlog->pending, 1);
  EXPECT_EQ(backlog->oldest, 7s);
}

TEST_F(ApprovalServiceTest, PageEndsEarlyWhenItsContentIsLarge) {
  for (const char fill : {'a', 'b', 'c'}) submit_call(get_a(), std::string(5U << 20U, fill));
  ApprovalFilter filter;
  std::vector<std::size_t> page_sizes;
  do {
    const auto page = run_operation(replicas, get_b().service.list_approvals(make_agent(), filter));
    page_sizes.push_back(page->approvals.size());
    filter.cursor = page->next_cursor;
  } while (!filter.cursor.empty());
  EXPECT_EQ(page_sizes, (std::vector<std::size_t>{2, 1}));
}

}  // namespace
}  // namespace holdpoint::approvals::fixture
