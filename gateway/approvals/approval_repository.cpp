#include "gateway/approvals/approval_repository.hpp"

#include <algorithm>
#include <limits>
#include <utility>

#include "approval/periods.hpp"
#include "approval/serialization.hpp"
#include "gateway/approvals/approval_spans.hpp"
#include "gateway/telemetry/notice.hpp"
#include "ledger/payloads.hpp"
#include "policy/base/encoding.hpp"

namespace holdpoint::approvals {
namespace {

// A written blob up to this size stays in memory, which saves the next step a read.
constexpr std::size_t max_cached_blob_bytes = std::size_t{64} << 10U;
constexpr std::size_t large_commit_bytes = std::size_t{1} << 20U;
constexpr std::size_t max_small_blob_bytes = std::size_t{4} << 10U;

// Awaits one request to the ledger, whose callback runs later on this thread.
template <class T, class Request>
class [[nodiscard]] LedgerAwaiter : public std::suspend_always {
 public:
  using Method = void (ledger::Ledger::*)(Request, std::function<void(T)>);

  LedgerAwaiter(ledger::Ledger& ledger, Method method, Request request)
      : ledger_(ledger), method_(method), request_(std::move(request)) {}

  void await_suspend(std::coroutine_handle<> caller) {
    (ledger_.*method_)(std::move(request_), [this, caller](T result) {
      result_.emplace(std::move(result));
      caller.resume();
    });
  }
  T await_resume() { return std::move(*result_); }

 private:
  ledger::Ledger& ledger_;
  Method method_;
  Request request_;
  std::optional<T> result_;
};

template <class T, class Request>
Task<ServiceResult<T>> query_ledger(ledger::Ledger& ledger,
                                    void (ledger::Ledger::*method)(Request,
                                                                   ledger::Ledger::Callback<T>),
                                    Request request) {
  auto result = co_await LedgerAwaiter<Expected<T>, Request>(ledger, method, std::move(request));
  if (!result) co_return std::unexpected(approval::make_ledger_unavailable_error());
  co_return std::move(*result);
}

// Erases the blobs that the new record no longer lists, and keeps the others in `after`.
void reconcile_blobs(const Approval* before, Approval& after, ledger::Write& write) {
  for (const ledger::Slot slot : ledger::all_slots) {
    if (before == nullptr || !has_blob(before->record.payloads, slot)) continue;
    if (has_blob(after.record.payloads, slot)) {
      after.blobs.at(to_index(slot)) = before->get_blob(slot);
    } else {
      write.erase.push_back(slot);
    }
  }
  for (const auto& [slot, bytes] : write.put) {
    after.blobs.at(to_index(slot)) = bytes->size() <= max_cached_blob_bytes ? bytes : nullptr;
  }
}

// The request and the view share a database row, so erasing either one rewrites both.
std::size_t count_written_bytes(const Approval* before, const ledger::Write& write) {
  std::size_t byte_count = 0;
  for (const auto& blob : write.put) byte_count += blob.bytes->size();
  if (before != nullptr && (std::ranges::contains(write.erase, ledger::Slot::request) ||
                            std::ranges::contains(write.erase, ledger::Slot::view))) {
    const auto& payloads = before->record.payloads;
    byte_count += static_cast<std::size_t>(payloads.request_bytes + payloads.view_bytes);
  }
  return byte_count;
}

}  // namespace

std::optional<approval::Record> decode_record(const ledger::Row& row) {
  return approval::decode_record(row.header, row.data);
}

ApprovalPtr decode_approval(ledger::LookupResult&& result) {
  auto record = result.row ? decode_record(*result.row) : std::nullopt;
  if (!record) return nullptr;
  return std::make_shared<Approval>(std::move(result.row), std::move(*record),
                                    std::move(result.blobs));
}

ApprovalPtr drop_large_blobs(const ApprovalPtr& approval) {
  const bool has_large_blob = std::ranges::any_of(approval->blobs, [](const auto& blob) {
    return blob && blob->size() > max_small_blob_bytes;
  });
  return has_large_blob ? std::make_shared<Approval>(approval->row, approval->record) : approval;
}

Task<ServiceResult<std::vector<ledger::LookupResult>>> Scan::read_rows() {
  auto page = co_await query_ledger(ledger_, &ledger::Ledger::scan_index, query_);
  if (!page) co_return std::unexpected(std::move(page.error()));
  has_more_ = page->next.has_value();
  query_.after = std::move(page->next);
  co_return std::move(page->rows);
}

Task<ServiceResult<std::vector<ApprovalPtr>>> Scan::read_approvals() {
  auto rows = co_await read_rows();
  if (!rows) co_return std::unexpected(std::move(rows.error()));
  std::vector<ApprovalPtr> approvals;
  for (auto& row : *rows) {
    if (auto approval = decode_approval(std::move(row))) approvals.push_back(std::move(approval));
  }
  co_return approvals;
}

ApprovalRepository::ApprovalRepository(ledger::Ledger& ledger, Settings settings, SteadyClock clock,
                                       ChangeListener& listener)
    : ledger_(ledger),
      replica_id_(to_hex(generate_random_bytes(7))),
      clock_(std::move(clock)),
      listener_(listener),
      settings_(std::move(settings)) {}

void ApprovalRepository::subscribe_to_ledger() {
  ledger_.subscribe_to_changes(
      [this](const ledger::ChangeBatch& batch) { handle_change_batch(batch); });
}

void ApprovalRepository::handle_task_exception(const std::exception& error) {
  telemetry::log_notice(std::string("internal error: ") + error.what());
}

bool ApprovalRepository::has_api_hash(std::string_view api, std::string_view api_hash) const {
  const auto entry = settings_.apis.find(api);
  return entry == settings_.apis.end() ? api_hash.empty() : entry->second.api_hash == api_hash;
}

approval::TransitionContext ApprovalRepository::build_context() const {
  return {get_time(), settings_.policy_hash, settings_.retention, get_restore_time()};
}

ServiceResult<approval::View> ApprovalRepository::build_view(
    const approval::Record& record, const approval::Principal& reader) const {
  auto view = approval::build_view(record, reader, get_time());
  if (!view) return std::unexpected(approval::make_not_found_error());
  // The maintenance scan may not have flagged it yet.
  view->record.was_restored |= approval::predates_restore(record, get_restore_time());
  return std::move(*view);
}

Task<ServiceResult<std::vector<ledger::LookupResult>>> ApprovalRepository::read_rows(
    std::vector<ledger::Lookup> lookups) {
  return query_ledger(ledger_, &ledger::Ledger::read_rows, std::move(lookups));
}

Task<ServiceResult<ledger::LookupResult>> ApprovalRepository::read_row(ledger::Lookup lookup) {
  std::vector<ledger::Lookup> lookups;
  lookups.push_back(std::move(lookup));
  auto results = co_await read_rows(std::move(lookups));
  if (!results) co_return std::unexpected(std::move(results.error()));
  co_return std::move(results->front());
}

Task<ServiceResult<std::vector<ledger::Event>>> ApprovalRepository::read_events(
    std::string subject) {
  return query_ledger(ledger_, &ledger::Ledger::read_events, std::move(subject));
}

Task<ServiceResult<std::int64_t>> ApprovalRepository::count_pending() {
  return query_ledger(ledger_, &ledger::Ledger::read_counter,
                      std::string(IndexKeyBuilder::pending_counter));
}

Task<ServiceResult<ApprovalPtr>> ApprovalRepository::load_approval(
    std::string id, std::vector<ledger::Slot> blobs) {
  const bool needs_view = std::ranges::contains(blobs, ledger::Slot::view);
  auto result = co_await read_row({.id = std::move(id), .blobs = std::move(blobs)});
  if (!result) co_return std::unexpected(std::move(result.error()));
  if (!result->row && !result->corrupt) co_return std::unexpected(approval::make_not_found_error());
  auto approval = decode_approval(std::move(*result));
  // If its view was deleted, the call could be approved without being shown.
  if (!approval || (needs_view && has_blob(approval->record.payloads, ledger::Slot::view) &&
                    !approval->get_blob(ledger::Slot::view))) {
    co_return std::unexpected(approval::make_corrupt_record_error());
  }
  co_return approval;
}

Scan ApprovalRepository::scan_active(std::size_t page_size) {
  return scan({.due_by = get_time() + approval::periods::max_active_duration, .limit = page_size});
}

Task<ServiceResult<std::vector<ledger::RowPtr>>> ApprovalRepository::commit_transaction(
    ledger::Transaction transaction) {
  std::vector<std::string> event_types;
  event_types.reserve(transaction.events.size());
  for (const auto& event : transaction.events) event_types.push_back(event.type);
  auto result = co_await LedgerAwaiter<ledger::CommitResult, ledger::Transaction>(
      ledger_, &ledger::Ledger::commit_transaction, std::move(transaction));
  switch (result.status) {
    case ledger::CommitStatus::committed:
      for (const auto& type : event_types) ++statistics_.event_counts[type];
      co_return std::move(result.rows);
    case ledger::CommitStatus::conflict:
      ++statistics_.conflict_count;
      co_return std::unexpected(make_conflict_error());
    case ledger::CommitStatus::limit_exceeded:
      co_return std::unexpected(
          approval::make_too_many_pending_error(settings_.max_pending_per_caller));
    case ledger::CommitStatus::unavailable:
      break;
  }
  has_commit_in_doubt_ = true;
  co_return std::unexpected(approval::make_ledger_unavailable_error());
}

// A commit occupies the ledger's thread. Large ones therefore run one at a time, each followed by a
// pause of the same length, in which heartbeats and other callers' approvals make progress.
Task<ServiceResult<std::vector<ledger::RowPtr>>> ApprovalRepository::commit_large_transaction(
    ledger::Transaction transaction) {
  if (std::exchange(has_large_commit_, true)) co_await large_commit_queue_.wait();
  const Instant started_at = get_steady_time();
  auto rows = co_await commit_transaction(std::move(transaction));
  const Instant now = get_steady_time();
  spawn_task(start_next_large_commit(rows ? now + (now - started_at) : now));
  co_return rows;
}

Task<> ApprovalRepository::start_next_large_commit(Instant not_before) {
  while (get_steady_time() < not_before) co_await tick_queue_.wait();
  has_large_commit_ = !large_commit_queue_.empty();
  // During an outage they all fail in one batch, instead of one timeout each.
  if (!is_available()) co_return large_commit_queue_.notify_all();
  if (has_large_commit_) large_commit_queue_.notify_one();
}

Task<ServiceResult<ApprovalPtr>> ApprovalRepository::commit_mutation(ApprovalPtr before,
                                                                     Mutation mutation) {
  const Time now = get_time();
  approval::Record& record = mutation.after->record;
  ledger::Transaction& transaction = mutation.transaction;
  if (!before) record.restore_time = ledger_.get_restore_time();
  std::ptrdiff_t event_count = 0;
  for (auto* const slot : {&mutation.transition.event, &mutation.transition.next_event}) {
    auto& event = *slot;
    if (!event) break;
    record.visible_version = before ? before->get_version() + 1 : 1;
    transaction.events.emplace(transaction.events.begin() + event_count++, record.id,
                               std::string(event->type), now, std::move(event->detail));
    if (settings_.build_outbox_rows) {
      for (auto& row : settings_.build_outbox_rows(record, event->type, now)) {
        transaction.writes.push_back({.after = std::move(row)});
      }
    }
  }
  const ledger::RowPtr row = before ? before->row : nullptr;
  transaction.writes.push_back(
      {.before = row,
       .after = get_key_builder().build_row(record, settings_.retention, row.get()),
       .put = std::move(mutation.blobs),
       .key_transfers = std::move(mutation.key_transfers)});
  reconcile_blobs(before.get(), *mutation.after, transaction.writes.back());

  const std::size_t blob_bytes = count_written_bytes(before.get(), transaction.writes.back());
  auto commit = blob_bytes < large_commit_bytes ? commit_transaction(std::move(transaction))
                                                : commit_large_transaction(std::move(transaction));
  auto rows = co_await commit;
  if (!rows) co_return std::unexpected(std::move(rows.error()));
  mutation.after->row = std::move(rows->back());
  ApprovalPtr after = std::move(mutation.after);
  if (before) record_transition_span(before->record, after->record, now);
  listener_.handle_approval_change(after, after->get_version(), true);
  co_return after;
}

Task<ServiceResult<UpdateResult>> ApprovalRepository::try_update(ApprovalPtr& approval,
                                                                 const Mutator& mutator,
                                                                 bool is_stale) {
  if (is_stale) {
    auto latest = co_await load_approval(approval->record.id);
    if (!latest) co_return std::unexpected(std::move(latest.error()));
    approval = std::move(*latest);
  }
  const approval::TransitionContext context = build_context();
  if (approval::predates_restore(approval->record, context.restore_time)) {
    auto restored = co_await commit_mutation(
        approval, *build_mutation(approval->record, approval::LedgerRestored{}, context));
    co_return std::unexpected(restored ? make_conflict_error() : std::move(restored.error()));
  }
  auto mutation = mutator(approval->record, context);
  if (has_error(mutation, approval::make_no_change_error())) co_return UpdateResult{approval};
  if (!mutation) co_return std::unexpected(std::move(mutation.error()));
  auto after = co_await commit_mutation(approval, std::move(*mutation));
  if (!after) co_return std::unexpected(std::move(after.error()));
  co_return UpdateResult{std::move(*after), true};
}

Task<ServiceResult<UpdateResult>> ApprovalRepository::update_approval(ApprovalPtr approval,
                                                                      Mutator mutator) {
  bool is_stale = false;
  co_return co_await retry_on_conflict(
      [&] { return try_update(approval, mutator, std::exchange(is_stale, true)); });
}

Task<> ApprovalRepository::update_until_committed(ApprovalPtr approval, Mutator mutator) {
  while (is_ledger_unavailable(co_await update_approval(approval, mutator))) {
    co_await tick_queue_.wait();
  }
}

void ApprovalRepository::handle_change_batch(const ledger::ChangeBatch& batch) {
  // commit_mutation() reports this replica's commits, with their blobs.
  const auto is_local = [](const ledger::RowChange& change) { return change.row != nullptr; };
  const bool include_local =
      std::ranges::any_of(batch.changes, is_local) && std::exchange(has_commit_in_doubt_, false);
  FirstVersions first_versions;
  bool has_membership_change = batch.has_gap;
  for (const auto& change : batch.changes) {
    if ((is_local(change) && !include_local) || change.version == 0) continue;
    if (change.kind == ledger::Kind::approval)
      first_versions.try_emplace(change.id, change.version);
    has_membership_change |= change.kind == ledger::Kind::policy;
  }
  if (has_membership_change) listener_.handle_membership_change();
  if (batch.has_gap) listener_.handle_feed_gap();
  if (!first_versions.empty()) spawn_task(reload_changed_rows(std::move(first_versions), true));
}

Task<> ApprovalRepository::poll_approvals(std::vector<std::string> ids) {
  FirstVersions first_versions;
  for (auto& id : ids) {
    first_versions.emplace(std::move(id), std::numeric_limits<std::int64_t>::max());
  }
  if (!ids.empty()) co_await reload_changed_rows(std::move(first_versions), false);
}

Task<> ApprovalRepository::reload_changed_rows(FirstVersions first_versions,
                                               bool report_failure_as_gap) {
  std::vector<ledger::Lookup> lookups;
  lookups.reserve(first_versions.size());
  for (const auto& [id, version] : first_versions) lookups.push_back({.id = id});
  auto results = co_await read_rows(std::move(lookups));
  if (!results) {
    if (report_failure_as_gap) listener_.handle_feed_gap();
    co_return;
  }
  for (auto& result : *results) {
    if (const auto approval = decode_approval(std::move(result))) {
      listener_.handle_approval_change(approval, first_versions.at(approval->record.id), false);
    }
  }
}

}  // namespace holdpoint::approvals
