#include <gtest/gtest.h>

#include <deque>
#include <future>

#include "gateway/http/fetch.hpp"
#include "gateway/http1/connection_pool.hpp"
#include "gateway/http1/server.hpp"

namespace holdpoint::http {
namespace {

using namespace std::chrono_literals;

TEST(ResourcePool, EachCallerGetsFourFifthsOfWhatTheOthersLeave) {
  ResourcePool pool({1000, 0, 0});
  std::vector<std::shared_ptr<CallerAccount>> accounts;
  std::deque<Reservation> reservations;
  const auto take_all = [&](std::string_view tenant, std::string_view name) {
    accounts.push_back(pool.get_account(tenant, name));
    for (int count = 0;; ++count) {
      reservations.emplace_back(pool, Resource::connections).set_account(accounts.back().get());
      if (!reservations.back().grow_to(1)) return count;
    }
  };
  EXPECT_EQ(take_all("", "a"), 800);
  EXPECT_EQ(take_all("", "a"), 0);
  EXPECT_EQ(take_all("other tenant", "a"), 160);
  EXPECT_EQ(take_all("", "b"), 32);
  EXPECT_EQ(take_all("", "c"), 4);
  EXPECT_EQ(take_all("", "d"), 1);
  reservations.clear();
  EXPECT_EQ(take_all("", "d"), 800);
}

TEST(ResourcePool, TheOnlyReservationMayExceedTheCapacity) {
  ResourcePool pool({0, 0, 100});
  Reservation first(pool, Resource::buffer_bytes), second(pool, Resource::buffer_bytes);
  EXPECT_TRUE(first.grow_to(150));
  EXPECT_FALSE(second.grow_to(1));
  first.shrink_to(50);
  EXPECT_EQ(second.get_max_amount(), 40U);
  EXPECT_FALSE(second.grow_to(41));
}

TEST(WorkerPools, OneCallersBacklogDelaysNeitherAnotherCallerNorDns) {
  const auto run = []() -> Task<> {
    std::promise<void> release;
    const std::function<void()> block = [released = release.get_future().share()] {
      released.wait();
    };
    CallerAccount busy("", "busy"), other("", "other");
    std::deque<Task<>> jobs;
    const std::size_t job_count = std::thread::hardware_concurrency() + 20;
    while (jobs.size() < job_count) jobs.emplace_back(busy.run_on_worker(block)).start();
    bool has_run = false;
    const std::function<void()> work = [&] { has_run = true; };
    co_await other.run_on_worker(work);
    EXPECT_TRUE(has_run);

    while (jobs.size() < 2 * job_count) jobs.emplace_back(run_on_worker(block)).start();
    const auto resolver = std::make_shared<Resolver>("127.0.0.1", 80);
    EXPECT_TRUE(co_await resolver->get_addresses(30s));
    release.set_value();
    for (auto& job : jobs) co_await job;
  };
  run_task(run());
}

class ResolverTest : public testing::Test {
 protected:
  std::string get_address() {
    std::string result;
    const auto run = [&]() -> Task<> {
      const auto addresses = co_await resolver->get_addresses(60s);
      result = addresses ? addresses->front() : addresses.error().message;
    };
    run_task(run());
    return result;
  }
  // Every cached address is already past `max_age`.
  void create_resolver(Duration max_stale_age) {
    resolver = std::make_shared<Resolver>(
        "api", 443,
        ResolverOptions{.max_age = {},
                        .stale_wait = 30s,
                        .max_stale_age = max_stale_age,
                        .resolve = [this](const std::string&, std::uint16_t) { return record; }});
  }

  std::expected<Resolver::Addresses, ResolveError> record = Resolver::Addresses{"old"};
  std::shared_ptr<Resolver> resolver;
};

TEST_F(ResolverTest, AnExpiredAddressIsUsedOnlyDuringATemporaryFailure) {
  create_resolver(1h);
  EXPECT_EQ(get_address(), "old");
  record = Resolver::Addresses{"new"};
  EXPECT_EQ(get_address(), "new");
  record = std::unexpected(ResolveError{"try again", true});
  EXPECT_EQ(get_address(), "new");
  record = std::unexpected(ResolveError{"no such host", false});
  EXPECT_EQ(get_address(), "no such host");
}

TEST_F(ResolverTest, AnAddressPastTheStaleLimitIsNeverUsed) {
  create_resolver({});
  EXPECT_EQ(get_address(), "old");
  record = std::unexpected(ResolveError{"try again", true});
  EXPECT_EQ(get_address(), "try again");
}

// Responds with the number of connections so far. The path /oom fails to allocate.
Task<> send_connection_count(ServerStream& stream, std::size_t& connection_count) {
  if (stream.get_path() == "/oom") throw std::bad_alloc();
  const Response response{.body = std::to_string(connection_count)};
  co_await stream.send_response(response);
}

TEST(ConnectionPool, ReplacesOldConnectionsAndSurvivesAFailedAllocation) {
  const auto run = []() -> Task<> {
    std::size_t connection_count = 0;
    ServerOptions options{
        .handle_request =
            [&](ServerStream& stream) { return send_connection_count(stream, connection_count); },
        .get_tls_context =
            [&] {
              ++connection_count;
              return nullptr;
            }};
    const auto server =
        Server::listen("127.0.0.1", 0, {&EventLoop::get_current()}, std::move(options)).value();
    const auto send_get = [&](std::string path) -> Task<Response> {
      const Request request{"GET", "http://127.0.0.1:" + std::to_string(server->get_port()) + path};
      const FetchOptions fetch_options;
      co_return (co_await fetch_response(request, fetch_options)).value();
    };
    EXPECT_EQ((co_await send_get("/")).body, "1");
    EXPECT_EQ((co_await send_get("/")).body, "1");
    const Duration default_age = std::exchange(ConnectionPool::max_connection_age, {});
    EXPECT_EQ((co_await send_get("/")).body, "2");
    ConnectionPool::max_connection_age = default_age;

    EventLoop::get_current().post([] { throw std::bad_alloc(); });
    EXPECT_EQ((co_await send_get("/oom")).status, 500);
    EXPECT_EQ((co_await send_get("/")).status, 200);
  };
  run_task(run());
}

}  // namespace
}  // namespace holdpoint::http
