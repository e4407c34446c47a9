#include "policy/protocols/revision.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <cstdint>
#include <map>
#include <optional>
#include <ranges>
#include <utility>

#include "policy/base/ascii.hpp"
#include "policy/base/crypto.hpp"
#include "policy/base/encoding.hpp"
#include "policy/base/printable.hpp"
#include "policy/base/serialization.hpp"
#include "policy/body/form_tree.hpp"
#include "policy/body/json.hpp"
#include "policy/body/redacted_value.hpp"
#include "policy/model/decimal.hpp"
#include "policy/model/quantity_name.hpp"
#include "policy/protocols/aws.hpp"
#include "policy/protocols/canonical.hpp"

namespace holdpoint::policy {
namespace {

// How a client may write a changed JSON number: 150.00, 150 or 150.0.
enum class NumberStyle : std::uint8_t { as_requested, shortest, floating_point };

// The new values, by the address of the node that each replaces.
using Replacements = std::map<const char*, Value>;

std::vector<std::string_view> split_form_pairs(std::string_view text) {
  std::vector<std::string_view> pairs;
  for (const auto pair : text | std::views::split('&')) {
    if (!pair.empty()) pairs.emplace_back(pair);
  }
  return pairs;
}

// The sort is stable, and keeps together the names that a server could read as one field.
std::string hash_form_fields(Protocol protocol, std::string_view text) {
  if (text.empty()) return {};
  std::vector<std::pair<std::string, std::string>> fields;
  for (const std::string_view pair : split_form_pairs(text)) {
    const auto [encoded_name, value] = ascii::split_once(pair, '=');
    const std::string name = form_decode(encoded_name);
    if (protocol == Protocol::aws && is_aws_idempotency_token(name)) continue;
    std::string sort_key = ascii::to_lower(get_top_level_name(name));
    std::erase_if(sort_key, [](char c) { return !ascii::is_alnum(c); });
    // Servers differ on a raw `;`, and on a name without `=`.
    const bool is_literal = pair.contains(';') || !pair.contains('=');
    fields.emplace_back(std::move(sort_key), is_literal
                                                 ? serialize(true, pair)
                                                 : serialize(false, name, form_decode(value)));
  }
  std::ranges::stable_sort(fields, {}, &std::pair<std::string, std::string>::first);
  std::string joined;
  for (const auto& field : fields) joined += field.second;
  return compute_sha256(joined);
}

// A query or a form body, with a tree whose leaves can be traced to its pairs.
class EditableForm {
 public:
  explicit EditableForm(std::string_view text) : pairs_(split_form_pairs(text)) {
    FormTree tree;
    for (const std::string_view pair : pairs_) {
      const std::string name = form_decode(ascii::split_once(pair, '=').first);
      if (pair.contains(';')) tree.mark_ambiguous(name);
      if (tree.add_field(name)) return;
    }
    fields_ = std::move(tree).build_fields([&](Document& document, std::size_t index) {
      document.add_string(form_decode(ascii::split_once(pairs_[index], '=').second));
      leaf_order_.push_back(index);
    });
  }

  [[nodiscard]] const Fields& get_fields() const { return fields_; }

  [[nodiscard]] std::string apply_replacements(const Replacements& replacements) const {
    std::vector<std::string> pairs(pairs_.begin(), pairs_.end());
    std::size_t leaf_count = 0;
    replace_leaves(fields_.document.get_root(), replacements, leaf_count, pairs);
    return fmt::format("{}", fmt::join(pairs, "&"));
  }

 private:
  void replace_leaves(Value value, const Replacements& replacements, std::size_t& leaf_count,
                      std::vector<std::string>& pairs) const {
    for (const Value item : value.get_items())
      replace_leaves(item, replacements, leaf_count, pairs);
    for (const Member member : value.get_members())
      replace_leaves(member.value, replacements, leaf_count, pairs);
    if (!value.is_string()) return;
    std::string& pair = pairs[leaf_order_[leaf_count++]];
    if (const auto found = replacements.find(value.get_payload().data());
        found != replacements.end()) {
      pair = fmt::format("{}={}", ascii::split_once(pair, '=').first,
                         percent_encode(found->second.get_text()));
    }
  }

  std::vector<std::string_view> pairs_;
  std::vector<std::size_t> leaf_order_;  // the index in `pairs_` of each leaf, in document order
  Fields fields_{.from_form = true, .is_ambiguous = true};
};

std::string restyle_number(std::string_view text, NumberStyle style) {
  if (style == NumberStyle::as_requested || text.find_first_of("eE") != std::string_view::npos)
    return std::string(text);
  if (text.contains('.')) text = text.substr(0, text.find_last_not_of('0') + 1);
  if (text.ends_with('.')) text.remove_suffix(1);
  const bool needs_fraction = style == NumberStyle::floating_point && !text.contains('.');
  return fmt::format("{}{}", text, needs_fraction ? ".0" : "");
}

void write_replaced_json(JsonWriter& out, Value value, const Replacements& replacements,
                         NumberStyle style) {
  if (value.is_array()) {
    out.begin_array();
    for (const Value item : value.get_items()) write_replaced_json(out, item, replacements, style);
    out.end_array();
  } else if (value.is_object()) {
    out.begin_object();
    for (const auto [key, member] : value.get_members())
      write_replaced_json(out.write_key(key), member, replacements, style);
    out.end_object();
  } else if (const auto found = replacements.find(value.get_payload().data());
             found == replacements.end()) {
    write_json(out, value);
  } else if (found->second.get_type() == Value::Type::number) {
    out.write_raw(restyle_number(found->second.get_text(), style));
  } else {
    write_json(out, found->second);
  }
}

std::string_view describe_scalar_type(Value value) {
  if (value.is_string()) return "a string";
  return value.get_type() == Value::Type::number ? "a number" : "true or false";
}

// Applies changes to a copy of a call. The copy is only hashed, and never sent.
class RevisionPredictor {
 public:
  RevisionPredictor(const Api& api, const Call& call, const BodyView& body)
      : api_(api), call_(call), body_(body), query_(call.query) {
    if (body.get_kind() == BodyView::Kind::form) form_.emplace(body.get_bytes());
  }

  // The error completes a sentence that begins with `path`.
  Expected<void> add_change(std::string_view path, Value value) {
    const auto field = CallField::parse(path);
    const bool is_query = field && field->source == CallField::Source::query;
    if (!field || (!is_query && field->source != CallField::Source::body)) {
      return std::unexpected(
          Error{"is not a path in the body or the query, such as body.items[0].price, "
                "body.variables.amount or query.limit"});
    }
    if (!is_query && !form_ && body_.get_kind() != BodyView::Kind::json)
      return std::unexpected(Error{"cannot be changed, because the body is not JSON or a form"});
    const Fields& body_fields = form_ ? form_->get_fields() : body_.get_fields();
    const Fields& fields = is_query ? query_.get_fields() : body_fields;
    const auto current = find_editable_value(fields, *field);
    if (!current) return std::unexpected(current.error());
    if (!fields.from_form && current->get_type() != Value::Type::null &&
        current->get_type() != value.get_type()) {
      return std::unexpected(
          Error{fmt::format("must be {}, as it is in the call", describe_scalar_type(*current))});
    }
    // A form has no types, so "$150" or "1,50" would otherwise replace an amount.
    if (is_quantity_name(get_leaf_name(path), false) &&
        Decimal::parse_decimal(current->get_text()) && !Decimal::parse_decimal(value.get_text())) {
      return std::unexpected(
          Error{"must be a number with no separator or unit, as it is in the call"});
    }
    if (value.get_text().contains(redacted_text))
      return std::unexpected(Error{fmt::format("must not contain {}", redacted_text)});
    if (!replacements_.emplace(current->get_payload().data(), value).second)
      return std::unexpected(Error{"names a field that is already in `changes`"});
    changes_body_ |= !is_query;
    has_fraction_ |= !fields.from_form && value.get_type() == Value::Type::number &&
                     (value.get_text().contains('.') || current->get_text().contains('.'));
    return {};
  }

  [[nodiscard]] std::vector<std::string> predict_texts() const {
    std::vector<std::string> texts{predict_text(NumberStyle::as_requested)};
    if (!has_fraction_) return texts;
    for (const auto style : {NumberStyle::shortest, NumberStyle::floating_point}) {
      if (auto text = predict_text(style); !std::ranges::contains(texts, text))
        texts.push_back(std::move(text));
    }
    return texts;
  }

  [[nodiscard]] std::string build_text(std::string_view query, const BodyView& body) const {
    return build_revision_text(api_.protocol, query, body,
                               build_canonical_parts(api_.protocol, call_.headers, body).body);
  }

 private:
  [[nodiscard]] Expected<Value> find_editable_value(const Fields& fields,
                                                    const CallField& field) const {
    if (std::ranges::contains(field.path.steps, FieldPath::Step::Kind::wildcard,
                              &FieldPath::Step::kind)) {
      return std::unexpected(Error{"must name one item by its index, and not by [*]"});
    }
    // First, so that no other error discloses anything about a masked value.
    if (is_masked_field(fields, field.path, api_.redact,
                        field.source == CallField::Source::query)) {
      return std::unexpected(Error{"is masked for approvers, so it cannot be changed"});
    }
    Field found;
    fields.visit_matches(field.path, [&](const Field& match) { found = match; });
    if (found.state == Field::State::missing)
      return std::unexpected(Error{"is not in the call; only an existing field can be changed"});
    if (found.state == Field::State::ambiguous) {
      return std::unexpected(Error{
          "does not name exactly one field of the call; check its letter case and its nesting"});
    }
    if (found.value.is_array() || found.value.is_object())
      return std::unexpected(Error{"is an array or an object; name one value inside it"});
    return found.value;
  }

  [[nodiscard]] std::string predict_text(NumberStyle style) const {
    const std::string query = query_.apply_replacements(replacements_);
    if (!changes_body_) return build_text(query, body_);
    std::string bytes;
    if (form_) {
      bytes = form_->apply_replacements(replacements_);
    } else {
      JsonWriter out(bytes);
      write_replaced_json(out, body_.get_json_root(), replacements_, style);
    }
    // Without Content-Encoding, because `bytes` is not compressed.
    const HeaderView content_type[] = {
        {"Content-Type", find_header(call_.headers, "content-type").value_or("")}};
    const auto body = BodyView::decode_body(content_type, bytes, bytes.size());
    return body ? build_text(query, *body) : std::string();
  }

  const Api& api_;
  const Call& call_;
  const BodyView& body_;
  EditableForm query_;
  std::optional<EditableForm> form_;
  Replacements replacements_;
  bool changes_body_ = false, has_fraction_ = false;
};

}  // namespace

std::string build_revision_text(Protocol protocol, std::string_view query, const BodyView& body,
                                std::string_view canonical_body) {
  std::string text = serialize(hash_form_fields(protocol, query));
  if (body.get_kind() == BodyView::Kind::form)
    return text + serialize('f', hash_form_fields(protocol, body.get_bytes()));
  text += serialize('b', canonical_body);
  if (protocol != Protocol::mcp) return text;
  // The canonical body omits these, but the upstream acts on them.
  const Value parameters = body.get_json_root()["params"];
  return text +
         serialize(to_json(parameters["inputResponses"]), to_json(parameters["requestState"]));
}

std::expected<std::vector<std::string>, HttpError> predict_revision_texts(
    const Api& api, const Call& call, std::string_view changes) {
  const BodyView empty_body;
  const BodyView& body = call.body != nullptr ? *call.body : empty_body;
  RevisionPredictor predictor(api, call, body);
  const Document document = parse_json(changes).value_or(Document());
  for (const auto [path, value] : document.get_root().get_members()) {
    if (const auto added = predictor.add_change(path, value); !added) {
      return std::unexpected(
          HttpError{422,
                    "changes_invalid",
                    fmt::format("{} {}.", quote_text(path), added.error().message),
                    {{"field", std::string(path)}}});
    }
  }
  auto texts = predictor.predict_texts();
  if (std::ranges::contains(texts, predictor.build_text(call.query, body))) {
    return std::unexpected(HttpError{
        422, "changes_invalid",
        "The call is identical after these changes. Give a different value, or approve the call."});
  }
  return texts;
}

}  // namespace holdpoint::policy
