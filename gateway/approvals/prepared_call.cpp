#include "gateway/approvals/prepared_call.hpp"

#include <fmt/format.h>

#include <algorithm>

#include "approval/eval_run.hpp"
#include "approval/park.hpp"
#include "approval/serialization.hpp"
#include "approval/view.hpp"
#include "policy/base/encoding.hpp"
#include "policy/base/serialization.hpp"

namespace holdpoint::approvals {
namespace {

constexpr std::uint32_t serial_block_size = 0x1000;
constexpr std::size_t id_random_bytes = 13;

// The IETF Idempotency-Key specification quotes the value, and Stripe's clients do not.
std::string_view unquote_key(std::string_view key) {
  const bool is_quoted = key.size() >= 2 && key.front() == '"' && key.back() == '"';
  return is_quoted ? key.substr(1, key.size() - 2) : key;
}

approval::DeduplicationKeys compute_keys(const Submission& submission, std::string_view path,
                                         const IndexKeyBuilder& key_builder) {
  std::string caller = IndexKeyBuilder::serialize_caller(submission.caller);
  if (submission.run.starts_with(approval::eval_run_prefix)) caller += submission.run;
  approval::DeduplicationKeys keys{
      .content = key_builder.compute_keyed_hash(
          'f', serialize(caller, submission.api, submission.canonical)),
      .by_call_id = !submission.call_id.empty()};
  // One tool call may make several requests, so the method and path are part of the identity.
  keys.identity = keys.by_call_id
                      ? key_builder.compute_keyed_hash(
                            'c', serialize(caller, submission.api, submission.request.method, path,
                                           submission.call_id))
                      : keys.content;
  if (const auto key = unquote_key(submission.idempotency_key); !key.empty()) {
    keys.idempotency_keys.push_back(
        key_builder.compute_keyed_hash('i', serialize(caller, submission.api, key)));
  }
  return keys;
}

}  // namespace

// An id is a six-digit serial number followed by random digits. Serial numbers are consecutive in
// blocks with pseudo-random starts: inserts stay local in the ledger's indexes, and a six-digit
// prefix still identifies an approval.
void CallPreparer::generate_id_and_secrets(approval::Record& record, Time now) {
  const std::string random =
      generate_random_bytes(id_random_bytes + approval::salt_bytes + approval::grant_bytes);
  const std::string_view bytes = random;
  record.salt = bytes.substr(id_random_bytes, approval::salt_bytes);
  record.grant = to_base64url(bytes.substr(id_random_bytes + approval::salt_bytes));

  std::int64_t last_sequence = last_sequence_;
  do {
    record.sequence = std::max(last_sequence + 1, now.time_since_epoch().count() * 1024);
  } while (!last_sequence_.compare_exchange_weak(last_sequence, record.sequence));

  const auto sequence_hash = static_cast<std::uint64_t>(record.sequence) * 0x9E3779B97F4A7C15U;
  const auto block_start = static_cast<std::uint32_t>(sequence_hash >> 52U) * serial_block_size;
  std::uint32_t next_serial = next_serial_, serial = 0;
  do {
    serial = next_serial % serial_block_size == 0 ? block_start : next_serial;
  } while (!next_serial_.compare_exchange_weak(next_serial, serial + 1));
  record.id = fmt::format("{:06x}{}", serial, to_hex(bytes.substr(0, id_random_bytes)));
}

PreparedCall CallPreparer::prepare_call(Submission&& submission, const IndexKeyBuilder& key_builder,
                                        Time now) {
  PreparedCall prepared{.is_gated = submission.gate.has_value(),
                        .named_approval_id = std::move(submission.approval_id)};
  prepared.can_abandon = submission.can_abandon;
  prepared.is_held = submission.hold > Duration::zero();
  approval::Record& record = prepared.record;
  record.path = ascii::split_once(submission.request.target, '?').first;
  if (record.path.empty()) record.path = "/";
  record.deduplication_keys = compute_keys(submission, record.path, key_builder);
  record.caller = std::move(submission.caller);
  record.api = std::move(submission.api);
  record.method = submission.request.method;
  record.budgets = std::move(submission.budgets);
  if (!submission.token.empty()) {
    record.payloads.token = key_builder.compute_keyed_hash('t', submission.token);
    prepared.token = make_shared_bytes(std::move(submission.token));
  }
  if (!submission.gate) return prepared;

  GateDetails& gate = *submission.gate;
  generate_id_and_secrets(record, now);
  record.operation_id = std::move(gate.operation_id);
  record.summary = std::move(gate.summary);
  record.run = std::move(submission.run);
  record.tool = std::move(submission.tool);
  record.reason = std::move(submission.reason);
  record.traceparent = std::move(submission.traceparent);
  record.requirements = std::move(gate.requirements);
  record.api_hash = std::move(gate.api_hash);
  record.decides = std::move(gate.decides);
  record.header_hash = key_builder.compute_keyed_hash('h', gate.canonical_headers);
  prepared.revision_key = key_builder.compute_revision_key(record, gate.revision_text);
  if (record.requirements.standing) {
    record.proposed_when = std::move(gate.proposed_when);
    record.query_hash = key_builder.compute_keyed_hash(
        'q', ascii::split_once(submission.request.target, '?').second);
    record.standing_scope = key_builder.compute_keyed_hash(
        's', serialize(IndexKeyBuilder::serialize_caller(record.caller), record.api,
                       record.requirements.rule_hash, serialize_binding(record.requirements),
                       record.method, record.path, gate.operation));
  }

  const std::string& header = record.requirements.idempotency_header;
  if (!header.empty() && find_header(submission.request.headers, header).value_or("").empty()) {
    set_header(submission.request.headers, header, record.id);
  }
  prepared.request = make_shared_bytes(approval::encode_value(submission.request));
  prepared.view = make_shared_bytes(approval::encode_content(gate.approver_view, gate.relay));
  prepared.not_after = gate.not_after;
  prepared.needs_lookups = gate.has_lookups;
  record.digest = approval::compute_digest(record, *prepared.request);
  record.payloads.request_bytes = std::ssize(*prepared.request);
  record.payloads.view_bytes = std::ssize(*prepared.view);
  return prepared;
}

}  // namespace holdpoint::approvals
