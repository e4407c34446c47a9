#include <gtest/gtest.h>

#include "tests/gateway/approval_fixture.hpp"

namespace holdpoint::approvals::fixture {
namespace {

TEST(ReplicaRegistry, LeaseSurvivesALedgerOutageAndExpiresAfterItsReplicaExits) {
  SimulatedEnvironment environment;
  Replicas replicas(2);
  for (auto& replica : replicas) replica = std::make_unique<Replica>(environment, Policy{});
  run_until_idle(replicas);
  Replica& sender = *replicas[0];
  std::string id;
  auto hold = sender.service.submit_call(sender.build_call("pay"),
                                         [&](const Outcome& outcome) { id = outcome.approval_id; });
  run_until_idle(replicas);
  hold.reset();
  const auto read_record_after = [&](int seconds) {
    advance_time(environment, replicas, std::chrono::seconds(seconds), Duration(500));
    return run_operation(replicas, replicas[1]->service.get_approval(make_person("alice"), id))
        ->record;
  };
  const approval::DecisionRequest request{true, read_record_after(0).grant};
  sender.start_operation(sender.service.decide_approval(make_person("alice"), id, request),
                         [](const auto& view) { EXPECT_TRUE(view); });
  while (environment.upstream_requests.empty()) {
    if (!sender.ledger->run_once()) sender.loop.run_job(0);
  }
  sender.loop.jobs.clear();  // the response never arrives

  environment.database.is_unavailable = true;
  advance_time(environment, replicas, std::chrono::seconds(30), Duration(500));
  environment.database.is_unavailable = false;
  // The other replica reconnects first.
  auto paused_sender = std::move(replicas[0]);
  EXPECT_EQ(read_record_after(3).status, approval::Status::sending);
  replicas[0] = std::move(paused_sender);
  EXPECT_EQ(read_record_after(15).status, approval::Status::sending);
  replicas[0].reset();
  EXPECT_EQ(read_record_after(8).status, approval::Status::sending);
  EXPECT_EQ(read_record_after(4).status, approval::Status::unknown);
}

}  // namespace
}  // namespace holdpoint::approvals::fixture
