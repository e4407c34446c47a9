#include "approval/serialization.hpp"

#include "policy/base/serialization.hpp"

namespace holdpoint {

// Positional, because the digest of an approval covers the encoded request.
static void visit_fields(auto& io, MaybeConst<Header> auto& v) { io(v.name, v.value); }
static void visit_fields(auto& io, MaybeConst<Request> auto& v) {
  io(v.method, v.target, v.headers, v.body);
}
static void visit_fields(auto& io, MaybeConst<Response> auto& v) {
  io(v.status, v.reason, v.headers, v.body);
}

}  // namespace holdpoint

namespace holdpoint::approval {

static void visit_fields(auto& io, MaybeConst<Principal> auto& v) {
  visit_tagged_fields(io, with_tag<0>(v.kind), with_tag<1>(v.tenant), with_tag<2>(v.person),
                      with_tag<3>(v.actor), with_tag<4>(v.chain), with_tag<5>(v.roles),
                      with_tag<6>(v.auditor), with_tag<7>(v.via));
}

static void visit_fields(auto& io, MaybeConst<StandingLimit> auto& v) {
  visit_tagged_fields(io, with_tag<0>(v.uses), with_tag<1>(v.duration));
}

static void visit_fields(auto& io, MaybeConst<ApprovalRequirements> auto& v) {
  visit_tagged_fields(io, with_tag<0>(v.approvers), with_tag<1>(v.quorum), with_tag<2>(v.relayed),
                      with_tag<3>(v.relayers), with_tag<4>(v.standing), with_tag<5>(v.base_url),
                      with_tag<6>(v.revision), with_tag<7>(v.rule), with_tag<8>(v.priority),
                      with_tag<9>(v.timeout), with_tag<10>(v.idempotency_header),
                      with_tag<11>(v.rule_hash));
}

static void visit_fields(auto& io, MaybeConst<BudgetLimit> auto& v) {
  visit_tagged_fields(io, with_tag<0>(v.name), with_tag<1>(v.sum), with_tag<2>(v.per),
                      with_tag<3>(v.max), with_tag<4>(v.window), with_tag<5>(v.deciders),
                      with_tag<6>(v.reconciled_restore));
}

static void visit_fields(auto& io, MaybeConst<BudgetUse> auto& v) {
  visit_tagged_fields(io, with_tag<0>(v.limit), with_tag<1>(v.amount), with_tag<2>(v.balance.used),
                      with_tag<3>(v.balance.suspended_by_restore), with_tag<4>(v.is_exceeded));
}

static void visit_fields(auto& io, MaybeConst<Decision> auto& v) {
  visit_tagged_fields(io, with_tag<0>(v.kind), with_tag<1>(v.person), with_tag<2>(v.via),
                      with_tag<3>(v.actor), with_tag<4>(v.comment), with_tag<5>(v.at));
}

static void visit_fields(auto& io, MaybeConst<DeduplicationKeys> auto& v) {
  visit_tagged_fields(io, with_tag<0>(v.content), with_tag<1>(v.identity),
                      with_tag<2>(v.by_call_id), with_tag<3>(v.idempotency_keys),
                      with_tag<4>(v.revision_keys));
}

static void visit_fields(auto& io, MaybeConst<ChangeRequest> auto& v) {
  visit_tagged_fields(io, with_tag<0>(v.changes), with_tag<1>(v.approver));
}

static void visit_fields(auto& io, MaybeConst<Delivery> auto& v) {
  visit_tagged_fields(io, with_tag<0>(v.recipient_key), with_tag<1>(v.reservation_id),
                      with_tag<2>(v.reserved_at));
}

static void visit_fields(auto& io, MaybeConst<RefusalCount> auto& v) {
  visit_tagged_fields(io, with_tag<0>(v.person), with_tag<1>(v.actor), with_tag<2>(v.count));
}

static void visit_fields(auto& io, MaybeConst<Attempts> auto& v) {
  visit_tagged_fields(io, with_tag<0>(v.claim_count), with_tag<1>(v.unresolved_attempt),
                      with_tag<2>(v.retry_count), with_tag<3>(v.owner), with_tag<4>(v.claimed_at),
                      with_tag<5>(v.next_attempt_at), with_tag<6>(v.deadline),
                      with_tag<7>(v.resending), with_tag<8>(v.needs_token));
}

static void visit_fields(auto& io, MaybeConst<Payloads> auto& v) {
  visit_tagged_fields(io, with_tag<0>(v.request_bytes), with_tag<1>(v.view_bytes),
                      with_tag<2>(v.has_response), with_tag<3>(v.token));
}

static void visit_fields(auto& io, MaybeConst<StandingPermission> auto& v) {
  visit_tagged_fields(io, with_tag<0>(v.id), with_tag<1>(v.approval_id), with_tag<2>(v.caller),
                      with_tag<3>(v.granter), with_tag<4>(v.api), with_tag<5>(v.method),
                      with_tag<6>(v.path), with_tag<7>(v.operation_id), with_tag<8>(v.scope),
                      with_tag<9>(v.requirements), with_tag<10>(v.uses_left),
                      with_tag<11>(v.created_at), with_tag<12>(v.expires_at),
                      with_tag<13>(v.header_hash), with_tag<14>(v.query_hash), with_tag<15>(v.when),
                      with_tag<16>(v.is_proposed));
}

static void visit_fields(auto& io, MaybeConst<LookupField> auto& v) {
  visit_tagged_fields(io, with_tag<0>(v.name), with_tag<1>(v.value), with_tag<2>(v.must_not_change),
                      with_tag<3>(v.digest));
}

static void visit_fields(auto& io, MaybeConst<LookupResult> auto& v) {
  visit_tagged_fields(io, with_tag<0>(v.name), with_tag<1>(v.path), with_tag<2>(v.status),
                      with_tag<3>(v.problem), with_tag<4>(v.read_at), with_tag<5>(v.fields));
}

static void visit_fields(auto& io, MaybeConst<Lookups> auto& v) {
  visit_tagged_fields(io, with_tag<0>(v.summary), with_tag<1>(v.results));
}

template <class RecordType>
struct RecordHeader {
  RecordType& record;

  friend void visit_fields(auto& io, const RecordHeader& header) {
    auto& v = header.record;
    visit_tagged_fields(
        io, with_tag<0>(v.id), with_tag<1>(v.caller), with_tag<2>(v.api), with_tag<3>(v.method),
        with_tag<4>(v.path), with_tag<5>(v.operation_id), with_tag<6>(v.summary),
        with_tag<7>(v.run), with_tag<8>(v.tool), with_tag<9>(v.reason),
        with_tag<10>(v.requirements), with_tag<11>(v.api_hash), with_tag<12>(v.salt),
        with_tag<13>(v.digest), with_tag<14>(v.grant), with_tag<15>(v.standing_scope),
        with_tag<16>(v.standing_from), with_tag<17>(v.repeats), with_tag<18>(v.decides),
        with_tag<19>(v.created_at), with_tag<20>(v.expires_at), with_tag<21>(v.sequence),
        with_tag<22>(v.revises), with_tag<23>(v.revised_by), with_tag<24>(v.header_hash),
        with_tag<25>(v.query_hash), with_tag<26>(v.proposed_when), with_tag<27>(v.traceparent),
        with_tag<28>(v.lookups), with_tag<29>(v.budgets));
  }
};

template <class RecordType>
struct RecordState {
  RecordType& record;

  friend void visit_fields(auto& io, const RecordState& state) {
    auto& v = state.record;
    visit_tagged_fields(
        io, with_tag<0>(v.status), with_tag<1>(v.decisions), with_tag<2>(v.upstream_status),
        with_tag<3>(v.failure_reason), with_tag<4>(v.ended_at), with_tag<5>(v.delivered_at),
        with_tag<6>(v.deduplication_keys), with_tag<7>(v.delivery), with_tag<8>(v.replayable),
        with_tag<9>(v.attempts), with_tag<10>(v.payloads), with_tag<11>(v.visible_version),
        with_tag<12>(v.restore_time), with_tag<13>(v.was_restored), with_tag<14>(v.joined_count),
        with_tag<15>(v.abandoned_count), with_tag<16>(v.newest_waiter_replica),
        with_tag<17>(v.refusal_counts), with_tag<18>(v.change_request),
        with_tag<19>(v.current_lookups), with_tag<20>(v.has_exceeded_budget));
  }
};

namespace {

constexpr int positional_format = 1, tagged_format = 2;

// Format 1 is positional. A migrated row keeps it until its next write.
void read_format_1(Deserializer& read, Principal& v) {
  read(v.kind, v.tenant, v.person, v.actor, v.chain, v.roles, v.auditor, v.via);
}

void read_format_1(Deserializer& read, ApprovalRequirements& v) {
  bool has_standing = false;
  read(v.approvers, v.quorum, v.relayed, v.relayers, has_standing);
  if (has_standing) {
    auto& limit = v.standing.emplace();
    read(limit.uses, limit.duration);
  }
  read(v.base_url, v.revision, v.rule, v.priority, v.timeout, v.idempotency_header, v.rule_hash);
}

void read_format_1(Deserializer& read, Record& v) {
  read(v.id, v.status);
  read_format_1(read, v.caller);
  read(v.api, v.method, v.path, v.operation_id, v.summary, v.run, v.tool, v.reason);
  read_format_1(read, v.requirements);
  std::uint16_t decision_count = 0;
  read(v.api_hash, v.salt, v.digest, v.grant, v.standing_scope, v.standing_from, v.repeats,
       v.decides, decision_count);
  v.decisions.resize(decision_count);
  for (auto& d : v.decisions) read(d.kind, d.person, d.via, d.actor, d.comment, d.at);
  read(v.upstream_status, v.failure_reason, v.created_at, v.expires_at, v.ended_at, v.delivered_at,
       v.sequence);
  auto& keys = v.deduplication_keys;
  read(keys.content, keys.identity, keys.by_call_id, keys.idempotency_keys);
  if (v.delivered_at != Time{} && !keys.idempotency_keys.empty()) {
    v.delivery.recipient_key = keys.idempotency_keys.front();
  }
  std::string unused_text;
  Time unused_time;
  read(unused_text, unused_text, unused_time, v.replayable);  // a waiting caller has disconnected
  auto& attempts = v.attempts;
  read(attempts.claim_count, attempts.unresolved_attempt, attempts.retry_count, attempts.owner,
       attempts.claimed_at, unused_time, attempts.next_attempt_at, attempts.deadline,
       attempts.resending, attempts.needs_token);
  read(v.payloads.request_bytes, v.payloads.view_bytes, v.payloads.has_response, v.payloads.token,
       v.visible_version);
}

void read_format_1(Deserializer& read, StandingPermission& v) {
  read(v.id, v.approval_id);
  read_format_1(read, v.caller);
  read_format_1(read, v.granter);
  read(v.api, v.method, v.path, v.operation_id, v.scope);
  read_format_1(read, v.requirements);
  read(v.uses_left, v.created_at, v.expires_at);
}

bool decode_format_1(std::string_view bytes, auto& value) {
  Deserializer read(bytes);
  int format = 0;
  read(format);
  if (format != positional_format) return false;
  read_format_1(read, value);
  return read.is_complete();
}

bool decode_with_format(std::string_view bytes, int expected_format, auto&& value) {
  int format = 0;
  return bytes.starts_with(serialize(expected_format)) && deserialize(bytes, format, value);
}

template <class Message>
std::optional<Message> decode_message(std::string_view bytes) {
  Message message;
  if (!decode_with_format(bytes, positional_format, message)) return std::nullopt;
  return message;
}

}  // namespace

std::string encode_header(const Record& record) {
  return serialize(tagged_format, RecordHeader<const Record>{record});
}
std::string encode_state(const Record& record) {
  return serialize(tagged_format, RecordState<const Record>{record});
}
std::string encode_value(const StandingPermission& standing) {
  return serialize(tagged_format, standing);
}
std::string encode_value(const Request& request) { return serialize(positional_format, request); }
std::string encode_value(const Response& response) {
  return serialize(positional_format, response);
}

std::optional<Record> decode_record(std::string_view header, std::string_view state) {
  std::optional<Record> record(std::in_place);
  const bool is_valid =
      state.empty() ? decode_format_1(header, *record)
                    : decode_with_format(header, tagged_format, RecordHeader<Record>{*record}) &&
                          decode_with_format(state, tagged_format, RecordState<Record>{*record});
  if (!is_valid) record.reset();
  return record;
}

std::optional<StandingPermission> decode_standing(std::string_view bytes) {
  StandingPermission standing;
  if (decode_with_format(bytes, tagged_format, standing) || decode_format_1(bytes, standing)) {
    return standing;
  }
  return std::nullopt;
}

std::optional<Request> decode_request(std::string_view bytes) {
  return decode_message<Request>(bytes);
}
std::optional<Response> decode_response(std::string_view bytes) {
  return decode_message<Response>(bytes);
}

}  // namespace holdpoint::approval
