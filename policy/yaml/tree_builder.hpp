#pragma once

#include <yaml-cpp/emitterstyle.h>
#include <yaml-cpp/eventhandler.h>
#include <yaml-cpp/mark.h>

#include <map>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "policy/yaml/node.hpp"

namespace holdpoint::yaml {

// Builds a Node from yaml-cpp's events, and rejects constructs that yaml-cpp accepts. Throwing
// YAML::ParserException is the only way to stop its parser.
class TreeBuilder final : public YAML::EventHandler {
 public:
  explicit TreeBuilder(std::string_view text) : text_(text) {}

  Node take_root() { return std::move(root_); }
  [[nodiscard]] YAML::Mark get_last_quote() const { return last_quote_; }

  void OnDocumentStart(const YAML::Mark& mark) override;
  void OnDocumentEnd() override {}
  void OnNull(const YAML::Mark& mark, YAML::anchor_t anchor) override;
  void OnAlias(const YAML::Mark& mark, YAML::anchor_t anchor) override;
  void OnScalar(const YAML::Mark& mark, const std::string& tag, YAML::anchor_t anchor,
                const std::string& value) override;
  void OnSequenceStart(const YAML::Mark& mark, const std::string& tag, YAML::anchor_t anchor,
                       YAML::EmitterStyle::value style) override;
  void OnSequenceEnd() override { close_collection(); }
  void OnMapStart(const YAML::Mark& mark, const std::string& tag, YAML::anchor_t anchor,
                  YAML::EmitterStyle::value style) override;
  void OnMapEnd() override { close_collection(); }

 private:
  struct OpenCollection {
    Node node;
    YAML::anchor_t anchor = 0;
    std::optional<Node> key;     // of a map, while its value is being read
    std::optional<Node> merged;  // the value of `<<`
  };

  void open_collection(Node::Kind kind, const YAML::Mark& mark, const std::string& tag,
                       YAML::anchor_t anchor, YAML::EmitterStyle::value style);
  void close_collection();
  void attach_node(Node node, YAML::anchor_t anchor);
  Node copy_within_budget(const Node& node);
  void check_indentation(const YAML::Mark& mark) const;
  void check_quote_ends_in_its_block(const YAML::Mark& mark) const;

  std::string_view text_;
  Node root_;
  bool started_ = false;
  YAML::Mark last_quote_;
  std::vector<OpenCollection> open_;
  std::map<YAML::anchor_t, Node> anchors_;
  std::size_t copied_bytes_ = 0;
};

inline constexpr std::string_view unclosed_quote = "this quote is never closed";
inline constexpr std::string_view tab_indent = "a tab indents this line; YAML needs spaces";
inline constexpr std::string_view curly_quotes = "curly quotes do not quote in YAML; use \" or '";
inline constexpr std::string_view no_break_space =
    "this line has a no-break space; use plain spaces";

bool has_curly_quote(std::string_view text);

}  // namespace holdpoint::yaml
