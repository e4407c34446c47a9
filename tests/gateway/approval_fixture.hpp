#pragma once

#include <deque>
#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "gateway/approvals/approval_service.hpp"
#include "ledger/ledger.hpp"
#include "policy/base/check.hpp"
#include "policy/protocols/canonical.hpp"
#include "policy/protocols/revision.hpp"
#include "tests/ledger/simulated_store.hpp"

// Real approval services over real ledgers, with no threads. The test supplies the clocks, the
// policy and the upstream, and schedules every step.
namespace holdpoint::approvals::fixture {

using approval::Principal;

inline Principal make_agent() { return {.person = "alice", .actor = "bot", .via = "key"}; }

inline Principal make_person(std::string name, std::vector<std::string> roles = {}) {
  return {.kind = Principal::Kind::person,
          .person = std::move(name),
          .roles = std::move(roles),
          .via = "key"};
}

// The API "shop" has no idempotency header; "bank" has one.
struct Policy {
  std::string edit;  // changes the API hashes, but not the binding
  bool is_gated = true;
  approval::ApprovalRequirements requirements{.approvers = {"requester", "role:ops"},
                                              .base_url = "https://upstream"};

  [[nodiscard]] std::string get_api_hash() const {
    return edit + (is_gated ? "+" : "-") + requirements.rule_hash + serialize_binding(requirements);
  }
  [[nodiscard]] PolicyEvaluation evaluate_call(const std::string& api) const {
    if (!is_gated) return {get_api_hash()};
    PolicyEvaluation evaluation{get_api_hash(), requirements};
    if (api == "bank") evaluation.requirements->idempotency_header = "Idempotency-Key";
    return evaluation;
  }
  [[nodiscard]] Settings build_settings() const {
    const ApiSettings hashes{get_api_hash(), {requirements.rule_hash}};
    Settings settings{.policy_hash = "policy" + edit, .apis = {{"bank", hashes}, {"shop", hashes}}};
    for (const char* api : {"bank", "shop"}) {
      if (is_gated) settings.gated_scopes.push_back({api, "rule", {"POST"}, "/orders/**"});
    }
    return settings;
  }
};

struct SimulatedEnvironment {
  ledger::SimulatedDatabase database;
  Instant steady_time;
  std::vector<StoredRequestPtr> upstream_requests;

  std::function<std::optional<PrepareError>()> get_prepare_error = [] { return std::nullopt; };
  std::function<SendResult(const StoredRequest&)> handle_request =
      [](const StoredRequest& request) {
        return SendResult{.kind = SendResult::Kind::responded,
                          .response = {.body = request.approval_id}};
      };

  void advance_clocks(Duration duration) {
    database.current_time += duration;
    steady_time += duration;
  }
};

// An event loop whose jobs run only when the test runs them, in any order.
class ManualExecutor final : public Executor {
 public:
  void post(std::move_only_function<void()> work) override { jobs.push_back(std::move(work)); }

  void run_job(std::size_t index) {
    auto job = std::move(jobs[index]);
    jobs.erase(jobs.begin() + static_cast<std::ptrdiff_t>(index));
    job();
  }

  std::deque<std::move_only_function<void()>> jobs;

 private:
  void handle_task_exception(const std::exception& /*error*/) override { std::terminate(); }
};

// One gateway process. Destroying it simulates a crash.
inline std::string build_revision_text(const std::string& json) {
  const HeaderView headers[] = {{"Content-Type", "application/json"}};
  const auto body = policy::BodyView::decode_body(headers, json);
  const auto parts = policy::build_canonical_parts(policy::Protocol::http, headers, *body);
  return policy::build_revision_text(policy::Protocol::http, "", *body, parts.body);
}

class Replica final : UpstreamClient {
 public:
  Replica(SimulatedEnvironment& environment, Policy initial_policy)
      : policy(std::move(initial_policy)),
        ledger(*ledger::Ledger::open_without_thread(environment.database.connect(),
                                                    std::string(32, 'k'))),
        service(*ledger, *this, policy.build_settings(), [&] { return environment.steady_time; }),
        environment_(environment) {
    start_operation(service.start_service(), [](bool) {});
  }
  Replica(const Replica&) = delete;
  Replica& operator=(const Replica&) = delete;
  ~Replica() override {
    ledger->stop();
    loop.destroy_tasks();
  }

  // Starts a coroutine of the service, and passes its result to `on_complete`.
  template <class T, class Callback>
  void start_operation(Task<T> operation, Callback on_complete) {
    const auto run = [](Task<T> task, Callback callback) -> Task<> {
      if constexpr (std::is_void_v<T>) {
        co_await task;
        callback();
      } else {
        callback(co_await task);
      }
    };
    service.get_executor().spawn_task(run(std::move(operation), std::move(on_complete)));
  }

  void reload_policy(Policy new_policy) {
    service.get_executor().spawn_task(service.reload_settings(new_policy.build_settings()));
    policy = std::move(new_policy);
  }

  // Returns whether there was any work.
  bool run_ledger_until_idle() const {
    bool had_work = false;
    while (ledger->run_once()) had_work = true;
    return had_work;
  }

  // Builds the submission as the pipeline does.
  [[nodiscard]] Submission build_call(const std::string& body, const std::string& api = "shop",
                                      const std::string& method = "POST") const {
    Submission call{.caller = make_agent(),
                    .api = api,
                    .request = {method, "/orders", {{"X-Shop", "1"}}, body},
                    .canonical = method + body};
    if (auto evaluation = policy.evaluate_call(api); evaluation.requirements) {
      call.gate = {.requirements = std::move(*evaluation.requirements),
                   .api_hash = evaluation.api_hash,
                   .approver_view = {"{}", "{}", '"' + body + '"', "text"},
                   .revision_text = build_revision_text(body),
                   .proposed_when = "[]"};
    }
    return call;
  }

  Policy policy;
  ManualExecutor loop;
  std::unique_ptr<ledger::Ledger> ledger;
  ApprovalService service;

 private:
  class SimulatedRequest final : public PreparedRequest {
   public:
    SimulatedRequest(Replica& replica, StoredRequestPtr request)
        : replica_(replica), request_(std::move(request)) {}

    Task<SendResult> send_request(Instant write_deadline) override {
      SimulatedEnvironment& environment = replica_.environment_;
      SendResult result{.kind = SendResult::Kind::not_written, .failure_reason = "too late"};
      if (environment.steady_time < write_deadline) result = environment.handle_request(*request_);
      if (result.kind != SendResult::Kind::not_written) {
        environment.upstream_requests.push_back(request_);
      }
      // The response arrives in a later job.
      co_await run_on(replica_.loop, []() -> Task<> { co_return; }(), replica_.loop);
      co_return result;
    }

   private:
    Replica& replica_;
    StoredRequestPtr request_;
  };

  Executor& select_executor() override { return loop; }

  Task<PolicyEvaluation> evaluate_request(StoredRequestPtr request) override {
    co_return policy.evaluate_call(request->api);
  }

  Task<> inspect_request(StoredRequestPtr stored, const CallInspection& inspection) override {
    const HeaderView headers[] = {{"Content-Type", "application/json"}};
    const auto body = policy::BodyView::decode_body(headers, stored->request.body);
    static const policy::Api api;
    inspection(api, {.method = "POST", .path = "/orders", .headers = headers, .body = &*body});
    co_return;
  }

  Task<PrepareResult> prepare_request(StoredRequestPtr request, std::string api_hash,
                                      Duration /*timeout*/) override {
    if (api_hash != policy.get_api_hash()) {
      co_return std::unexpected(PrepareError{.message = "the policy changed"});
    }
    if (auto error = environment_.get_prepare_error()) co_return std::unexpected(std::move(*error));
    co_return std::make_unique<SimulatedRequest>(*this, std::move(request));
  }

  SimulatedEnvironment& environment_;
};

using Replicas = std::vector<std::unique_ptr<Replica>>;

// Runs all work that does not wait for a clock.
inline void run_until_idle(const Replicas& replicas) {
  for (bool had_work = true; had_work;) {
    had_work = false;
    for (const auto& replica : replicas) {
      if (!replica) continue;
      had_work |= replica->run_ledger_until_idle();
      for (; !replica->loop.jobs.empty(); had_work = true) replica->loop.run_job(0);
    }
  }
}

inline void advance_time(SimulatedEnvironment& environment, const Replicas& replicas,
                         Duration duration, Duration step) {
  for (Duration elapsed{}; elapsed < duration; elapsed += step) {
    environment.advance_clocks(step);
    for (const auto& replica : replicas) {
      if (replica) replica->service.run_periodic_tasks();
    }
    run_until_idle(replicas);
  }
}

// Runs a coroutine of any replica's service to completion.
template <class T>
T run_operation(const Replicas& replicas, Task<T> operation) {
  operation.start();
  run_until_idle(replicas);
  HOLDPOINT_CHECK(operation.start());
  return operation.await_resume();
}

}  // namespace holdpoint::approvals::fixture
