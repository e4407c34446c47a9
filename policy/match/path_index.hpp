#pragma once

#include <boost/unordered/unordered_flat_map.hpp>
#include <cstdint>
#include <deque>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "policy/model/path.hpp"

namespace holdpoint::policy {

// The position of an entry in its API. Denials sort before gates, each in file order.
struct EntryRef {
  static constexpr std::int32_t no_rule = -1;

  std::int32_t rule = no_rule;
  std::uint32_t entry = 0;
  auto operator<=>(const EntryRef&) const = default;
};
using EntryRefs = std::vector<EntryRef>;

// A trie of path templates with one level per segment. A look-up costs O(1) hash probes per
// segment.
class PathIndex {
 public:
  // With `matches_extensions`, a segment that ends in a literal also matches with any ".extension".
  explicit PathIndex(bool matches_extensions) : matches_extensions_(matches_extensions) {}
  PathIndex(const PathIndex&) = delete;

  [[nodiscard]] bool empty() const { return nodes_.size() == 1 && nodes_[0].entries.empty(); }
  void add_pattern(const PathPattern& pattern, EntryRef entry);
  // Appends the matching entries. `segments` is in the patterns' normal form, with no trailing
  // slash.
  void find_entries(std::string_view segments, EntryRefs& found) const {
    visit_node(0, segments, found);
  }

 private:
  using NodeId = std::uint32_t;
  struct Node {
    EntryRefs entries;
    NodeId placeholder = 0, multi_segment = 0;  // 0, the root's id, means no such child
    std::size_t max_literal_size = 0;
    // For segments such as v{n}.csv: the sizes of their first and last literals.
    std::vector<std::pair<std::size_t, std::size_t>> affix_sizes;
  };
  struct Edge {
    NodeId from;
    std::string_view first, last;
    bool operator==(const Edge&) const = default;
  };
  struct EdgeHash {
    std::size_t operator()(const Edge& edge) const;
  };

  NodeId get_or_add_child(NodeId from, const SegmentPattern& pattern);
  void visit_node(NodeId at, std::string_view rest, EntryRefs& found) const;
  void visit_mixed_edges(NodeId at, std::string_view segment, std::size_t end,
                         std::string_view rest, EntryRefs& found) const;

  bool matches_extensions_;
  std::vector<Node> nodes_{1};
  std::deque<std::string> texts_;  // storage for the views in Edge
  boost::unordered_flat_map<Edge, NodeId, EdgeHash> literal_edges_;
  boost::unordered_flat_map<Edge, std::vector<std::pair<SegmentPattern, NodeId>>, EdgeHash>
      mixed_edges_;
};

}  // namespace holdpoint::policy
