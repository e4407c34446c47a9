#include "policy/match/path_index.hpp"

#include <algorithm>

namespace holdpoint::policy {
namespace {

// Returns the offset of the first dot after `end`, or the segment's size.
std::size_t find_next_dot(std::string_view segment, std::size_t end) {
  return std::min(segment.find('.', end + 1), segment.size());
}

}  // namespace

std::size_t PathIndex::EdgeHash::operator()(const Edge& edge) const {
  const std::hash<std::string_view> hash;
  return hash(edge.first) + edge.from + (edge.last.empty() ? 0 : 31 * hash(edge.last));
}

void PathIndex::add_pattern(const PathPattern& pattern, EntryRef entry) {
  NodeId at = 0;
  for (const SegmentPattern& segment : pattern) {
    at = get_or_add_child(at, segment);
    if (at == nodes_.size()) nodes_.emplace_back();
  }
  nodes_[at].entries.push_back(entry);
}

PathIndex::NodeId PathIndex::get_or_add_child(NodeId from, const SegmentPattern& pattern) {
  const auto new_id = static_cast<NodeId>(nodes_.size());
  Node& node = nodes_[from];
  if (pattern.is_placeholder() || pattern.is_multi_segment) {
    NodeId& child = pattern.is_multi_segment ? node.multi_segment : node.placeholder;
    if (child == 0) child = new_id;
    return child;
  }
  const std::string_view first = texts_.emplace_back(pattern.literals.front());
  if (pattern.is_literal()) {
    node.max_literal_size = std::max(node.max_literal_size, first.size());
    const auto [edge, added] = literal_edges_.try_emplace({from, first, {}}, new_id);
    if (!added) texts_.pop_back();
    return edge->second;
  }
  const std::string_view last = texts_.emplace_back(pattern.literals.back());
  const std::pair sizes(first.size(), last.size());
  if (std::ranges::find(node.affix_sizes, sizes) == node.affix_sizes.end())
    node.affix_sizes.push_back(sizes);
  auto& siblings = mixed_edges_[{from, first, last}];
  for (const auto& [known, id] : siblings) {
    if (known == pattern) return id;
  }
  return siblings.emplace_back(pattern, new_id).second;
}

void PathIndex::visit_node(NodeId at, std::string_view rest, EntryRefs& found) const {
  const Node& node = nodes_[at];
  if (node.multi_segment != 0) {
    // A template has one `**` at most, so this loop does not nest.
    for (auto suffix = rest;; pop_segment(suffix)) {
      visit_node(node.multi_segment, suffix, found);
      if (suffix.empty()) break;
    }
  }
  if (rest.empty()) {
    found.insert(found.end(), node.entries.begin(), node.entries.end());
    return;
  }
  const auto segment = pop_segment(rest);
  if (segment == multi_segment_marker) return;
  if (node.placeholder != 0) visit_node(node.placeholder, rest, found);
  if (node.max_literal_size == 0 && node.affix_sizes.empty()) return;
  for (auto end = matches_extensions_ ? find_next_dot(segment, 0) : segment.size();;
       end = find_next_dot(segment, end)) {
    if (end <= node.max_literal_size) {
      const auto edge = literal_edges_.find(Edge{at, segment.substr(0, end), {}});
      if (edge != literal_edges_.end()) visit_node(edge->second, rest, found);
    }
    if (!node.affix_sizes.empty()) visit_mixed_edges(at, segment, end, rest, found);
    if (end == segment.size() || (end >= node.max_literal_size && node.affix_sizes.empty())) return;
  }
}

void PathIndex::visit_mixed_edges(NodeId at, std::string_view segment, std::size_t end,
                                  std::string_view rest, EntryRefs& found) const {
  const auto prefix = segment.substr(0, end);
  for (const auto& [first_size, last_size] : nodes_[at].affix_sizes) {
    if (first_size + last_size >= end) continue;
    const auto last = prefix.substr(end - last_size);
    const auto edge = mixed_edges_.find(Edge{at, prefix.substr(0, first_size), last});
    if (edge == mixed_edges_.end()) continue;
    // A longer prefix with the same suffix matches whenever this one does. Deferring to it avoids
    // visiting one subtree once for each dot.
    bool has_longer_match = false;
    for (auto other = end; !has_longer_match && other < segment.size();) {
      other = find_next_dot(segment, other);
      has_longer_match = segment.substr(0, other).ends_with(last);
    }
    if (has_longer_match) continue;
    for (const auto& [pattern, id] : edge->second) {
      if (pattern.matches(prefix)) visit_node(id, rest, found);
    }
  }
}

}  // namespace holdpoint::policy
