#include "gateway/runtime/gateway.hpp"

#include <fmt/format.h>

#include <future>

#include "gateway/approvals/freeze_table.hpp"
#include "gateway/http/egress_proxy.hpp"
#include "gateway/identity/discovery.hpp"
#include "gateway/net/deadline.hpp"
#include "gateway/net/ip_address.hpp"
#include "gateway/pipeline/upstream_client.hpp"
#include "gateway/runtime/cpus.hpp"
#include "gateway/runtime/file_watch.hpp"
#include "gateway/runtime/listeners.hpp"
#include "gateway/runtime/loop_pool.hpp"
#include "gateway/runtime/signals.hpp"
#include "gateway/runtime/trace_exporter.hpp"
#include "gateway/telemetry/notice.hpp"

namespace holdpoint::runtime {
namespace {

constexpr Duration tick_interval(100);
constexpr Duration drain_check_interval(5);
constexpr std::size_t short_hash_length = 12;

// Returns the first changed key that applies only at start-up, or an empty string.
std::string_view find_restart_setting(const config::Config& old, const config::Config& updated) {
  const auto get_fixed_limits = [](const config::Limits& limits) {
    return std::tuple(limits.buffer_bytes, limits.connections, limits.header_timeout,
                      limits.idle_timeout);
  };
  if (old.listen != updated.listen) return "listen";
  if (old.ledger != updated.ledger) return "ledger";
  if (old.threads != updated.threads) return "threads";
  if (old.egress_proxy_env != updated.egress_proxy_env) return "egress_proxy_env";
  if (get_fixed_limits(old.limits) != get_fixed_limits(updated.limits)) return "limits";
  const bool same_sides = old.tls.agents.has_value() == updated.tls.agents.has_value() &&
                          old.tls.approvers.has_value() == updated.tls.approvers.has_value();
  return same_sides ? "" : "tls";
}

void log_shadow_error(const Deployment& deployment) {
  ascii::for_each_item(deployment.shadow_error, '\n', [&](std::string_view error) {
    telemetry::log_notice(fmt::format("warning: shadow_policy is refused, so {} applies: {}",
                                      deployment.shadow_policy ? "its previous version" : "none",
                                      error));
  });
}

// `environment` is a copy, since an unset proxy variable is not an error.
Expected<void> configure_egress_proxy(const Deployment& deployment,
                                      config::Environment environment) {
  auto egress = http::EgressProxy::read_environment(
      [&](const std::string& name) { return environment.require_variable(name, {}); },
      deployment.config.egress_proxy_env, deployment.trust);
  if (!egress) return std::unexpected(egress.error());
  // A loop through another address is detected later, by the Via header.
  for (const auto& proxy : {egress->for_https, egress->for_http}) {
    const config::Address& listener = deployment.config.listen.agents;
    if (proxy && proxy->origin.port == listener.port &&
        (proxy->origin.host == listener.host || is_loopback_host(proxy->origin.host))) {
      return std::unexpected(Error{fmt::format(
          "the variable {} names this gateway's own listen.agents; set it only for the agents",
          proxy->variable)});
    }
  }
  http::EgressProxy::get_global() = std::move(*egress);
  return {};
}

}  // namespace

class Gateway::Impl {
 public:
  Impl(const Deployment& first, std::size_t threads, config::Environment environment,
       std::unique_ptr<FileWatch> files, std::unique_ptr<ledger::Ledger> opened)
      : environment_(std::move(environment)),
        startup_config_(first.config),
        files_(std::move(files)),
        loops_(threads),
        ledger_(std::move(opened)),
        upstream_client_(loops_.list_loops(), [this] { return current_.load_cached(); }),
        approval_service_(*ledger_, upstream_client_, first.build_approval_settings()) {}
  Impl(const Impl&) = delete;

  ~Impl() {
    loops_.stop();
    // Posted work, such as a delivery confirmation, must queue its commit before the ledger stops.
    run_on_ledger_thread([]() -> Task<> { co_return; }()).wait();
    ledger_->stop();
    for (EventLoop* loop : loops_.list_loops()) loop->close();
  }

  Expected<void> start(Deployment first, const DescriptorBudget& descriptor_budget) {
    if (auto opened = log_file_.open(first.config.call_log); !opened) return opened;
    auto listening = listeners_.open(first.config, loops_.list_loops(), descriptor_budget,
                                     {current_, proxy_, routes_, health_endpoints_});
    if (!listening) return listening;
    trace_exporter_ = TraceExporter::create_from_environment(environment_);
    files_->finish_load(first.list_watched_files());
    log_shadow_error(first);
    activate_config(std::move(first));

    run_on_ledger_thread(approval_service_.start_service()).wait();
    loops_.list_loops().back()->post([this] {
      spawn(run_periodic_tasks());
      spawn(routes_.run_in_background());
    });
    loops_.start();
    return {};
  }

  void run_until_signal() {
    for (Signal signal{}; signal != Signal::stop; signal = await_signal(tick_interval)) {
      if (signal == Signal::reload || files_->poll_for_change())
        reload_deployment(signal == Signal::reload);
    }
  }

  // The approvers' port closes last, so that /ready reports the drain.
  void drain_connections() {
    const Deadline deadline(current_.load()->config.drain);
    bool is_interrupted = false;
    const auto wait_while = [&](auto condition) {
      while (!is_interrupted && condition()) {
        is_interrupted = await_signal(drain_check_interval) == Signal::stop;
      }
    };
    const auto wait_for = [&](auto is_done) {
      wait_while([&] { return !is_done() && !deadline.has_passed(); });
      return is_done();
    };
    health_endpoints_.draining = true;
    listeners_.drain_agents();
    const auto drained_sends = run_on_ledger_thread(approval_service_.drain_sends());
    const auto are_sends_recorded = [&] {
      return drained_sends.wait_for(Duration::zero()) == std::future_status::ready;
    };
    // A send that is cut off has an unknown outcome, so only its own timeouts limit it.
    wait_while([&] {
      return !are_sends_recorded() && (ledger_->is_available() || !deadline.has_passed());
    });
    bool drained = wait_for(
        [&] { return are_sends_recorded() && listeners_.get_agent_connection_count() == 0; });
    listeners_.drain_approvers();
    drained = drained && wait_for([&] { return listeners_.get_approver_connection_count() == 0; });
    if (drained) return;
    telemetry::log_notice(fmt::format(
        "drain ended with {} open connections{}",
        listeners_.get_agent_connection_count() + listeners_.get_approver_connection_count(),
        are_sends_recorded() ? "" : " and unrecorded sends"));
  }

  [[nodiscard]] const config::PublicUrl& get_addresses() const {
    return listeners_.get_addresses();
  }

 private:
  // For the main thread, which has no event loop.
  template <class T>
  std::future<void> run_on_ledger_thread(Task<T> task) {
    const auto run_and_notify = [](Task<T> work, std::promise<void> finished) -> Task<> {
      co_await work;
      finished.set_value();
    };
    std::promise<void> finished;
    auto future = finished.get_future();
    approval_service_.get_executor().post_task(
        run_and_notify(std::move(task), std::move(finished)));
    return future;
  }

  void activate_config(Deployment next) {
    next.index_upstreams();
    next.urls = next.config.public_url;
    if (next.urls.agents.empty()) next.urls.agents = get_addresses().agents;
    if (next.urls.approvers.empty()) next.urls.approvers = get_addresses().approvers;
    for (const auto& warning : next.list_approver_warnings()) telemetry::log_notice(warning);
    routes_.apply_settings(next.routes, next.urls.approvers);
    current_.store(std::make_shared<const Deployment>(std::move(next)));
  }

  // A TLS listener keeps its previous certificate if the new configuration has none.
  std::expected<Deployment, LoadError> load_next() {
    const auto previous = current_.load();
    auto next = load_deployment(startup_config_.file, environment_, previous.get(), *files_);
    if (next && !next->agents_tls) next->agents_tls = previous->agents_tls;
    if (next && !next->approvers_tls) next->approvers_tls = previous->approvers_tls;
    const auto& log = next ? next->config.call_log : previous->config.call_log;
    if (const auto opened = log_file_.open(log); next && !opened) {
      return std::unexpected(LoadError{false, opened.error().message});
    }
    return next;
  }

  // Returns true if the keys or people changed.
  bool activate_identities() {
    const auto previous = current_.load();
    auto next = reload_identities(*previous, *files_);
    if (!next) return false;
    const bool is_changed = next->config.keys != previous->config.keys ||
                            next->config.people != previous->config.people;
    run_on_ledger_thread(approval_service_.reload_directory(next->identity->get_directory()))
        .wait();
    activate_config(std::move(*next));
    return is_changed;
  }

  void reload_deployment(bool is_forced) {
    files_->begin_load(is_forced);
    auto next = load_next();
    health_endpoints_.last_reload_failed = !next;
    if (!next) {
      ++health_endpoints_.failed_reloads;
      if (activate_identities()) telemetry::log_notice("applied the changes to keys and people");
      if (auto rotated = reload_api_secrets(*current_.load(), environment_, *files_)) {
        activate_config(std::move(*rotated));
        telemetry::log_notice("applied the changes to the APIs' secret files");
      }
      ascii::for_each_item(next.error().message, '\n', [](std::string_view error) {
        telemetry::log_notice("reload refused, the previous settings remain active: " +
                              std::string(error));
      });
      return;
    }
    auto report =
        fmt::format("reloaded; the policy is {}", next->policy->hash.substr(0, short_hash_length));
    if (const auto key = find_restart_setting(startup_config_, next->config); !key.empty()) {
      report += fmt::format("; the change to `{}` takes effect at the next start", key);
    }
    files_->finish_load(next->list_watched_files());
    log_shadow_error(*next);
    run_on_ledger_thread(approval_service_.reload_settings(next->build_approval_settings())).wait();
    activate_config(std::move(*next));
    ++health_endpoints_.reloads;
    telemetry::log_notice(report);
  }

  Task<> run_periodic_tasks() {
    constexpr unsigned ticks_per_second = std::chrono::seconds(1) / tick_interval;
    for (unsigned tick = 0;; ++tick) {
      if (tick % ticks_per_second == 0) current_.load_cached()->identity->refresh_keys();
      approval_service_.run_periodic_tasks();
      if (const auto& table = approval_service_.get_freeze_table(); table.may_refuse_callers()) {
        for (EventLoop* loop : loops_.list_loops()) {
          loop->post([&table] { approvals::FreezeWatch::cancel_frozen_requests(table); });
        }
      }
      co_await sleep_for(tick_interval);
    }
  }

  config::Environment environment_;
  config::Config startup_config_;
  std::unique_ptr<FileWatch> files_;
  config::ReloadableValue<Deployment> current_;
  telemetry::LogFile log_file_;
  std::unique_ptr<TraceExporter> trace_exporter_;  // outlives the threads that record spans
  LoopPool loops_;
  std::unique_ptr<ledger::Ledger> ledger_;
  pipeline::HttpUpstreamClient upstream_client_;
  approvals::ApprovalService approval_service_;
  pipeline::CallLog call_log_{log_file_};
  pipeline::Pipeline proxy_{[this] { return current_.load_cached(); }, approval_service_, call_log_,
                            *ledger_};
  api::ApiServer routes_{approval_service_, *ledger_};
  HealthEndpoints health_endpoints_{approval_service_, *ledger_, proxy_, log_file_, [this] {
                                      return listeners_.get_agent_connection_count() +
                                             listeners_.get_approver_connection_count();
                                    }};
  Listeners listeners_;
};

std::expected<std::unique_ptr<Gateway>, LoadError> Gateway::start(
    const std::filesystem::path& config_file, config::Environment environment) {
  auto files = std::make_unique<FileWatch>();
  auto first = load_deployment(config_file, environment, nullptr, *files);
  if (!first) return std::unexpected(first.error());
  const std::size_t threads =
      first->config.threads > 0 ? first->config.threads : count_usable_cpus();
  const auto descriptor_budget = allocate_descriptors(first->config.limits.connections, threads);
  if (!descriptor_budget)
    return std::unexpected(LoadError{false, descriptor_budget.error().message});
  if (const auto configured = configure_egress_proxy(*first, environment); !configured) {
    return std::unexpected(LoadError{false, configured.error().message});
  }
  if (const auto checked = identity::check_subject_claims(first->config, first->trust); !checked) {
    return std::unexpected(LoadError{true, checked.error().message});
  }
  auto ledger = ledger::Ledger::open(first->ledger, telemetry::log_notice);
  if (!ledger) return std::unexpected(LoadError{false, ledger.error().message});
  (*ledger)->set_flush_callback(EventLoop::flush_deferred_posts);
  install_signal_handlers();
  auto impl = std::make_unique<Impl>(*first, threads, std::move(environment), std::move(files),
                                     std::move(*ledger));
  if (const auto started = impl->start(std::move(*first), *descriptor_budget); !started) {
    return std::unexpected(LoadError{false, started.error().message});
  }
  return std::unique_ptr<Gateway>(new Gateway(std::move(impl)));
}

Gateway::Gateway(std::unique_ptr<Impl> impl) : impl_(std::move(impl)) {}
Gateway::~Gateway() { impl_->drain_connections(); }

const config::PublicUrl& Gateway::get_addresses() const { return impl_->get_addresses(); }
void Gateway::run_until_signal() { impl_->run_until_signal(); }

}  // namespace holdpoint::runtime
