#include "ledger/audit_export.hpp"

#include <cstddef>
#include <map>
#include <utility>
#include <vector>

#include "approval/serialization.hpp"
#include "ledger/open_store.hpp"
#include "policy/body/json.hpp"

namespace holdpoint::ledger {
namespace {

constexpr std::size_t events_per_join = 512, max_found_subject_count = 5;

// It needs its own store, because the other one is streaming the events.
class CallJoiner {
 public:
  CallJoiner(Store& store, const Keyring& keyring, const DescribedEventVisitor& visit)
      : store_(store), codec_(keyring), visit_(visit) {}

  void add_event(const LinkedEvent& linked) {
    events_.push_back(linked);
    if (events_.size() == events_per_join) flush_events();
  }

  void flush_events() {
    std::map<std::string, CallDescription> calls;
    for (const auto& linked : events_) {
      if (!linked.event.subject.empty()) calls.try_emplace(linked.event.subject);
    }
    std::vector<FetchRequest> requests;
    requests.reserve(calls.size());
    for (const auto& [id, call] : calls) requests.push_back({to_row_key(id)});
    if (!requests.empty()) {
      auto rows = store_.fetch_rows(requests);
      for (auto row = rows.begin(); auto& [id, call] : calls) {
        call = describe_call(id, std::move(*row++));
      }
    }
    for (const auto& linked : std::exchange(events_, {})) {
      visit_(linked, calls[linked.event.subject]);
    }
  }

 private:
  CallDescription describe_call(const std::string& id, StoredRow stored) {
    const RowPtr row = codec_.decrypt_row(std::move(stored), {}).row;
    if (!row || row->id != id) return describe_removed_call(id);
    if (row->kind != Kind::approval) return {};
    const auto record = approval::decode_record(row->header, row->data);
    if (!record) return describe_removed_call(id);
    return {record->caller.actor, record->caller.person, record->method,
            record->path,         record->operation_id,  record->summary};
  }

  // The first event of an approval names its caller, method and path.
  CallDescription describe_removed_call(const std::string& id) {
    CallDescription call;
    store_.scan_events({.subject = id}, [&](const StoredEvent& stored) {
      if (stored.type != "parked" && stored.type != "standing_used") return;
      const auto linked = codec_.decrypt_event(stored);
      if (!linked || linked->event.subject != id) return;
      if (const auto detail = policy::parse_json(linked->event.detail)) {
        const policy::Value requester = detail->get_root()["who"];
        call.agent = detail->get_root()["actor"].get_text();
        call.method = detail->get_root()["method"].get_text();
        call.path = detail->get_root()["path"].get_text();
        if (requester.is_string()) call.requester = requester.get_text();
      }
    });
    return call;
  }

  Store& store_;
  Codec codec_;
  const DescribedEventVisitor& visit_;
  std::vector<LinkedEvent> events_;
};

}  // namespace

Expected<std::int64_t> read_described_events(const Settings& settings, const EventFilter& filter,
                                             const std::function<bool(const Event&)>& is_selected,
                                             const DescribedEventVisitor& visit) {
  const auto read = [&](Store& store, const Keyring& keyring) {
    CallJoiner joiner(store, keyring, visit);
    auto edited_count = read_audit_trail(settings, filter, [&](const LinkedEvent& linked) {
      if (is_selected(linked.event)) joiner.add_event(linked);
    });
    if (edited_count) joiner.flush_events();
    return edited_count;
  };
  return with_unlocked_store(settings, AccessMode::inspect, read);
}

Expected<std::set<std::string>> find_subjects(const Settings& settings, std::string_view prefix) {
  const auto find = [&](Store& store, const Keyring& keyring) -> Expected<std::set<std::string>> {
    Codec codec(keyring);
    std::set<std::string> subjects;
    // A row key is the first 16 digits of its id, so other events need no decryption.
    const auto key_prefix = prefix.substr(0, 16);
    store.scan_events({.in_chain_order = true}, [&](const StoredEvent& stored) {
      const auto id = stored.row_key ? make_placeholder_id(*stored.row_key) : stored.subject;
      if (!id.starts_with(key_prefix) || subjects.size() == max_found_subject_count) return;
      const auto linked = codec.decrypt_event(stored);
      if (linked && linked->event.subject.starts_with(prefix)) {
        subjects.insert(linked->event.subject);
      }
    });
    return subjects;
  };
  return with_unlocked_store(settings, AccessMode::inspect, find);
}

}  // namespace holdpoint::ledger
