#include "ledger/audit.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <limits>
#include <map>

#include "approval/serialization.hpp"
#include "ledger/open_store.hpp"
#include "ledger/payloads.hpp"

namespace holdpoint::ledger {
namespace {

constexpr std::size_t max_findings = 100;

void add_finding(Verification& result, Finding finding) {
  if (result.findings.size() < max_findings) result.findings.push_back(std::move(finding));
}

// Checks the events of one chain in stored order, and keeps the first finding.
class ChainVerifier {
 public:
  explicit ChainVerifier(std::int64_t chain) : head_{.chain = chain} {}

  // The chain must contain `head`. `description` names it in messages.
  void expect_head(const ChainHead& head, std::string_view description) {
    expected_heads_.emplace_back(head, description);
  }

  void report_finding(std::string code, std::int64_t position, std::string_view message) {
    if (finding_) return;
    const auto location = position > 0 ? fmt::format(", event {}", position) : "";
    finding_ = {std::move(code), head_.chain, position,
                fmt::format("chain {}{}: {}", head_.chain, location, message)};
  }

  void check_event(const StoredEvent& stored, const std::optional<LinkedEvent>& linked,
                   const Codec& codec) {
    if (finding_) return;
    const auto next = head_.position + 1;
    if (linked && (linked->head.chain != head_.chain || linked->head.position != stored.position)) {
      return report_finding(
          "reordered", std::min(next, stored.position),
          fmt::format("reordered: position {} contains event {} of chain {}", stored.position,
                      linked->head.position, linked->head.chain));
    }
    if (stored.position > next) return report_finding("removed", next, "removed");
    if (!linked || !has_matching_columns(stored, *linked)) {
      return report_finding("edited", stored.position, "edited");
    }
    if (stored.position < next) return report_finding("repeated", stored.position, "stored twice");
    if (codec.link_event(head_, linked->event, linked->version).head != linked->head) {
      return report_finding("rewritten", next, "its link does not match the previous event");
    }
    head_ = linked->head;
    for (const auto& [head, description] : expected_heads_) {
      if (head.position != next || head == head_) continue;
      report_finding("rewritten", next, fmt::format("its link does not match {}", description));
    }
  }

  void check_length() {
    for (const auto& [head, description] : expected_heads_) {
      if (head.position <= head_.position) continue;
      report_finding("cut", head_.position + 1,
                     fmt::format("removed: the chain is truncated, and {} is at event {}",
                                 description, head.position));
    }
  }

  [[nodiscard]] const std::optional<Finding>& get_finding() const { return finding_; }
  [[nodiscard]] const ChainHead& get_head() const { return head_; }

 private:
  ChainHead head_;
  std::vector<std::pair<ChainHead, std::string_view>> expected_heads_;
  std::optional<Finding> finding_;
};

// Checks that the rows which events created still exist. It needs its own store, because the
// other one is streaming the events.
class MissingRowChecker {
 public:
  explicit MissingRowChecker(std::unique_ptr<Store> store) : store_(std::move(store)) {}

  void add_event(const LinkedEvent& linked) {
    if (linked.version == 1) unchecked_ids_.push_back(linked.event.subject);
    if (unchecked_ids_.size() == 256) check_ids();
  }

  std::vector<std::string> take_missing_ids() {
    check_ids();
    return std::move(missing_ids_);
  }

 private:
  void check_ids() {
    std::vector<FetchRequest> requests;
    requests.reserve(unchecked_ids_.size());
    for (const auto& id : unchecked_ids_) requests.push_back({to_row_key(id)});
    const auto rows = store_->fetch_rows(requests);
    for (std::size_t i = 0; i < rows.size() && missing_ids_.size() < max_findings; ++i) {
      if (rows[i].row_key) continue;
      bool has_removal_event = false;
      store_->scan_events({.subject = unchecked_ids_[i]}, [&](const StoredEvent& event) {
        has_removal_event |= event.type == "removed";
      });
      if (!has_removal_event) missing_ids_.push_back(unchecked_ids_[i]);
    }
    unchecked_ids_.clear();
  }

  std::unique_ptr<Store> store_;
  std::vector<std::string> unchecked_ids_, missing_ids_;
};

void verify_chains(Store& store, Codec& codec, const std::vector<ChainHead>& saved_heads,
                   MissingRowChecker& missing_row_checker, Verification& result) {
  std::map<std::int64_t, ChainVerifier> verifiers;
  const auto get_verifier = [&](std::int64_t chain) -> ChainVerifier& {
    return verifiers.try_emplace(chain, chain).first->second;
  };
  for (const auto& head : saved_heads) get_verifier(head.chain).expect_head(head, "the saved head");
  // Heads are read before events, so a running gateway can only make a chain longer than its head.
  for (const auto& chain : store.read_chains()) {
    const auto head = codec.decrypt_head(chain);
    if (head) get_verifier(chain.number).expect_head(*head, "its head");
    if (!head) get_verifier(chain.number).report_finding("edited", 0, "its head was edited");
  }
  store.scan_events({.in_chain_order = true}, [&](const StoredEvent& stored) {
    ++result.event_count;
    const auto linked = codec.decrypt_event(stored);
    if (linked) missing_row_checker.add_event(*linked);
    get_verifier(stored.chain).check_event(stored, linked, codec);
  });
  std::int64_t next_number = 1;
  for (const auto& chain : store.read_chains()) {
    if (chain.number > next_number) {
      get_verifier(next_number).report_finding("removed", 0, "its head was removed");
    }
    next_number = chain.number + 1;
  }
  for (auto& [number, verifier] : verifiers) {
    verifier.check_length();
    if (number >= next_number) verifier.report_finding("removed", 0, "its head was removed");
    if (verifier.get_finding()) add_finding(result, *verifier.get_finding());
    if (verifier.get_head().position > 0) result.heads.push_back(verifier.get_head());
  }
}

bool is_missing_blob(const LookupResult& result) {
  if (!result.row || result.row->kind != Kind::approval) return false;
  const auto record = approval::decode_record(result.row->header, result.row->data);
  return record && std::ranges::any_of(all_slots, [&](Slot slot) {
           return has_blob(record->payloads, slot) && result.get_blob(slot) == nullptr;
         });
}

void verify_rows(Store& store, Codec& codec, Verification& result) {
  constexpr std::int64_t page_size = 32;  // small, because each row is fetched with its blobs
  using KeyLimits = std::numeric_limits<RowKey>;
  for (RowKey min_row_key = KeyLimits::min();; ++min_row_key) {
    std::vector<FetchRequest> requests;
    for (const RowKey row_key : store.scan_row_keys(min_row_key, page_size)) {
      requests.push_back({.row_key = row_key, .slot_mask = ~0U});
    }
    for (auto& stored : store.fetch_rows(requests)) {
      ++result.row_count;
      const auto row = codec.decrypt_row(std::move(stored), {});
      if (!row.corrupt && !is_missing_blob(row)) continue;
      const auto* const problem = row.corrupt ? "was edited" : "has lost a stored body";
      add_finding(result,
                  {.code = "damaged_row", .message = fmt::format("row {} {}", row.id, problem)});
    }
    if (requests.empty() || requests.back().row_key == KeyLimits::max()) return;
    min_row_key = requests.back().row_key;
  }
}

}  // namespace

Expected<Verification> verify_ledger(const Settings& settings,
                                     const std::vector<ChainHead>& saved_heads) {
  const auto verify = [&](Store& store, const Keyring& keyring) -> Expected<Verification> {
    Codec codec(keyring);
    Verification result;
    MissingRowChecker missing_row_checker(open_store(settings, AccessMode::inspect));
    verify_chains(store, codec, saved_heads, missing_row_checker, result);
    verify_rows(store, codec, result);
    for (const auto& id : missing_row_checker.take_missing_ids()) {
      add_finding(result, {.code = "missing_row", .message = "row " + id + " was deleted"});
    }
    return result;
  };
  return with_unlocked_store(settings, AccessMode::inspect, verify);
}

Expected<std::int64_t> read_audit_trail(const Settings& settings, const EventFilter& filter,
                                        const std::function<void(const LinkedEvent&)>& visit) {
  const auto read = [&](Store& store, const Keyring& keyring) -> Expected<std::int64_t> {
    Codec codec(keyring);
    std::int64_t edited_count = 0;
    store.scan_events(filter, [&](const StoredEvent& stored) {
      const auto linked = codec.decrypt_event(stored);
      if (!linked || !has_matching_columns(stored, *linked)) {
        ++edited_count;
      } else if (!filter.subject || filter.subject == linked->event.subject) {
        visit(*linked);
      }
    });
    return edited_count;
  };
  return with_unlocked_store(settings, AccessMode::inspect, read);
}

}  // namespace holdpoint::ledger
