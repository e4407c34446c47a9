#include "policy/body/field.hpp"

#include <algorithm>

#include <span>
#include "policy/base/ascii.hpp"
#include "policy/base/unicode.hpp"

namespace holdpoint::policy {
namespace {

using Steps = std::span<const FieldPath::Step>;
using StepKind = FieldPath::Step::Kind;

class FieldWalker {
 public:
  FieldWalker(bool from_form, const FieldVisitor& visit) : from_form_(from_form), visit_(visit) {}

  void walk_value(Value value, Steps steps) const {
    if (!value || (!steps.empty() && value.get_type() == Value::Type::null)) return visit_({});
    if (steps.empty()) return visit_({Field::State::found, value});
    const StepKind kind = steps.front().kind;
    if (kind == StepKind::wildcard) return walk_wildcard(value, steps.subspan(1));
    if (value.is_object() && (kind == StepKind::key || from_form_))
      return walk_member(value, steps);
    if (value.is_array() && (kind == StepKind::index || from_form_)) return walk_item(value, steps);
    visit_({Field::State::ambiguous});
  }

 private:
  void walk_wildcard(Value list, Steps rest) const {
    if (list.is_array()) {
      for (const Value item : list.get_items()) walk_value(item, rest);
    } else if (!from_form_) {
      visit_({Field::State::ambiguous});
    } else if (list.is_object()) {
      for (const Member member : list.get_members()) walk_value(member.value, rest);
    } else {
      walk_value(list, rest);
    }
  }

  void walk_member(Value object, Steps steps) const {
    const std::string& key = steps.front().key;
    const Steps rest = steps.subspan(1);
    if (const auto unique_member = object.find_unique_member(key))
      return walk_value(*unique_member, rest);
    if (!from_form_ || rest.empty() || rest.front().kind != StepKind::wildcard) {
      return visit_({Field::State::ambiguous});
    }
    for (const Member member : object.get_members()) {
      if (member.key == key) {
        walk_value(member.value, rest);
      } else if (equals_caseless(member.key, key)) {
        visit_({Field::State::ambiguous});
      }
    }
  }

  void walk_item(Value list, Steps steps) const {
    auto skip = ascii::parse_integer<std::size_t>(steps.front().key);
    if (!skip) return visit_({Field::State::ambiguous});
    for (const Value item : list.get_items()) {
      if ((*skip)-- == 0) return walk_value(item, steps.subspan(1));
    }
    visit_({});
  }

  bool from_form_;
  const FieldVisitor& visit_;
};

}  // namespace

Expected<FieldPath> FieldPath::parse_path(std::string_view text) {
  FieldPath path{.text = std::string(text)};
  do {
    if (text.starts_with('[')) {
      const std::size_t close = text.find(']');
      const std::string_view inside = text.substr(1, close - 1);
      if (close == std::string_view::npos ||
          (inside != "*" && !ascii::parse_integer<std::size_t>(inside))) {
        return std::unexpected(
            Error{"expected * or a number in brackets, as in items[*].price; write a[b] as a.b"});
      }
      path.steps.push_back(
          {inside == "*" ? StepKind::wildcard : StepKind::index, std::string(inside)});
      text.remove_prefix(close + 1);
      continue;
    }
    if (!path.steps.empty() && !text.starts_with('.'))
      return std::unexpected(Error{"a dot must follow the ]"});
    text.remove_prefix(path.steps.empty() ? 0 : 1);
    const std::string_view key = text.substr(0, text.find_first_of(".[]"));
    if (key.empty())
      return std::unexpected(Error{"a name is missing, as in a.b or items[*].price"});
    path.steps.push_back({StepKind::key, std::string(key)});
    text.remove_prefix(key.size());
  } while (!text.empty());
  return path;
}

void Fields::visit_matches(const FieldPath& path, const FieldVisitor& visit) const {
  const auto is_ambiguous_name = [&](const std::string& name) {
    return std::ranges::binary_search(ambiguous_names, name);
  };
  if (is_ambiguous || is_ambiguous_name(path.steps.front().key) || is_ambiguous_name(path.text)) {
    return visit({Field::State::ambiguous});
  }
  const Value root = document.get_root();
  // A parameter may have dots in its own name, such as filter.state=open.
  if (from_form && path.steps.size() > 1 && (root[path.text] || root.is_ambiguous(path.text))) {
    const std::string& top = path.steps.front().key;
    const bool also_nested = root[top] || root.is_ambiguous(top);
    if (also_nested || root.is_ambiguous(path.text)) return visit({Field::State::ambiguous});
    return visit({Field::State::found, root[path.text]});
  }
  FieldWalker(from_form, visit).walk_value(root, path.steps);
}

}  // namespace holdpoint::policy
