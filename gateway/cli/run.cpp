#include <fmt/format.h>
#include <openssl/x509.h>
#include <unistd.h>

#include <algorithm>
#include <cstdlib>

#include "gateway/approval_text/approval_text.hpp"
#include "gateway/approval_text/escape.hpp"
#include "gateway/cli/command.hpp"
#include "gateway/config/reserved_paths.hpp"
#include "gateway/config/values.hpp"
#include "gateway/http/fetch_blocking.hpp"
#include "gateway/net/socket.hpp"
#include "gateway/sandbox/git_settings.hpp"
#include "gateway/sandbox/process.hpp"
#include "gateway/sandbox/relay.hpp"
#include "policy/base/crypto.hpp"
#include "policy/base/encoding.hpp"
#include "policy/base/file.hpp"
#include "policy/base/json_fields.hpp"

namespace holdpoint::cli {
namespace {

// ./holdpoint.yaml is never a default. An earlier confined command or a cloned repository could
// have written it, and the server that it names gets the agent's key and chooses what is hidden.
Expected<std::string> find_agents_url(const Arguments& arguments) {
  if (arguments.has("--url")) return arguments.get_value("--url");
  const auto config = arguments.has("--config")
                          ? config::load_config(arguments.get_value("--config"))
                          : config::Config();
  if (!config) return std::unexpected(config.error());
  const auto& address = config->listen.agents;
  // The certificate is likely to name the public host, not the listen address.
  if ((config->tls.agents || address.port == 0) && !config->public_url.agents.empty()) {
    return config->public_url.agents;
  }
  if (address.port == 0) return std::unexpected(Error{"listen.agents has port 0; give --url"});
  return config::build_listener_url(address, config->tls.agents.has_value());
}

// The gateway's own routes on the agents' port. Each call blocks.
struct AgentRoutes {
  http::Origin origin;
  std::string key;

  [[nodiscard]] Expected<std::string> fetch_body(std::string_view target) const {
    const auto url = fmt::format("{}://{}", origin.trust ? "https" : "http", origin.authority);
    const auto response =
        http::fetch_blocking({"GET",
                              fmt::format("{}{}{}", url, config::agents_prefix, target),
                              {{"Authorization", "Bearer " + key}}},
                             {.trust = origin.trust});
    if (!response) {
      return std::unexpected(Error{
          fmt::format("{}; is `holdpoint serve` running at {}? For another address, give --config "
                      "or --url.",
                      response.error().message, url)});
    }
    if (response->status == 200) return response->body;
    const auto problem = parse_json_object(response->body).value_or(boost::json::object());
    const auto detail = response->status == 404
                            ? "This is not the agents' port of a gateway of this version."
                            : get_string_member(problem, "detail");
    return std::unexpected(Error{fmt::format("{} answered {}. {}", url, response->status,
                                             approval_text::escape_invisible_characters(detail))});
  }
};

Expected<AgentRoutes> locate_gateway(const std::string& url) {
  AgentRoutes routes{.key = get_env_variable("HOLDPOINT_AGENT_KEY")};
  if (routes.key.empty() || !ascii::is_visible(routes.key)) {
    return std::unexpected(Error{"set HOLDPOINT_AGENT_KEY to the agent's key or token"});
  }
  // Loading the system's roots takes tens of milliseconds.
  const auto trust = ascii::istarts_with(url, "https:")
                         ? TlsContext::create_client(get_env_variable("HOLDPOINT_CA_FILE"))
                         : TlsContext::Shared();
  if (!trust) return std::unexpected(Error{"HOLDPOINT_CA_FILE: " + trust.error().message});
  const auto parsed = http::parse_url(url, *trust);
  if (!parsed || parsed->target.size() > 1) {
    return std::unexpected(Error{
        "the gateway's URL must be http or https with no path, such as http://127.0.0.1:8480"});
  }
  routes.origin = parsed->origin;
  return routes;
}

std::string read_system_roots() {
  const auto file = get_env_variable("SSL_CERT_FILE");
  return read_file(file.empty() ? X509_get_default_cert_file() : file).value_or("");
}

// What both ways of starting the command need.
struct Launch {
  sandbox::Profile profile;
  sandbox::Variables variables;
  int ca_fd, ca_bundle_fd;
};

Expected<Launch> prepare_launch(const AgentRoutes& routes, const std::string& run) {
  const auto json = routes.fetch_body("/sandbox");
  if (!json) return std::unexpected(json.error());
  const auto profile = sandbox::Profile::parse_json(*json);
  if (!profile) return std::unexpected(Error{"the gateway sent an invalid sandbox profile"});
  return routes.fetch_body("/ca.pem").transform([&](const std::string& ca) {
    auto variables = sandbox::build_variables(*profile);
    variables["HOLDPOINT_RUN"] = run;
    return Launch{*profile, std::move(variables), sandbox::create_memory_file(ca),
                  sandbox::create_memory_file(ca + read_system_roots())};
  });
}

// npm fails if its cache is read-only. The default is not made writable, because npx runs code from
// it outside the sandbox too.
void set_npm_cache(sandbox::Variables& variables, const sandbox::MountPlan& mounts) {
  std::error_code error;
  const auto cache = std::filesystem::weakly_canonical(get_env_variable("HOME") + "/.npm", error);
  const bool is_writable = std::ranges::any_of(
      mounts.writable_paths, [&](const auto& path) { return sandbox::is_within(cache, path); });
  if (!is_writable && !variables.contains("NPM_CONFIG_CACHE"))
    variables.emplace("npm_config_cache", "/tmp/.npm");
}

// Returns the relay's listening socket.
Expected<int> start_in_sandbox(sandbox::Process& process, Launch& launch,
                               const Arguments& arguments,
                               const std::vector<sandbox::Path>& writable_paths) {
  if (arguments.has("--config")) {
    launch.profile.read_only_files.push_back(
        std::filesystem::absolute(arguments.get_value("--config")));
  }
  launch.variables["TMPDIR"] = "/tmp";
  set_proxy_variables(launch.variables, launch.profile,
                      {fmt::format("http://127.0.0.1:{}", sandbox::relay_port),
                       std::string(sandbox::ca_path), std::string(sandbox::ca_bundle_path)});
  return plan_mounts(launch.profile, writable_paths,
                     std::filesystem::read_symlink("/proc/self/exe"))
      .and_then([&](const sandbox::MountPlan& mounts) {
        set_npm_cache(launch.variables, mounts);
        return process.start_confined(arguments.get_all("COMMAND"), launch.variables, mounts,
                                      launch.ca_fd, launch.ca_bundle_fd);
      })
      .transform_error(
          [](const Error& error) { return Error{"cannot confine the command: " + error.message}; });
}

// Any local user can connect to this relay, so it requires a password.
Expected<int> start_on_host(sandbox::Process& process, Launch& launch, const Arguments& arguments,
                            sandbox::Relay::Settings& relay_settings) {
  const auto listener = Socket::listen(resolve_host("127.0.0.1", 0).value().front());
  if (!listener) return std::unexpected(Error{"cannot listen: " + listener.error().message()});
  const auto user_info = "holdpoint:" + to_hex(generate_random_bytes(16));
  relay_settings.required_authorization = "Basic " + to_base64(user_info);
  const auto get_fd_path = [](int fd) { return fmt::format("/proc/{}/fd/{}", ::getpid(), fd); };
  set_proxy_variables(launch.variables, launch.profile,
                      {fmt::format("http://{}@127.0.0.1:{}", user_info, listener->get_port()),
                       get_fd_path(launch.ca_fd), get_fd_path(launch.ca_bundle_fd)});
  return process.start_unconfined(arguments.get_all("COMMAND"), launch.variables).transform([&] {
    return ::dup(listener->get_descriptor());
  });
}

void print_run_summary(const AgentRoutes& routes, const std::string& run,
                       const std::set<std::string>& denied_hosts) {
  using approval_text::get_escaped_member;
  const auto page = routes.fetch_body(
      "/approvals?content=false&limit=200&status=pending,approved,sending,unknown&run=" +
      percent_encode(run));
  if (!page)
    report_error(Exit::refused, "cannot list this run's approvals: " + page.error().message);
  const auto document = approval_text::parse_approvals(page.value_or("{}"));
  const policy::Value approvals = document.get_root()["approvals"];
  if (!approvals.get_items().empty())
    fmt::print(stderr, "holdpoint: approvals of this run that are still open:\n");
  for (const policy::Value approval : approvals.get_items()) {
    fmt::print(stderr, "  {}  {}  {}  {}\n", get_escaped_member(approval, "approval_id"),
               get_escaped_member(approval, "status"), get_escaped_member(approval, "api"),
               approval_text::format_title(approval));
  }
  if (document.get_root()["next_cursor"].is_string())
    fmt::print(stderr, "  and more: holdpoint approvals list --run {}\n", run);
  if (!denied_hosts.empty())
    fmt::print(stderr, "holdpoint: denied hosts, which the policy does not name:\n");
  for (const auto& host : denied_hosts)
    fmt::print(stderr, "  {}\n", approval_text::escape_invisible_characters(host));
}

void print_new_git_settings(const std::set<std::string>& settings) {
  if (settings.empty()) return;
  fmt::print(stderr,
             "holdpoint: new git settings; check them before you run git outside the sandbox:\n");
  for (const auto& setting : settings)
    fmt::print(stderr, "  {}\n", approval_text::escape_invisible_characters(setting));
}

Exit run_agent_command(const Arguments& arguments) {
  if (arguments.has("--config") && arguments.has("--url"))
    return report_error(Exit::usage, "give --config or --url, not both");
  const auto url = find_agents_url(arguments);
  if (!url) return report_error(Exit::invalid_file, url.error().message);
  const auto routes = locate_gateway(*url);
  if (!routes) return report_error(Exit::usage, routes.error().message);
  // `holdpoint eval` sets HOLDPOINT_RUN for the command that it tests.
  auto run = get_env_variable("HOLDPOINT_RUN");
  if (run.empty()) run = "run-" + to_hex(generate_random_bytes(8));
  if (!ascii::is_visible(run))
    return report_error(Exit::usage, "HOLDPOINT_RUN must be visible ASCII");

  sandbox::Process process;
  auto launch = prepare_launch(*routes, run);
  if (!launch) return report_error(Exit::refused, launch.error().message);
  sandbox::Relay::Settings settings{routes->origin, routes->key, run};
  std::vector<sandbox::Path> writable_paths{std::filesystem::current_path()};
  writable_paths.append_range(arguments.get_all("--write"));
  const auto git_settings = sandbox::list_git_settings(writable_paths);
  const auto listener = arguments.has("--no-sandbox")
                            ? start_on_host(process, *launch, arguments, settings)
                            : start_in_sandbox(process, *launch, arguments, writable_paths);
  if (!listener) return report_error(Exit::refused, listener.error().message);

  sandbox::Relay relay(*listener, std::move(settings));
  const auto status = process.wait_for_exit();
  relay.stop();
  if (!arguments.has("--no-sandbox"))
    print_new_git_settings(sandbox::disable_new_git_settings(writable_paths, git_settings));
  print_run_summary(*routes, run, relay.get_denied_hosts());
  return status ? static_cast<Exit>(*status) : report_error(Exit::refused, status.error().message);
}

}  // namespace

Command make_run_command() {
  using Arity = Option::Arity;
  return {"run",
          "Run a command whose only network access is the gateway, as HOLDPOINT_AGENT_KEY",
          {{"COMMAND", "After --, the command and its arguments", Arity::many, true},
           {"--config", "The gateway's configuration file, which gives its address"},
           {"--url",
            "The URL of the agents' port, in place of --config; by default http://127.0.0.1:8480"},
           {"--write", "A further file or directory that the command may change", Arity::many},
           {"--no-sandbox", "Only set the proxy variables; confine nothing", Arity::none}},
          run_agent_command};
}

}  // namespace holdpoint::cli
