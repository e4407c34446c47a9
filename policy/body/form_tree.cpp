#include "policy/body/form_tree.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <span>

namespace holdpoint::policy {
namespace {

// The keys of "a[b][]", up to one more than the depth limit. Empty if the brackets are unbalanced.
std::vector<std::string_view> split_name(std::string_view name) {
  std::vector<std::string_view> keys{get_top_level_name(name)};
  if (!name.starts_with(keys.front())) return {};
  name.remove_prefix(keys.front().size());
  while (!name.empty() && keys.size() <= max_document_depth) {
    const std::size_t close = name.find_first_of("[]", 1);
    if (name.front() != '[' || close == std::string_view::npos || name[close] != ']') return {};
    keys.push_back(name.substr(1, close - 1));
    name.remove_prefix(close + 1);
  }
  return keys;
}

}  // namespace

std::string_view get_top_level_name(std::string_view name) {
  name.remove_prefix(std::min(name.find_first_not_of("[] "), name.size()));
  return name.substr(0, name.find_first_of(std::string_view("[]\0", 3)));
}

std::optional<HttpError> FormTree::add_field(std::string_view name) {
  std::vector<std::string_view> keys = split_name(name);
  if (keys.empty()) {
    mark_ambiguous(name);
    keys = {name};
  }
  if (keys.size() > max_document_depth) {
    return HttpError::make_malformed(
        fmt::format("A field is nested more than {} deep.", max_document_depth));
  }
  std::size_t parent = 0;
  for (const std::string_view key : std::span(keys).first(keys.size() - 1)) {
    const auto [branch, is_new] = branches_.try_emplace({parent, std::string(key)});
    if (is_new || key.empty()) branch->second = add_child(parent, key);
    parent = branch->second;
  }
  const std::size_t leaf = add_child(parent, keys.back());
  nodes_[leaf].field = field_count_++;
  if (nodes_.size() - 1 <= max_form_names) return std::nullopt;
  return HttpError::make_body_too_large(
      fmt::format("The form has more than {} fields.", max_form_names));
}

std::size_t FormTree::add_child(std::size_t parent, std::string_view key) {
  nodes_[parent].children.push_back(nodes_.size());
  nodes_.push_back({.key = std::string(key)});
  return nodes_.size() - 1;
}

void FormTree::write_node(Document& document, const Node& node,
                          const ValueWriter& write_value) const {
  if (node.field) return write_value(document, *node.field);
  bool is_list = &node != &nodes_.front();
  for (std::size_t i = 0; is_list && i < node.children.size(); ++i) {
    const std::string& key = nodes_[node.children[i]].key;
    is_list = key.empty() || key == std::to_string(i);
  }
  document.open_node(is_list ? Value::Type::array : Value::Type::object);
  for (const std::size_t child : node.children) {
    if (!is_list) document.add_string(nodes_[child].key);
    write_node(document, nodes_[child], write_value);
  }
  document.close_node();
}

Fields FormTree::build_fields(const ValueWriter& write_value) && {
  Fields fields{.from_form = true, .ambiguous_names = std::move(ambiguous_names_)};
  std::ranges::sort(fields.ambiguous_names);
  write_node(fields.document, nodes_.front(), write_value);
  return fields;
}

}  // namespace holdpoint::policy
