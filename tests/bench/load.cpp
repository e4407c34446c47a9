// Load that wrk cannot make. Each command prints one number.
//   paced URL KEY RATE COUNT                    p99 latency in microseconds
//   park URL KEY COUNT                          calls parked a second
//   cycle URL KEY COUNT APPROVALS_URL PERSON    whole gated cycles a second
//   commits FILE COUNT                          cycles a second of SQLite alone, one commit a step
#include <fmt/format.h>
#include <sqlite3.h>

#include <algorithm>
#include <boost/json/parse.hpp>
#include <stdexcept>
#include <thread>
#include <vector>

#include "gateway/http/fetch.hpp"
#include "gateway/net/event_loop.hpp"
#include "policy/base/crypto.hpp"
#include "policy/base/encoding.hpp"

namespace holdpoint {
namespace {

using Args = std::vector<std::string>;
using Clock = std::chrono::steady_clock;

constexpr int concurrent_callers = 128;

double get_elapsed_seconds(Instant start_time) {
  return std::chrono::duration<double>(Clock::now() - start_time).count();
}

Request make_request(std::string method, std::string url, const std::string& key,
                     std::string json = {}) {
  Request request{std::move(method), std::move(url), {{"Authorization", "Bearer " + key}}};
  if (!json.empty()) request.headers.push_back({"Content-Type", "application/json"});
  request.body = std::move(json);
  return request;
}

Task<Response> expect_status(int status, const Request& request) {
  const http::FetchOptions options{.read_timeout = std::chrono::seconds(60)};
  auto response = co_await http::fetch_response(request, options);
  if (!response) throw std::runtime_error(response.error().message);
  if (response->status != status) throw std::runtime_error(response->body);
  co_return std::move(*response);
}

Task<> run_approval_cycle(const Args& args, const std::string& name) {
  auto call = make_request(
      "POST", args[1], args[2],
      fmt::format(R"({{"charge":"ch_{}","amount":1299,"currency":"usd","reason":"duplicate"}})",
                  name));
  const Response pending_response = co_await expect_status(403, call);
  const auto id = find_header(pending_response.headers, "Holdpoint-Approval");
  if (!id) throw std::runtime_error(pending_response.body);
  if (args[0] == "park") co_return;

  const auto read = make_request("GET", fmt::format("{}/{}", args[4], *id), args[5]);
  const Response card = co_await expect_status(200, read);
  const std::string grant(boost::json::parse(card.body).at("grant").as_string());
  const auto decision = make_request(
      "POST", read.target, args[5], fmt::format(R"({{"decision":"approve","grant":"{}"}})", grant));
  co_await expect_status(200, decision);
  call.headers.push_back({"Prefer", "wait=30"});
  co_await expect_status(200, call);
}

Task<> measure_approvals(const Args& args) {
  const auto run = to_hex(generate_random_bytes(6));
  const int count = std::stoi(args[3]);
  int next = 0;
  const auto caller = [&]() -> Task<> {
    while (next < count) {
      const auto name = fmt::format("{}{}", run, next++);
      co_await run_approval_cycle(args, name);
    }
  };
  const auto start_time = Clock::now();
  std::vector<Task<>> callers;
  callers.reserve(concurrent_callers);
  for (int i = 0; i < concurrent_callers; ++i) callers.emplace_back(caller()).start();
  for (auto& task : callers) co_await task;
  fmt::print("{}\n", count / get_elapsed_seconds(start_time));
}

// Calls start on time whether or not earlier ones have ended, so a stall is counted in full.
Task<> measure_paced_latency(const Args& args) {
  const auto request = make_request("GET", args[1], args[2]);
  const double rate = std::stod(args[3]);
  const std::size_t count = std::stoul(args[4]);
  std::vector<double> latencies;
  const auto send_call = [&]() -> Task<> {
    const auto start_time = Clock::now();
    co_await expect_status(200, request);
    latencies.push_back(get_elapsed_seconds(start_time) * 1e6);
  };
  const std::function<void()> pause = [] { std::this_thread::sleep_for(Duration(1)); };
  std::vector<Task<>> calls;
  calls.reserve(count);
  for (const auto start_time = Clock::now(); calls.size() < count;) {
    if (static_cast<double>(calls.size()) < get_elapsed_seconds(start_time) * rate) {
      calls.emplace_back(send_call()).start();
    } else {
      // The loop's own timers tick every few milliseconds, which would make bursts.
      co_await run_on_worker(pause);
    }
  }
  for (auto& call : calls) co_await call;
  std::ranges::sort(latencies);
  fmt::print("{}\n", latencies[count * 99 / 100]);
}

void measure_single_commits(const Args& args) {
  sqlite3* database = nullptr;
  sqlite3_open(args[1].c_str(), &database);
  sqlite3_exec(database,
               "PRAGMA journal_mode=WAL; PRAGMA synchronous=FULL; DROP TABLE IF EXISTS calls;"
               "CREATE TABLE calls(id INTEGER PRIMARY KEY, state INTEGER, body BLOB)",
               nullptr, nullptr, nullptr);
  std::vector<sqlite3_stmt*> steps;
  for (const char* sql :
       {"INSERT INTO calls VALUES(?1, 0, zeroblob(400))",
        "UPDATE calls SET state = 1 WHERE id = ?1", "UPDATE calls SET state = 2 WHERE id = ?1"}) {
    sqlite3_prepare_v2(database, sql, -1, &steps.emplace_back(), nullptr);
  }
  const int count = std::stoi(args[2]);
  const auto start_time = Clock::now();
  for (int id = 0; id < count; ++id) {
    for (auto* step : steps) {
      sqlite3_bind_int(step, 1, id);
      if (sqlite3_step(step) != SQLITE_DONE) throw std::runtime_error(sqlite3_errmsg(database));
      sqlite3_reset(step);
    }
  }
  fmt::print("{}\n", count / get_elapsed_seconds(start_time));
  for (auto* step : steps) sqlite3_finalize(step);
  sqlite3_close(database);
}

}  // namespace
}  // namespace holdpoint

int main(int argc, char** argv) try {
  using namespace holdpoint;
  const Args args(argv + 1, argv + argc);
  if (args.at(0) == "commits") {
    measure_single_commits(args);
  } else {
    run_task(args[0] == "paced" ? measure_paced_latency(args) : measure_approvals(args));
  }
} catch (const std::exception& error) {
  std::fputs(error.what(), stderr);
  return 1;
}
