#include "policy/body/redacted_value.hpp"

#include <fmt/format.h>
#include <re2/re2.h>

#include <algorithm>
#include <boost/container/small_vector.hpp>
#include <set>
#include <span>
#include <utility>

#include "policy/base/ascii.hpp"
#include "policy/base/crypto.hpp"
#include "policy/base/encoding.hpp"
#include "policy/base/json_writer.hpp"
#include "policy/base/printable.hpp"
#include "policy/body/json.hpp"
#include "policy/body/masked_text.hpp"

namespace holdpoint::policy {
namespace {

using MatchState = Redaction::MatchState;

constexpr std::size_t max_summary_field_bytes = 200;
// The maximum nesting of JSON inside strings. Each level parses the text again.
constexpr int max_json_levels = 3;
// A masked value over this size gets a warning, up to a maximum count of warnings.
constexpr std::size_t max_unreported_value_size = 128, max_warning_count = 5;
constexpr std::size_t max_unreported_credential_size = 4096;

// Sorting groups duplicate keys in source order. Most comparisons need only the hash.
struct HashedMember {
  std::size_t hash;
  Member member;

  explicit HashedMember(Member source)
      : hash(std::hash<std::string_view>()(source.key)), member(source) {}
  std::pair<std::size_t, std::string_view> get_sort_key() const { return {hash, member.key}; }
  bool operator<(const HashedMember& other) const {
    if (hash != other.hash) return hash < other.hash;
    return std::pair(member.key, member.key.data()) <
           std::pair(other.member.key, other.member.key.data());
  }
};

// An INI file, a template or a query may begin with a bracket too.
bool has_json_prefix(std::string_view text) {
  static const RE2 start(R"(^\x{FEFF}?[[{\s]*(?:["']|//|/\*))");
  return RE2::PartialMatch({text.data(), text.size()}, start);
}

class MaskingWriter {
 public:
  MaskingWriter(RedactedValue& redacted, bool from_form, const Redaction& redaction, int level = 0)
      : result_(redacted),
        out_(redacted.json),
        from_form_(from_form),
        redaction_(redaction),
        level_(level) {}

  // `key` is the name of the field that has the value.
  void write_tree(Value value, const MatchState& state, std::string_view key) {
    if (value.is_object()) return write_object(value, state);
    if (value.is_string()) return write_bytes(value.get_text(), state, key);
    if (!value.is_array()) return write_json(out_, value);
    out_.begin_array();
    for (const Value item : value.get_items()) write_tree(item, state, key);
    out_.end_array();
  }

  void write_bytes(std::string_view bytes, const MatchState& state, std::string_view key) {
    const auto masked = redaction_.empty() ? std::nullopt : mask_within(bytes, state, key);
    if (masked) bytes = *masked;
    if (is_text(bytes)) {
      out_.write_value(bytes);
      return;
    }
    out_.begin_object()
        .write_field("bytes", bytes.size())
        .write_field("sha256", to_hex(compute_sha256(bytes)));
    out_.write_field("base64", to_base64(bytes)).end_object();
  }

  std::optional<std::string> mask_within(std::string_view text, const MatchState& state,
                                         std::string_view key) {
    auto masked = mask_json(text, state);
    if (!masked && ascii::iequals(key, "cookie")) masked = mask_cookies(text, redaction_, state);
    if (!masked) masked = mask_parameters(text, redaction_, state);
    if (!masked && key == "query") masked = mask_graphql(text, redaction_);
    return record_masking(std::move(masked), key);
  }

  std::optional<std::string> record_masking(MaskedText masked, std::string_view key) {
    if (masked.masked_size > max_unreported_value_size) {
      add_warning(
          key.empty() ? "The masked part of the body" : "The masked part of " + quote_text(key),
          "text", masked.masked_size);
    } else {
      result_.unreported_size += masked.masked_size;
    }
    if (masked) has_masked_ = result_.masks_within_text = true;
    if (!masked.has_unmaskable_field) return std::move(masked.text);
    result_.has_unmaskable_field = true;
    return std::string(redacted_text);
  }

  bool (*is_credential_name)(std::string_view) = nullptr;

 private:
  bool is_text(std::string_view bytes) const { return !from_form_ || is_utf8(bytes); }

  void write_object(Value object, const MatchState& state) {
    boost::container::small_vector<HashedMember, 16> sorted;
    for (const Member member : object.get_members()) sorted.emplace_back(member);
    const std::span by_name(sorted.data(), sorted.size());
    std::sort(by_name.begin(), by_name.end());
    const bool has_duplicate_key =
        std::ranges::adjacent_find(by_name, {}, &HashedMember::get_sort_key) != by_name.end();
    result_.has_duplicate_key = result_.has_duplicate_key || has_duplicate_key;
    const auto redacted_keys = std::exchange(redacted_variables_, {});
    const auto write_member_key = [&](std::string_view key) {
      MatchState member_state = write_key(key, state);
      if (!redacted_keys.empty() && redacted_keys.contains(std::string(key)))
        member_state.is_redacted = true;
      if (key == "variables" && !redaction_.empty())
        redacted_variables_ = find_redacted_variables(object["query"].get_text(), redaction_);
      return member_state;
    };
    out_.begin_object();
    for (const Member member : object.get_members()) {
      redacted_variables_.clear();
      if (!has_duplicate_key) {
        write_value(member, write_member_key(member.key));
        continue;
      }
      const std::span<const HashedMember> duplicates = std::ranges::equal_range(
          by_name, HashedMember(member).get_sort_key(), {}, &HashedMember::get_sort_key);
      if (duplicates.front().member.key.data() != member.key.data()) continue;
      write_duplicates(duplicates, write_member_key(member.key));
    }
    redacted_variables_.clear();
    out_.end_object();
  }

  MatchState write_key(std::string_view key, const MatchState& parent) {
    if (is_text(key)) {
      out_.write_key(key);
    } else {
      out_.write_key("(bytes) " + percent_encode(key));
    }
    return redaction_.enter_field(parent, key);
  }

  void write_value(Member member, const MatchState& state) {
    if (is_credential_name != nullptr && member.value.is_string() &&
        is_credential_name(member.key)) {
      // A JWT is long, so the limit for a warning is higher than for other values.
      const std::size_t size = member.value.get_text().size();
      if (size > max_unreported_credential_size) {
        const bool is_header = is_credential_name == is_credential_header;
        add_warning(
            (is_header ? "The masked header " : "The masked field ") + quote_text(member.key),
            "a string", size);
      }
      out_.write_value(redacted_text);
      return;
    }
    if (!state.is_redacted) return write_tree(member.value, state, member.key);
    has_masked_ = true;
    out_.write_value(redacted_text);
    const Value value = member.value;
    const bool is_structured = value.is_object() || value.is_array();
    const std::size_t size = is_structured ? to_json(value).size() : value.get_text().size();
    if (!is_structured && size <= max_unreported_value_size) {
      result_.unreported_size += size;
      return;
    }
    const auto* const scalar_type = value.is_string() ? "a string" : "a number";
    const auto* const structured_type = value.is_object() ? "an object" : "an array";
    add_warning("The masked field " + quote_text(member.key),
                is_structured ? structured_type : scalar_type, size);
  }

  void add_warning(std::string_view subject, std::string_view type, std::size_t size) {
    if (result_.warnings.size() >= max_warning_count) {
      result_.unreported_size += size;
      return;
    }
    result_.warnings.push_back(
        fmt::format("{} is {} of {} bytes. A long or structured value can hide more than a secret.",
                    subject, type, size));
  }

  void write_duplicates(std::span<const HashedMember> duplicates, const MatchState& state) {
    if (duplicates.size() == 1) return write_value(duplicates.front().member, state);
    if (!from_form_) out_.begin_object().write_key("(repeated key)");
    out_.begin_array();
    for (const HashedMember& item : duplicates) write_value(item.member, state);
    out_.end_array();
    if (!from_form_) out_.end_object();
  }

  // One JSON value, or one on each line.
  MaskedText mask_json(std::string_view text, const MatchState& state) {
    if (!looks_like_json(text)) return {};
    if (level_ == max_json_levels) return {.has_unmaskable_field = redaction_.is_field_in(text)};
    std::string masked;
    bool changed = false, is_unmaskable = false, too_deep = false;
    const auto add = [&](std::string_view json) {
      const auto document = parse_json(json);
      too_deep = too_deep || (!document && document.error().too_deep);
      if (!document) return false;
      RedactedValue inner{.warnings = std::move(result_.warnings)};
      MaskingWriter writer(inner, false, redaction_, level_ + 1);
      writer.redacted_variables_ = std::exchange(redacted_variables_, {});
      writer.write_tree(document->get_root(), state, {});
      result_.warnings = std::move(inner.warnings);
      result_.unreported_size += inner.unreported_size;
      masked.append(writer.has_masked_ ? inner.json : json);
      changed = changed || writer.has_masked_;
      is_unmaskable = is_unmaskable || inner.has_unmaskable_field;
      return true;
    };
    for (std::string_view rest = add(text) ? "" : text; !rest.empty();) {
      const auto [line, remaining_lines] = ascii::split_once(rest, '\n');
      if (!ascii::trim(line).empty() && !add(line)) {
        const bool is_json = too_deep || (from_form_ && has_json_prefix(text));
        return {.has_unmaskable_field = is_json && redaction_.is_field_in(text)};
      }
      if (line.size() < rest.size()) masked.push_back('\n');
      rest = remaining_lines;
    }
    return {changed ? std::optional(std::move(masked)) : std::nullopt, is_unmaskable};
  }

  RedactedValue& result_;
  JsonWriter out_;
  bool from_form_;  // otherwise from JSON, whose strings are valid UTF-8
  const Redaction& redaction_;
  int level_;
  bool has_masked_ = false;
  // Set while a GraphQL request's "variables" is written. The next object masks these members.
  std::set<std::string> redacted_variables_;
};

// Formats a string without quotes, and any other value as JSON.
std::string format_single_field(const Field& field, bool from_form, const Redaction& redaction,
                                const MatchState& state, std::string_view key) {
  if (field.state == Field::State::missing) return std::string(missing_text);
  if (field.state == Field::State::ambiguous) return std::string(ambiguous_text);
  RedactedValue redacted;
  MaskingWriter writer(redacted, from_form, redaction);
  if (const auto text = field.value.get_text(); field.value.is_string() && is_utf8(text)) {
    const auto masked = redaction.empty() ? std::nullopt : writer.mask_within(text, state, key);
    redacted.json = masked ? *masked : text;
  } else {
    writer.write_tree(field.value, state, key);
  }
  return redacted.has_unmaskable_field ? std::string(ambiguous_text) : std::move(redacted.json);
}

std::string truncate_field(std::string text) {
  if (text.size() <= max_summary_field_bytes) return text;
  std::size_t end = max_summary_field_bytes;
  while ((text[end] & 0xC0) == 0x80) --end;
  return text.erase(end).append("… (cut short)");
}

}  // namespace

RedactedValue redact_value(Value value, bool from_form, const Redaction& redaction) {
  RedactedValue redacted;
  redacted.json.reserve(value.get_payload().size());
  MaskingWriter(redacted, from_form, redaction).write_tree(value, {}, {});
  return redacted;
}

RedactedValue redact_query(Value query, const Redaction& redaction) {
  RedactedValue redacted;
  MaskingWriter writer(redacted, true, redaction);
  writer.is_credential_name = is_credential_parameter;
  writer.write_tree(query, {}, {});
  return redacted;
}

RedactedValue redact_header_object(Value headers, const Redaction& redaction) {
  RedactedValue redacted;
  MaskingWriter writer(redacted, true, redaction);
  writer.is_credential_name = is_credential_header;
  writer.write_tree(headers, {}, {});
  return redacted;
}

RedactedValue redact_bytes(std::string_view bytes, bool is_xml, const Redaction& redaction) {
  RedactedValue redacted;
  MaskingWriter writer(redacted, true, redaction);
  const auto masked = is_xml ? writer.record_masking(mask_xml(bytes, redaction), {}) : std::nullopt;
  // An application/graphql body is equivalent to the "query" member of a JSON request.
  writer.write_bytes(masked ? *masked : bytes, {}, "query");
  return redacted;
}

std::string format_summary_field(const Fields& fields, const FieldPath& path,
                                 const Redaction& redaction) {
  MatchState state;
  for (const auto& step : path.steps) state = redaction.enter_field(state, step.key);
  if (state.is_redacted) return std::string(redacted_text);
  std::string text;
  std::size_t count = 0;
  const auto add = [&](const Field& field) {
    if (text.size() > max_summary_field_bytes) return;
    text.append(count++ > 0 ? ", " : "");
    text.append(
        format_single_field(field, fields.from_form, redaction, state, path.steps.back().key));
  };
  fields.visit_matches(path, std::ref(add));
  if (count == 0) return "(none)";
  return truncate_field(std::move(text));
}

bool is_masked_field(const Fields& fields, const FieldPath& path, const Redaction& redaction,
                     bool is_query) {
  if (is_query && is_credential_parameter(path.steps.back().key)) return true;
  if (redaction.empty()) return false;
  MatchState state;
  for (const auto& step : path.steps) state = redaction.enter_field(state, step.key);
  if (state.is_redacted) return true;
  RedactedValue redacted;
  MaskingWriter writer(redacted, fields.from_form, redaction);
  fields.visit_matches(path, [&](const Field& field) {
    if (field.value.is_string())
      writer.mask_within(field.value.get_text(), state, path.steps.back().key);
  });
  return redacted.masks_within_text;
}

std::string format_summary_text(std::string_view name, std::string_view text,
                                const Redaction& redaction) {
  Document document;
  document.add_string(text);
  return truncate_field(
      format_single_field({Field::State::found, document.get_root()}, true, redaction, {}, name));
}

}  // namespace holdpoint::policy
