#pragma once

#include <functional>
#include <map>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "approval/events.hpp"
#include "approval/view.hpp"
#include "gateway/approvals/coroutines.hpp"
#include "gateway/approvals/freeze_table.hpp"
#include "gateway/approvals/index_keys.hpp"
#include "gateway/approvals/settings.hpp"
#include "gateway/net/executor.hpp"
#include "ledger/ledger.hpp"
#include "policy/base/crypto.hpp"
#include "policy/base/encoding.hpp"

namespace holdpoint::approvals {

// One committed version of an approval, with the blobs that were read or written with it.
struct Approval {
  ledger::RowPtr row;
  approval::Record record;
  ledger::Blobs blobs;

  [[nodiscard]] const SharedBytes& get_blob(ledger::Slot slot) const {
    return blobs.at(to_index(slot));
  }
  [[nodiscard]] std::int64_t get_version() const { return row->version; }
};
using ApprovalPtr = std::shared_ptr<const Approval>;

// Returns a random id for a row that is not an approval.
inline std::string generate_row_id() { return to_hex(generate_random_bytes(16)); }

std::optional<approval::Record> decode_record(const ledger::Row& row);
// Returns null if the row is missing or corrupt.
ApprovalPtr decode_approval(ledger::LookupResult&& result);

// Returns the same version without blobs over 4 KiB, for holding it over a long wait.
ApprovalPtr drop_large_blobs(const ApprovalPtr& approval);

// An uncommitted transition, and everything that is committed atomically with it.
struct Mutation {
  explicit Mutation(const approval::Record& record)
      : after(std::make_shared<Approval>(nullptr, record)) {}

  std::shared_ptr<Approval> after;  // the commit sets its row and blobs
  approval::Transition transition;
  std::vector<ledger::Blob> blobs;
  std::vector<ledger::KeyTransfer> key_transfers;
  ledger::Transaction transaction;  // additional writes, events and limits
};

// Computes a mutation from the latest record. It is called again after each conflict.
using Mutator = std::function<ServiceResult<Mutation>(const approval::Record&,
                                                      const approval::TransitionContext&)>;

template <class Event>
ServiceResult<Mutation> build_mutation(const approval::Record& record, const Event& event,
                                       const approval::TransitionContext& context) {
  Mutation mutation(record);
  auto transition = approval::apply_event(mutation.after->record, event, context);
  if (!transition) return std::unexpected(std::move(transition.error()));
  mutation.transition = std::move(*transition);
  return mutation;
}

template <class Event>
Mutator make_mutator(Event event) {
  return [event = std::move(event)](const auto& record, const auto& context) {
    return build_mutation(record, event, context);
  };
}

struct UpdateResult {
  ApprovalPtr approval;
  bool is_changed = false;  // false if the event did not apply and nothing was written
};

// Reads the pages of one query in order.
class Scan {
 public:
  Scan(ledger::Ledger& ledger, ledger::Query query) : ledger_(ledger), query_(std::move(query)) {}

  [[nodiscard]] bool has_more() const { return has_more_; }
  // The position after the last page. Valid while has_more() is true.
  [[nodiscard]] const std::optional<ledger::Cursor>& get_cursor() const { return query_.after; }
  void set_page_size(std::size_t row_count) { query_.limit = row_count; }

  // A page can be empty before the end. Corrupt rows are omitted.
  Task<ServiceResult<std::vector<ledger::LookupResult>>> read_rows();
  Task<ServiceResult<std::vector<ApprovalPtr>>> read_approvals();

 private:
  ledger::Ledger& ledger_;
  ledger::Query query_;
  bool has_more_ = true;
};

// Receives the commits of every replica.
class ChangeListener {
 public:
  virtual ~ChangeListener() = default;
  // `first_version` is the earliest version of `approval` that the listener may not have seen.
  // A local commit is reported just before the coroutine that made it resumes.
  virtual void handle_approval_change(const ApprovalPtr& approval, std::int64_t first_version,
                                      bool is_local) = 0;
  virtual void handle_membership_change() = 0;
  // Some changes may not have been reported.
  virtual void handle_feed_gap() = 0;
};

// Reads and writes the ledger as approvals, and is the executor for the ledger's thread. Every
// write is a compare-and-swap on the version that its event was applied to. Only the functions
// marked "any thread" may be called from other threads.
class ApprovalRepository final : public Executor {
 public:
  ApprovalRepository(ledger::Ledger& ledger, Settings settings, SteadyClock clock,
                     ChangeListener& listener);

  // Any thread.
  // The listener may be called at once on the ledger's thread, so it must be fully constructed.
  void subscribe_to_ledger();
  void post(std::move_only_function<void()> work) override { ledger_.post(std::move(work)); }
  void handle_task_exception(const std::exception& error) override;
  // False while a database that was down at the start has not been reached.
  [[nodiscard]] bool is_open() const { return ledger_.is_open(); }
  [[nodiscard]] const IndexKeyBuilder& get_key_builder() const { return key_builder_; }
  [[nodiscard]] const std::string& get_replica_id() const { return replica_id_; }
  [[nodiscard]] Time get_time() const { return ledger_.get_time(); }
  [[nodiscard]] Instant get_steady_time() const { return clock_(); }
  [[nodiscard]] Time get_restore_time() const { return ledger_.get_restore_time(); }
  [[nodiscard]] bool is_shared() const { return ledger_.is_shared(); }
  [[nodiscard]] bool is_available() const { return ledger_.is_available(); }
  [[nodiscard]] FreezeTable& get_freeze_table() { return freeze_table_; }

  // A reload invalidates the reference, so do not keep it across a suspension.
  [[nodiscard]] const Settings& get_settings() const { return settings_; }
  void set_settings(Settings settings) { settings_ = std::move(settings); }
  // Whether `api` has this hash in the local policy. An API that it lacks has the empty hash.
  [[nodiscard]] bool has_api_hash(std::string_view api, std::string_view api_hash) const;
  [[nodiscard]] approval::TransitionContext build_context() const;
  [[nodiscard]] const Statistics& get_statistics() const { return statistics_; }

  // Returns `record` as `reader` may see it, without its content, or approval_not_found.
  [[nodiscard]] ServiceResult<approval::View> build_view(const approval::Record& record,
                                                         const approval::Principal& reader) const;

  // Fails with approval_not_found, approval_stale (a corrupt row) or ledger_unavailable.
  Task<ServiceResult<ApprovalPtr>> load_approval(std::string id,
                                                 std::vector<ledger::Slot> blobs = {});
  Task<ServiceResult<ledger::LookupResult>> read_row(ledger::Lookup lookup);
  Task<ServiceResult<std::vector<ledger::LookupResult>>> read_rows(
      std::vector<ledger::Lookup> lookups);
  Task<ServiceResult<std::vector<ledger::Event>>> read_events(std::string subject);
  Task<ServiceResult<std::int64_t>> count_pending();

  [[nodiscard]] Scan scan(ledger::Query query) { return {ledger_, std::move(query)}; }
  // Scans the approvals that are open or can still match a new call.
  [[nodiscard]] Scan scan_active(std::size_t page_size);

  // These fail with make_conflict_error(), too_many_pending or ledger_unavailable. `before` is
  // null for a new approval.
  Task<ServiceResult<ApprovalPtr>> commit_mutation(ApprovalPtr before, Mutation mutation);
  Task<ServiceResult<std::vector<ledger::RowPtr>>> commit_transaction(
      ledger::Transaction transaction);

  // Commits the result of `mutator`, starting from `approval` and reloading it after a conflict.
  // If the record predates a restore, LedgerRestored is committed first.
  Task<ServiceResult<UpdateResult>> update_approval(ApprovalPtr approval, Mutator mutator);
  template <class Event>
  Task<ServiceResult<UpdateResult>> apply_event(ApprovalPtr approval, Event event) {
    return update_approval(std::move(approval), make_mutator(std::move(event)));
  }
  // Like update_approval(), but retries at every tick for as long as the ledger is unavailable.
  Task<> update_until_committed(ApprovalPtr approval, Mutator mutator);

  // Reads the approvals `ids` and reports them to the listener, in case a change was missed.
  Task<> poll_approvals(std::vector<std::string> ids);

  // Notified by ApprovalService::run_periodic_tasks().
  [[nodiscard]] WaitQueue& get_tick_queue() { return tick_queue_; }

 private:
  using FirstVersions = std::map<std::string, std::int64_t>;  // by approval id

  Task<ServiceResult<std::vector<ledger::RowPtr>>> commit_large_transaction(
      ledger::Transaction transaction);
  Task<> start_next_large_commit(Instant not_before);
  void handle_change_batch(const ledger::ChangeBatch& batch);
  Task<> reload_changed_rows(FirstVersions first_versions, bool report_failure_as_gap);
  Task<ServiceResult<UpdateResult>> try_update(ApprovalPtr& approval, const Mutator& mutator,
                                               bool is_stale);

  ledger::Ledger& ledger_;
  const IndexKeyBuilder key_builder_{ledger_};
  const std::string replica_id_;
  const SteadyClock clock_;
  ChangeListener& listener_;
  Settings settings_;
  Statistics statistics_;
  FreezeTable freeze_table_;
  WaitQueue tick_queue_;
  bool has_large_commit_ = false;  // in progress, or in the pause that follows it
  WaitQueue large_commit_queue_;
  // A commit that failed as `unavailable` may have succeeded. It then appears in this replica's
  // next change batch, and nowhere else.
  bool has_commit_in_doubt_ = false;
};

}  // namespace holdpoint::approvals
