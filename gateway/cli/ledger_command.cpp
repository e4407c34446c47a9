#include <fmt/format.h>

#include <boost/json/parse.hpp>
#include <cstdio>
#include <filesystem>

#include "gateway/cli/command.hpp"
#include "gateway/cli/ledger_export.hpp"
#include "gateway/config/ledger_settings.hpp"
#include "ledger/audit.hpp"
#include "ledger/maintenance.hpp"
#include "policy/base/encoding.hpp"
#include "policy/base/file.hpp"
#include "policy/base/json_writer.hpp"

namespace holdpoint::cli {
namespace {

using LedgerAction = Exit (*)(const Arguments&, const ledger::Settings&);

template <LedgerAction Action>
Exit run_with_ledger_settings(const Arguments& arguments) {
  const auto config = config::load_config(arguments.get_value("--config"));
  if (!config) return report_error(Exit::invalid_file, config.error().message);
  config::Environment environment;
  const auto settings = read_ledger_settings(config->ledger, environment);
  if (const auto checked = environment.check_errors(); !checked)
    return report_error(Exit::refused, checked.error().message);
  return Action(arguments, settings);
}

std::string format_verification_json(const ledger::Verification& result) {
  std::string output;
  JsonWriter json(output);
  json.begin_object().write_field("ok", result.findings.empty());
  json.write_field("events", result.event_count)
      .write_field("rows", result.row_count)
      .write_key("findings")
      .begin_array();
  for (const auto& finding : result.findings) {
    json.begin_object().write_field("code", finding.code).write_field("message", finding.message);
    if (finding.chain != 0) json.write_field("chain", finding.chain);
    if (finding.position != 0) json.write_field("event", finding.position);
    json.end_object();
  }
  json.end_array().write_key("heads").begin_array();
  for (const auto& head : result.heads) {
    json.begin_object().write_field("chain", head.chain).write_field("event", head.position);
    json.write_field("link", to_hex(head.link)).end_object();
  }
  json.end_array().end_object();
  return output + "\n";
}

Expected<std::vector<ledger::ChainHead>> read_saved_heads(const std::string& file) {
  const auto text = read_file(file);
  if (!text) return std::unexpected(text.error());
  try {
    std::vector<ledger::ChainHead> heads;
    const auto saved = boost::json::parse(*text);
    for (const auto& head : saved.at("heads").as_array()) {
      heads.push_back({head.at("chain").as_int64(), head.at("event").as_int64(),
                       from_hex(head.at("link").as_string()).value_or("")});
    }
    return heads;
  } catch (const std::exception&) {
    return std::unexpected(
        Error{file + " was not written by `holdpoint ledger verify --save-head`"});
  }
}

bool is_non_empty_file(const std::filesystem::path& file) {
  std::error_code error;
  return is_regular_file(file, error) && file_size(file, error) > 0;
}

Exit run_verify_command(const Arguments& arguments, const ledger::Settings& settings) {
  // A mistyped --save-head must not overwrite the ledger or its key file.
  if (const auto file = arguments.get_value("--save-head");
      is_non_empty_file(file) && !read_saved_heads(file)) {
    return report_error(Exit::refused, file + " exists and is not a saved head: name another file");
  }
  Expected<std::vector<ledger::ChainHead>> saved;
  if (arguments.has("--head")) saved = read_saved_heads(arguments.get_value("--head"));
  if (!saved) return report_error(Exit::invalid_file, saved.error().message);
  const auto result = ledger::verify_ledger(settings, *saved);
  if (!result) return report_error(Exit::refused, result.error().message);
  const bool is_intact = result->findings.empty();
  if (arguments.has("--json")) {
    fmt::print("{}", format_verification_json(*result));
  } else {
    for (const auto& finding : result->findings) fmt::print("{}\n", finding.message);
    fmt::print("The ledger is {} (events: {}, rows: {}).\n", is_intact ? "intact" : "BROKEN",
               result->event_count, result->row_count);
  }
  if (!is_intact) return Exit::refused;
  if (!arguments.has("--save-head")) return Exit::success;
  const auto written =
      write_file(arguments.get_value("--save-head"), format_verification_json(*result));
  return written ? Exit::success : report_error(Exit::refused, written.error().message);
}

Exit run_backup_command(const Arguments& arguments, const ledger::Settings& settings) {
  const auto backup_path = arguments.get_value("FILE");
  const auto copied = ledger::create_backup(settings, backup_path);
  if (!copied) return report_error(Exit::refused, copied.error().message);
  fmt::print("Wrote {}. It can be opened only with the ledger's key{}: store that separately.\n",
             backup_path, settings.key.empty() ? ", " + get_key_path(settings).string() : "");
  return Exit::success;
}

Exit run_rotate_key_command(const Arguments& arguments, const ledger::Settings& settings) {
  const bool uses_key_file = settings.key.empty();
  if (!uses_key_file && !arguments.has("--new-key-env")) {
    return report_error(Exit::usage, "the key comes from ledger.key_env, so give --new-key-env");
  }
  config::Environment environment;
  const auto key =
      arguments.has("--new-key-env")
          ? environment.require_variable(arguments.get_value("--new-key-env"), "--new-key-env")
          : "";
  if (const auto checked = environment.check_errors(); !checked)
    return report_error(Exit::usage, checked.error().message);
  const auto rotated = ledger::rotate_key(settings, key);
  if (!rotated) return report_error(Exit::refused, rotated.error().message);
  if (key.empty()) {
    fmt::print("The new key is in {}.", get_key_path(settings).string());
  } else {
    fmt::print("Start every gateway with the new key in the variable that ledger.key_env names.");
  }
  fmt::print(" Earlier backups need the old key.\n");
  return Exit::success;
}

}  // namespace

Command make_ledger_command() {
  const Option config_option = make_config_option();
  const Command verify{
      "verify",
      "Check the audit chain and every row; exit 1 if anything was changed",
      {{"--head", "A file from --save-head, whose heads the audit trail must still contain"},
       {"--save-head", "Write the head to this file if the ledger is intact"},
       make_json_option(),
       config_option},
      run_with_ledger_settings<run_verify_command>};
  const Command export_command{"export",
                               "Print the audit events as JSON lines or CSV, oldest first",
                               list_export_options(), run_with_ledger_settings<run_export_command>};
  const Command backup{"backup",
                       "Copy a SQLite ledger, also while the gateway runs",
                       {{.name = "FILE", .help = "The new file", .required = true}, config_option},
                       run_with_ledger_settings<run_backup_command>};
  const Command rotate{
      "rotate-key",
      "Re-encrypt the ledger with a new key; stop the gateways first",
      {{"--new-key-env", "The variable with the new key; without it, the key file is replaced"},
       config_option},
      run_with_ledger_settings<run_rotate_key_command>};
  return {.name = "ledger",
          .help = "Verify, export and back up the ledger, and change its key",
          .subcommands = {verify, export_command, backup, rotate}};
}

}  // namespace holdpoint::cli
