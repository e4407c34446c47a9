#include <fmt/format.h>

#include <set>
#include <string>
#include <vector>

#include "gateway/approval_text/approval_text.hpp"
#include "gateway/cli/client/client.hpp"
#include "gateway/cli/client/terminal.hpp"
#include "gateway/cli/command.hpp"
#include "policy/body/json.hpp"

namespace holdpoint::cli {
namespace {

void print_budget_table(policy::Value budgets) {
  std::vector<std::vector<std::string>> rows{
      {"API", "BUDGET", "PER", "USED", "REMAINING", "MAX", "WINDOW", "SUM"}};
  std::set<std::string> restore_times;
  for (const policy::Value budget : budgets.get_items()) {
    const auto get_member = [&](std::string_view key) {
      return approval_text::get_escaped_member(budget, key);
    };
    const std::string subject = get_member("subject"), sum = get_member("sum");
    rows.push_back({get_member("api"), get_member("name"),
                    get_member("per") + (subject.empty() ? "" : ' ' + subject), get_member("used"),
                    get_member("remaining"), get_member("max"), get_member("window_s") + " s",
                    sum.empty() ? "calls" : sum});
    if (auto time = get_member("suspended_by_restore"); !time.empty()) restore_times.insert(time);
  }
  print_columns(rows);
  for (const std::string& time : restore_times) {
    fmt::print(
        "A restore of the ledger has suspended budgets for one window. To resume one, add "
        "reconciled_restore: {} to it.\n",
        time);
  }
}

Exit print_budgets(const Arguments& arguments) {
  const auto client = Client::from_environment();
  if (!client) return report_error(Exit::usage, client.error().message);
  const auto response = client->send_to_route("GET", "/budgets");
  if (!response) return report_error(Exit::refused, response.error().message);
  const policy::Value budgets = response->get_root()["budgets"];
  if (arguments.has("--json")) {
    print_ascii_json(policy::to_json(response->get_root()));
  } else if (budgets.get_items().empty()) {
    fmt::print("The policy has no budgets.\n");
  } else {
    print_budget_table(budgets);
  }
  return Exit::success;
}

}  // namespace

Command make_budgets_command() {
  return {"budgets", "Show what remains of each budget", {make_json_option()}, print_budgets};
}

}  // namespace holdpoint::cli
