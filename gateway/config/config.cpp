#include "gateway/config/config.hpp"

#include <algorithm>
#include <ranges>

#include "gateway/config/read_identities.hpp"
#include "gateway/config/values.hpp"
#include "policy/base/ascii.hpp"
#include "policy/base/file.hpp"
#include "policy/yaml/fields.hpp"
#include "policy/yaml/parse.hpp"

namespace holdpoint::config {
namespace {

void read_listen(const yaml::Value& value, Listen& listen) {
  const auto fields = value.read_map({"agents", "approvers", "apis"});
  std::vector<Address> used_addresses;
  const auto read = [&](const yaml::Value& given, Address& address) {
    read_address(given, address);
    if (address.port != 0 && std::ranges::find(used_addresses, address) != used_addresses.end()) {
      (given ? given : value).report_error("gives two listeners the same address");
    }
    used_addresses.push_back(address);
  };
  read(fields["agents"], listen.agents);
  read(fields["approvers"], listen.approvers);
  for (const auto& api : fields["apis"].read_members()) read(api.value, listen.apis[api.key]);
}

std::optional<Certificate> read_certificate(const yaml::Value& value,
                                            const std::filesystem::path& directory) {
  if (!value) return std::nullopt;
  const auto fields = value.read_map({"cert_file", "key_file"});
  Certificate certificate;
  read_path(fields.require_key("cert_file"), directory, certificate.cert_file);
  read_path(fields.require_key("key_file"), directory, certificate.key_file);
  return certificate;
}

void read_ledger(const yaml::Value& value, const std::filesystem::path& directory, Ledger& ledger) {
  const auto fields =
      value.read_map({"path", "postgres_url_env", "postgres_url_file", "key_env", "key_file"});
  ledger.postgres_url = yaml::read_secret_source(fields, "postgres_url", directory);
  ledger.key = yaml::read_secret_source(fields, "key", directory);
  if (!ledger.postgres_url.empty()) {
    fields["path"].report_error("cannot be used beside postgres_url_env or postgres_url_file");
    if (ledger.key.empty()) {
      fields.report_error("needs key_env or key_file with PostgreSQL: replicas share one key");
    }
  } else {
    ledger.path = directory / "holdpoint.db";
    read_path(fields["path"], directory, ledger.path);
  }
}

void read_retention(const yaml::Value& value, Retention& retention) {
  constexpr std::int64_t hundred_years = 3'153'600'000;
  const auto fields = value.read_map({"payloads_s", "views_s"});
  read_seconds(fields["payloads_s"], 1, hundred_years, retention.payloads);
  read_seconds(fields["views_s"], 1, hundred_years, retention.views);
  if (retention.views < retention.payloads)
    fields.report_error("must keep views at least as long as payloads");
}

void read_limits(const yaml::Value& value, Limits& limits) {
  const auto fields =
      value.read_map({"pending_per_caller", "parked_bytes_per_agent", "body_bytes", "buffer_bytes",
                      "connections", "header_timeout_s", "idle_timeout_s"});
  read_count(fields["pending_per_caller"], 1, 100'000'000, limits.pending_per_caller);
  read_count(fields["parked_bytes_per_agent"], 1, std::int64_t{1} << 50U,
             limits.parked_bytes_per_agent);
  read_count(fields["body_bytes"], 1, std::int64_t{512} << 20U, limits.body_bytes);
  read_count(fields["buffer_bytes"], 1, std::int64_t{1} << 40U, limits.buffer_bytes);
  if (!fields.has_key("body_bytes"))
    limits.body_bytes = std::min(limits.body_bytes, limits.buffer_bytes);
  if (limits.buffer_bytes < limits.body_bytes)
    fields["buffer_bytes"].report_error("must be at least body_bytes");
  read_count(fields["connections"], 1, 10'000'000, limits.connections);
  read_seconds(fields["header_timeout_s"], 1, 3600, limits.header_timeout);
  read_seconds(fields["idle_timeout_s"], 1, 86400, limits.idle_timeout);
}

Webhook read_webhook(const yaml::Value& value, const std::filesystem::path& directory) {
  const auto fields = value.read_map({"url", "secret_env", "secret_file", "tenant", "events"});
  Webhook webhook;
  read_safe_url(fields.require_key("url"), webhook.url);
  webhook.secret = yaml::require_secret_source(fields, "secret", directory);
  read_name_or_star(fields["tenant"], webhook.tenant);
  for (const auto& event : fields["events"].read_nonempty_list())
    read_text(event, webhook.events.emplace_back());
  return webhook;
}

Slack read_slack(const yaml::Value& value, const std::filesystem::path& directory) {
  const auto fields =
      value.read_map({"channel", "bot_token_env", "bot_token_file", "signing_secret_env",
                      "signing_secret_file", "api_url", "tenant", "apis"});
  Slack slack;
  read_name(fields.require_key("channel"), slack.channel);
  slack.bot_token = yaml::require_secret_source(fields, "bot_token", directory);
  slack.signing_secret = yaml::require_secret_source(fields, "signing_secret", directory);
  read_safe_url(fields["api_url"], slack.api_url);
  if (slack.api_url.ends_with('/')) slack.api_url.pop_back();
  read_name(fields["tenant"], slack.tenant);
  read_api_names(fields["apis"], slack.apis);
  return slack;
}

constexpr auto root_keys = std::to_array<std::string_view>({"policy",
                                                            "shadow_policy",
                                                            "listen",
                                                            "public_url",
                                                            "tls",
                                                            "ledger",
                                                            "retention",
                                                            "call_log",
                                                            "upstream_ca_file",
                                                            "metrics_token_env",
                                                            "metrics_token_file",
                                                            "egress_proxy_env",
                                                            "threads",
                                                            "hold_s",
                                                            "drain_s",
                                                            "limits",
                                                            "auditor_roles",
                                                            "admin_roles",
                                                            "keys",
                                                            "people",
                                                            "jwt",
                                                            "token_exchange",
                                                            "inbox",
                                                            "webhooks",
                                                            "slack"});

void read_root(const yaml::Value& value, Config& config) {
  const auto root = value.read_map(root_keys);
  const auto directory = config.file.parent_path();
  config.policy = directory / "api-policy.yaml";
  read_path(root["policy"], directory, config.policy);
  read_path(root["shadow_policy"], directory, config.shadow_policy);
  read_listen(root["listen"], config.listen);

  const auto urls = root["public_url"].read_map({"agents", "approvers"});
  read_base_url(urls["agents"], config.public_url.agents);
  read_base_url(urls["approvers"], config.public_url.approvers);
  const auto tls = root["tls"].read_map({"agents", "approvers"});
  config.tls = {read_certificate(tls["agents"], directory),
                read_certificate(tls["approvers"], directory)};

  read_ledger(root["ledger"], directory, config.ledger);
  read_retention(root["retention"], config.retention);
  read_path(root["call_log"], directory, config.call_log);
  read_path(root["upstream_ca_file"], directory, config.upstream_ca_file);
  config.metrics_token = yaml::read_secret_source(root, "metrics_token", directory);
  read_env(root["egress_proxy_env"], config.egress_proxy_env);
  config.threads = static_cast<unsigned>(root["threads"].read_integer(1, 1024).value_or(0));
  read_seconds(root["hold_s"], 0, 3600, config.hold);
  read_seconds(root["drain_s"], 0, 3600, config.drain);
  read_limits(root["limits"], config.limits);
  read_identities(root, config);

  for (const auto& item : root["webhooks"].read_list())
    config.webhooks.push_back(read_webhook(item, directory));
  const auto slack = root["slack"];
  for (const auto& item :
       slack.has_kind(yaml::Node::Kind::map) ? std::vector{slack} : slack.read_list()) {
    config.slack.push_back(read_slack(item, directory));
  }
}

bool contains_scalar(const yaml::Node& node, std::string_view text) {
  const auto contains_text = [&](const yaml::Node& child) { return contains_scalar(child, text); };
  return ascii::iequals(node.text, text) || std::ranges::any_of(node.items, contains_text) ||
         std::ranges::any_of(node.members, contains_text, &yaml::Member::value);
}

// Returns `text` without YAML comments. It also works on text that does not parse.
std::string strip_comments(std::string_view text) {
  std::string result;
  bool is_comment = false;
  char quote = 0, previous = '\n';
  for (const char character : text) {
    const bool starts_token = std::string_view(" \t\n[{,").contains(previous);
    if (character == '\n') is_comment = false;
    if (character == '\n' || character == quote) {
      quote = 0;
    } else if (quote == 0 && starts_token) {
      is_comment |= character == '#';
      if (character == '"' || character == '\'') quote = character;
    }
    if (!is_comment) result.push_back(character);
    previous = character;
  }
  return result;
}

std::optional<yaml::Node> try_parse_yaml(std::string_view text) {
  yaml::Diagnostics diagnostics("");
  auto document = yaml::parse_document(text, diagnostics);
  return diagnostics.empty() ? std::move(document) : std::nullopt;
}

// Replaces `config.*member` with the section `name` of `document`, unless that section is invalid.
// Returns whether it did.
template <class Section>
bool reload_section(const yaml::Node& document, std::string_view name, Section Config::* member,
                    Config& config) {
  const auto is_known = [](const auto& key) { return std::ranges::contains(root_keys, key); };
  // An unknown key may be the misspelled name of a missing section.
  if (document.find_member(name) == nullptr &&
      !std::ranges::all_of(document.members, is_known, &yaml::Member::key)) {
    return false;
  }
  yaml::Node section = document;
  std::erase_if(section.members, [&](const yaml::Member& other) { return other.key != name; });
  yaml::Diagnostics diagnostics(config.file.string());
  Config parsed{.file = config.file};
  read_identities(yaml::Value(&section, "the file", diagnostics).read_map(root_keys), parsed);
  if (diagnostics.empty()) config.*member = std::move(parsed.*member);
  return diagnostics.empty();
}

// Calls reload_section() for each identity section, with the document that `get_document` returns
// for its name. A null document skips the section.
void reload_identity_sections(Config& config, auto get_document) {
  const auto reload = [&](std::string_view name, auto member) {
    if (const yaml::Node* document = get_document(name))
      reload_section(*document, name, member, config);
  };
  reload("keys", &Config::keys);
  reload("people", &Config::people);
  reload("auditor_roles", &Config::auditor_roles);
  reload("admin_roles", &Config::admin_roles);
  reload("jwt", &Config::jwt);
  reload("inbox", &Config::inbox);
}

}  // namespace

std::vector<std::filesystem::path> Config::list_watched_files() const {
  std::vector<std::filesystem::path> all{file, policy, upstream_ca_file};
  for (const auto& certificate : {tls.agents, tls.approvers}) {
    if (certificate) all.insert(all.end(), {certificate->cert_file, certificate->key_file});
  }
  for (const auto& issuer : jwt) all.push_back(issuer.public_key_file);
  std::erase(all, std::filesystem::path());
  return all;
}

Expected<Config> parse_config(std::string_view text, const std::filesystem::path& file) {
  yaml::Diagnostics diagnostics(file.string());
  Config config{.file = file};
  if (const auto document = yaml::parse_document(text, diagnostics)) {
    read_root(yaml::Value(&*document, "the file", diagnostics), config);
  }
  if (!diagnostics.empty()) return std::unexpected(diagnostics.to_error());
  return config;
}

std::optional<Config> parse_identities(std::string_view text, Config loaded) {
  yaml::Diagnostics diagnostics(loaded.file.string());
  const auto document = yaml::parse_document(text, diagnostics);
  // A file with neither section is incomplete, and not a revocation of all keys.
  if (!document || !diagnostics.empty() ||
      (document->find_member("keys") == nullptr && document->find_member("jwt") == nullptr)) {
    return std::nullopt;
  }
  // These removals also apply if the section is invalid.
  const auto is_absent = [&](std::string_view section, std::string_view id) {
    const yaml::Node* const node = document->find_member(section);
    return !contains_scalar(node != nullptr ? *node : *document, id);
  };
  std::erase_if(loaded.keys, [&](const Key& key) { return is_absent("keys", key.sha256); });
  std::erase_if(loaded.people,
                [&](const Person& person) { return is_absent("people", person.name); });
  std::erase_if(loaded.jwt, [&](const Issuer& issuer) { return is_absent("jwt", issuer.issuer); });

  reload_identity_sections(loaded, [&](std::string_view /*name*/) { return &*document; });
  return loaded;
}

std::optional<Config> salvage_identities(std::string_view text, std::string_view loaded_text,
                                         Config loaded) {
  const auto normalize_text = [](std::string_view bytes) {
    yaml::Diagnostics unused("");
    return ascii::to_lower(
        strip_comments(yaml::decode_text(bytes, unused).value_or(std::string(bytes))));
  };
  const std::string before = normalize_text(loaded_text), after = normalize_text(text);
  const auto is_removed = [&](std::string_view id) {
    const std::string lower_id = ascii::to_lower(id);
    return before.contains(lower_id) && !after.contains(lower_id);
  };
  std::erase_if(loaded.keys, [&](const Key& key) { return is_removed(key.sha256); });
  std::erase_if(loaded.people, [&](const Person& person) { return is_removed(person.name); });
  std::erase_if(loaded.jwt, [&](const Issuer& issuer) { return is_removed(issuer.issuer); });
  // A truncated or unrelated file is not a revocation of every credential that it lacks.
  if (loaded_text.starts_with(text) || (loaded.keys.empty() && loaded.jwt.empty())) {
    return std::nullopt;
  }
  std::optional<yaml::Node> section;
  reload_identity_sections(loaded, [&](std::string_view name) {
    section = try_parse_yaml(find_section_text(text, name));
    return section && section->find_member(name) != nullptr ? &*section : nullptr;
  });
  return loaded;
}

std::string_view find_section_text(std::string_view text, std::string_view name) {
  const char *begin = nullptr, *end = nullptr;
  for (const auto range : text | std::views::split('\n')) {
    std::string_view line(range);
    if (line.starts_with("\xEF\xBB\xBF")) line.remove_prefix(3);
    const std::string_view key = ascii::split_once(line, ':').first;
    if (key == name) {
      if (begin != nullptr) return {};
      begin = line.data();
    } else if (begin != nullptr && end == nullptr && std::ranges::contains(root_keys, key)) {
      end = line.data();
    }
  }
  if (begin == nullptr) return {};
  return {begin, end != nullptr ? end : text.data() + text.size()};
}

bool is_valid_yaml(std::string_view text) { return try_parse_yaml(text).has_value(); }

std::optional<std::vector<Key>> parse_keys(std::string_view text) {
  auto document = try_parse_yaml(text);
  if (!document) document = try_parse_yaml(find_section_text(text, "keys"));
  Config config;
  if (!document || !reload_section(*document, "keys", &Config::keys, config) ||
      document->find_member("keys") == nullptr) {
    return std::nullopt;
  }
  return std::move(config.keys);
}

Expected<Config> load_config(const std::filesystem::path& file) {
  const auto text = read_file(file);
  if (!text) return std::unexpected(text.error());
  return parse_config(*text, file);
}

}  // namespace holdpoint::config
