#include "gateway/approvals/budget_service.hpp"

#include <algorithm>
#include <chrono>
#include <map>
#include <ranges>
#include <string>
#include <tuple>
#include <utility>

#include "approval/periods.hpp"
#include "gateway/identity/directory.hpp"
#include "policy/base/crypto.hpp"
#include "policy/base/encoding.hpp"
#include "policy/base/serialization.hpp"

namespace holdpoint::approval {

static void visit_fields(auto& io, MaybeConst<BudgetAccount::Bucket> auto& v) {
  io(v.start, v.span, v.amount);
}
static void visit_fields(auto& io, MaybeConst<BudgetAccount> auto& v) {
  visit_tagged_fields(io, with_tag<0>(v.api), with_tag<1>(v.name), with_tag<2>(v.sum),
                      with_tag<3>(v.per), with_tag<4>(v.tenant), with_tag<5>(v.subject),
                      with_tag<6>(v.buckets));
}

}  // namespace holdpoint::approval

namespace holdpoint::approvals {
namespace {

using approval::BudgetAccount;
using approval::BudgetLimit;
using approval::BudgetReport;
using approval::BudgetUse;

constexpr std::size_t max_batch_operations = 512;
// Each conflict is a commit by another replica.
constexpr int max_budget_conflicts = 10'000;
// An idle account outlives its window, so that its charges count if `window_s` is raised.
constexpr Duration min_account_lifetime = std::chrono::days(32);
constexpr std::string_view all_accounts_index = "B";

std::string get_account_index(std::string_view tenant) { return "b" + std::string(tenant); }

std::string compute_account_key(const IndexKeyBuilder& key_builder, const BudgetAccount& account) {
  return key_builder.compute_keyed_hash(
      'b', serialize(account.api, account.name, account.sum, account.per, account.tenant,
                     account.subject));
}

// The charge that all attempts with one BudgetRequest::retry_identity share in one account.
struct SharedCharge {
  Time first_attempt_at, bucket_start;
  std::int64_t attempt_count = 0;  // of attempts that may have had an effect

  friend void visit_fields(auto& io, MaybeConst<SharedCharge> auto& v) {
    visit_tagged_fields(io, with_tag<0>(v.first_attempt_at), with_tag<1>(v.bucket_start),
                        with_tag<2>(v.attempt_count));
  }
};

template <class Value>
std::optional<Value> decode_budget_row(const ledger::LookupResult& stored) {
  Value value;
  if (!stored.row || !deserialize(stored.row->data, value)) return std::nullopt;
  return value;
}

// A row as it was read, and its value after the operations that have been applied.
template <class Value>
struct BudgetRow {
  ledger::LookupResult stored;
  std::optional<Value> value;
  std::optional<Time> due;  // set if `value` has changed

  void load_row(ledger::LookupResult result) {
    stored = std::move(result);
    value = decode_budget_row<Value>(stored);
  }

  // The ledger removes a ttl_entry that is due. A new row has a random id: a reused id would
  // restart at version 1, and so accept a write that is based on the removed row.
  [[nodiscard]] ledger::Write build_write(const std::string& key) const {
    ledger::Write write{.before = stored.row,
                        .after = ledger::Row{.kind = ledger::Kind::ttl_entry,
                                             .id = stored.row ? stored.row->id : generate_row_id(),
                                             .data = serialize(*value),
                                             .due = due,
                                             .keys = {key}}};
    if (stored.corrupt) write.key_transfers.push_back({key, stored.id});
    return write;
  }
};

HttpError make_budget_unavailable_error() {
  return {503, "ledger_unavailable",
          "This call was not sent: a budget covers it, and the gateway cannot use its ledger to "
          "charge it. Repeat the identical call shortly; do not try another way."};
}

bool can_view_account(const approval::Principal& reader, const BudgetAccount& account,
                      const ApiSettings& api) {
  return account.per != "requester" || account.subject == reader.person || reader.auditor ||
         std::ranges::any_of(reader.roles, [&](const std::string& role) {
           return std::ranges::contains(api.approvers, "role:" + role);
         });
}

}  // namespace

// A charge, a check or a refund. Exactly one of `request` and `refund` is set.
struct BudgetService::Operation {
  const BudgetRequest* request = nullptr;
  const BudgetCharge* refund = nullptr;
  bool is_check = false;
  bool may_be_committed = false;             // a commit that includes it has an unknown result
  std::vector<BudgetCharge::Entry> entries;  // the rows to read; one for each use of `request`
  ServiceResult<BudgetDecision> result;
  WaitQueue completion;
};

// Applies operations in order to one snapshot of their rows.
class BudgetService::Batch {
 public:
  explicit Batch(const std::vector<Operation*>& operations) {
    for (const Operation* operation : operations) {
      for (const auto& entry : operation->entries) {
        accounts_.try_emplace(entry.account_key);
        if (!entry.retry_key.empty()) shared_charges_.try_emplace(entry.retry_key);
      }
    }
  }

  [[nodiscard]] std::vector<ledger::Lookup> build_lookups() const {
    std::vector<ledger::Lookup> lookups;
    const auto add_lookups = [&](const auto& rows) {
      for (const auto& [key, row] : rows)
        lookups.push_back({.kind = ledger::Kind::ttl_entry, .key = key});
    };
    add_lookups(accounts_);
    add_lookups(shared_charges_);
    return lookups;
  }

  void load_rows(std::vector<ledger::LookupResult> results, Time now, Time restore_time) {
    now_ = now;
    restore_time_ = restore_time;
    auto result = results.begin();
    for (auto& [key, row] : accounts_) row.load_row(std::move(*result++));
    for (auto& [key, row] : shared_charges_) row.load_row(std::move(*result++));
  }

  BudgetDecision apply_request(const Operation& operation) {
    const BudgetRequest& request = *operation.request;
    BudgetDecision decision{request.uses};
    for (auto&& [use, entry] : std::views::zip(decision.uses, operation.entries)) {
      use.balance = open_account(request, use.limit, entry.account_key)
                        .compute_balance(use.limit, now_, restore_time_);
      use.is_exceeded = find_shared_charge(entry, use.limit) == nullptr &&
                        (!use.amount || use.balance.suspended_by_restore ||
                         use.balance.used + *use.amount > use.limit.max);
    }
    if (operation.is_check || find_blocking_budget(decision.uses, request.deciders) != nullptr) {
      return decision;
    }
    decision.charge = BudgetCharge{operation.entries, restore_time_};
    for (auto&& [use, entry] : std::views::zip(decision.uses, decision.charge->entries)) {
      add_charge(entry, use.limit);
    }
    return decision;
  }

  void apply_refund(const BudgetCharge& charge) {
    // The restored account may lack the charge.
    if (charge.restore_time != restore_time_) return;
    for (const auto& entry : charge.entries) {
      Time bucket_start = entry.bucket_start;
      if (!entry.retry_key.empty()) {
        auto& [stored, shared, due] = shared_charges_.at(entry.retry_key);
        if (!stored.row || !shared || shared->first_attempt_at != entry.first_attempt_at) continue;
        due = due ? due : stored.row->due;
        if (--shared->attempt_count > 0) continue;
        bucket_start = shared->bucket_start;
      }
      auto& [stored, account, due] = accounts_.at(entry.account_key);
      if (!stored.row || !account) continue;
      account->remove_charge(entry.amount, bucket_start);
      due = due ? due : stored.row->due;
    }
  }

  [[nodiscard]] ledger::Transaction build_transaction() const {
    ledger::Transaction transaction;
    for (const auto& [key, row] : accounts_) {
      if (!row.due) continue;
      transaction.writes.emplace_back(row.build_write(key)).after->index_entries = {
          {std::string(all_accounts_index)}, {get_account_index(row.value->tenant)}};
    }
    for (const auto& [key, row] : shared_charges_) {
      if (row.due) transaction.writes.push_back(row.build_write(key));
    }
    return transaction;
  }

 private:
  // Rounded up, so that most charges leave the due index unchanged.
  [[nodiscard]] Time get_account_due_time(const BudgetLimit& limit) const {
    return std::chrono::ceil<std::chrono::days>(now_ +
                                                std::max(limit.window, min_account_lifetime));
  }

  BudgetAccount& open_account(const BudgetRequest& request, const BudgetLimit& limit,
                              const std::string& key) {
    auto& [stored, account, due] = accounts_.at(key);
    if (account) return *account;
    account = BudgetAccount::create_account(request.caller, request.api, limit);
    // The charges of an unreadable row are unknown, so the account is exhausted for one window.
    if (stored.corrupt || stored.row) {
      account->add_charge(limit.max, limit.window, now_);
      due = get_account_due_time(limit);
    }
    return *account;
  }

  // Returns the charge of an earlier attempt, if the account still has it.
  SharedCharge* find_shared_charge(const BudgetCharge::Entry& entry, const BudgetLimit& limit) {
    if (entry.retry_key.empty()) return nullptr;
    auto& shared = shared_charges_.at(entry.retry_key).value;
    const bool is_live =
        shared && shared->attempt_count > 0 &&
        now_ < shared->first_attempt_at + approval::periods::idempotency_key_window &&
        accounts_.at(entry.account_key)
            .value->has_live_bucket(shared->bucket_start, limit.window, now_);
    return is_live ? &*shared : nullptr;
  }

  void add_charge(BudgetCharge::Entry& entry, const BudgetLimit& limit) {
    auto& account = accounts_.at(entry.account_key);
    const SharedCharge* const earlier = find_shared_charge(entry, limit);
    // This attempt may be the one that takes effect, so the charge moves to the present.
    if (earlier != nullptr) account.value->remove_charge(entry.amount, earlier->bucket_start);
    entry.bucket_start = account.value->add_charge(entry.amount, limit.window, now_);
    account.due = get_account_due_time(limit);
    if (entry.retry_key.empty()) return;
    entry.first_attempt_at = earlier != nullptr ? earlier->first_attempt_at : now_;
    auto& shared = shared_charges_.at(entry.retry_key);
    shared.value = SharedCharge{entry.first_attempt_at, entry.bucket_start,
                                earlier != nullptr ? earlier->attempt_count + 1 : 1};
    shared.due = std::min(entry.first_attempt_at + approval::periods::idempotency_key_window,
                          now_ + limit.window);
  }

  std::map<std::string, BudgetRow<BudgetAccount>> accounts_;  // both by unique key
  std::map<std::string, BudgetRow<SharedCharge>> shared_charges_;
  Time now_, restore_time_;
};

Task<ServiceResult<BudgetDecision>> BudgetService::charge_budgets(BudgetRequest request) {
  Operation operation{.request = &request};
  co_await run_operation(operation);
  co_return std::move(operation.result);
}

Task<ServiceResult<std::vector<BudgetUse>>> BudgetService::check_budgets(
    const approval::Record& record) {
  const BudgetRequest request{record.caller, record.api, record.budgets};
  Operation operation{.request = &request, .is_check = true};
  co_await run_operation(operation);
  if (!operation.result) co_return std::unexpected(std::move(operation.result.error()));
  co_return std::move(operation.result->uses);
}

Task<> BudgetService::refund_charge(BudgetCharge charge) {
  Operation operation{.refund = &charge, .entries = charge.entries};
  co_await run_operation(operation);
  if (!operation.result && !operation.may_be_committed) {
    deferred_refunds_.push_back(std::move(charge));
  }
}

void BudgetService::retry_deferred_refunds() {
  if (deferred_refunds_.empty() || !repository_.is_available()) return;
  for (auto& charge : std::exchange(deferred_refunds_, {})) {
    repository_.spawn_task(refund_charge(std::move(charge)));
  }
}

Task<> BudgetService::run_operation(Operation& operation) {
  if (!repository_.is_open() || !repository_.is_available()) {
    operation.result = std::unexpected(make_budget_unavailable_error());
    co_return;
  }
  if (const BudgetRequest* const request = operation.request) {
    const IndexKeyBuilder& key_builder = repository_.get_key_builder();
    for (const BudgetUse& use : request->uses) {
      auto& entry = operation.entries.emplace_back();
      entry.amount = use.amount.value_or(0);
      entry.account_key = compute_account_key(
          key_builder, BudgetAccount::create_account(request->caller, request->api, use.limit));
      if (request->retry_identity.empty()) continue;
      entry.retry_key = key_builder.compute_keyed_hash(
          'r', serialize(entry.account_key, request->retry_identity, use.amount));
    }
  }
  queue_.push_back(&operation);
  if (!std::exchange(is_processing_, true)) repository_.post_task(process_queue());
  co_await operation.completion.wait();
}

Task<> BudgetService::process_queue() {
  while (!queue_.empty()) {
    std::vector<Operation*> operations;
    ServiceResult<void> result = std::unexpected(make_budget_unavailable_error());
    try {
      result =
          co_await retry_on_conflict([&] { return try_commit(operations); }, max_budget_conflicts);
    } catch (const std::exception& error) {
      repository_.handle_task_exception(error);
    }
    // During an outage the queue fails at once, instead of one timeout for each batch.
    if (!result) operations.append_range(std::exchange(queue_, {}));
    for (Operation* operation : operations) {
      if (!result) operation->result = std::unexpected(make_budget_unavailable_error());
      operation->completion.notify_one();
    }
  }
  is_processing_ = false;
}

// Extends `operations` from the queue, also after a conflict, and commits them.
Task<ServiceResult<void>> BudgetService::try_commit(std::vector<Operation*>& operations) {
  for (; !queue_.empty() && operations.size() < max_batch_operations; queue_.pop_front()) {
    operations.push_back(queue_.front());
  }
  Batch batch(operations);
  const Time restore_time = repository_.get_restore_time();
  auto rows = co_await repository_.read_rows(batch.build_lookups());
  if (!rows) co_return std::unexpected(std::move(rows.error()));
  if (restore_time != repository_.get_restore_time())
    co_return std::unexpected(make_conflict_error());
  batch.load_rows(std::move(*rows), repository_.get_time(), restore_time);
  for (Operation* operation : operations) {
    if (operation->refund != nullptr) {
      batch.apply_refund(*operation->refund);
    } else {
      operation->result = batch.apply_request(*operation);
    }
  }
  auto transaction = batch.build_transaction();
  if (transaction.writes.empty()) co_return {};
  for (Operation* operation : operations) operation->may_be_committed = true;
  const auto committed = co_await repository_.commit_transaction(std::move(transaction));
  if (committed) co_return {};
  if (has_error(committed, make_conflict_error())) {
    for (Operation* operation : operations) operation->may_be_committed = false;
  }
  co_return std::unexpected(committed.error());
}

// An agent reads its own accounts by key. Anyone else scans an index.
Task<ServiceResult<std::vector<BudgetAccount>>> BudgetService::read_accounts(
    const std::optional<approval::Principal>& reader) {
  std::vector<BudgetAccount> accounts;
  const auto add_accounts = [&](const std::vector<ledger::LookupResult>& rows) {
    for (const auto& row : rows) {
      if (auto account = decode_budget_row<BudgetAccount>(row))
        accounts.push_back(std::move(*account));
    }
  };
  if (reader && reader->kind == approval::Principal::Kind::agent) {
    std::vector<ledger::Lookup> lookups;
    for (const auto& [name, api] : repository_.get_settings().apis) {
      for (const BudgetLimit& limit : api.budgets) {
        const auto account = BudgetAccount::create_account(*reader, name, limit);
        lookups.push_back({.kind = ledger::Kind::ttl_entry,
                           .key = compute_account_key(repository_.get_key_builder(), account)});
      }
    }
    const auto rows = co_await repository_.read_rows(std::move(lookups));
    if (!rows) co_return std::unexpected(rows.error());
    add_accounts(*rows);
    co_return accounts;
  }
  ledger::Query query{.kind = ledger::Kind::ttl_entry, .limit = 500};
  query.indexes = {reader ? get_account_index(reader->tenant) : std::string(all_accounts_index)};
  for (Scan scan = repository_.scan(std::move(query)); scan.has_more();) {
    const auto rows = co_await scan.read_rows();
    if (!rows) co_return std::unexpected(rows.error());
    add_accounts(*rows);
  }
  co_return accounts;
}

Task<ServiceResult<std::vector<BudgetReport>>> BudgetService::list_budgets(
    std::optional<approval::Principal> reader) {
  std::vector<BudgetReport> reports;
  if (std::ranges::all_of(repository_.get_settings().apis,
                          [](const auto& api) { return api.second.budgets.empty(); })) {
    co_return reports;
  }
  if (!repository_.is_open()) co_return std::unexpected(approval::make_ledger_unavailable_error());
  auto accounts = co_await read_accounts(reader);
  if (!accounts) co_return std::unexpected(std::move(accounts.error()));
  std::ranges::sort(*accounts, {}, &BudgetAccount::subject);

  const Settings& settings = repository_.get_settings();
  const bool is_agent = reader && reader->kind == approval::Principal::Kind::agent;
  const Time now = repository_.get_time(), restore_time = repository_.get_restore_time();
  for (const auto& [name, api] : settings.apis) {
    if (is_agent && settings.directory && !settings.directory->is_caller_current(*reader, name))
      continue;
    for (const BudgetLimit& limit : api.budgets) {
      const std::size_t report_count = reports.size();
      for (const BudgetAccount& account : *accounts) {
        if (account.api != name || !account.belongs_to(limit) ||
            (reader && !can_view_account(*reader, account, api))) {
          continue;
        }
        const auto balance = account.compute_balance(limit, now, restore_time);
        if (balance.used > 0)
          reports.push_back({name, account.tenant, account.subject, limit, balance});
      }
      if (reports.size() > report_count) continue;
      const auto unused = BudgetAccount::create_account(
          is_agent ? *reader : approval::Principal{.tenant = reader ? reader->tenant : ""}, name,
          limit);
      reports.push_back({name, unused.tenant, unused.subject, limit,
                         unused.compute_balance(limit, now, restore_time)});
    }
  }
  co_return reports;
}

}  // namespace holdpoint::approvals
