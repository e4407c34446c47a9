#pragma once

#include <functional>
#include <map>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "policy/base/http_error.hpp"
#include "policy/body/field.hpp"

namespace holdpoint::policy {

// Each part of a name counts: `a[b]=1` is two.
inline constexpr std::size_t max_form_names = 200'000;

// "a" of "a[b][c]". Rack and qs also read "[a]" as "a", and PHP " a".
std::string_view get_top_level_name(std::string_view name);

// Nests the fields of a form or a multipart body by their `a[b][0]` names, in the order given.
class FormTree {
 public:
  // Adds the next field. Returns an error if a limit is exceeded.
  [[nodiscard]] std::optional<HttpError> add_field(std::string_view name);
  void mark_ambiguous(std::string_view name) {
    ambiguous_names_.emplace_back(get_top_level_name(name));
  }

  // `write_value` adds the value of the field with the given zero-based index.
  using ValueWriter = std::function<void(Document&, std::size_t)>;
  Fields build_fields(const ValueWriter& write_value) &&;

 private:
  struct Node {
    std::string key;
    std::optional<std::size_t> field;
    std::vector<std::size_t> children;
  };
  std::size_t add_child(std::size_t parent, std::string_view key);
  void write_node(Document& document, const Node& node, const ValueWriter& write_value) const;

  std::vector<Node> nodes_{Node{}};
  std::map<std::pair<std::size_t, std::string>, std::size_t> branches_;
  std::vector<std::string> ambiguous_names_;
  std::size_t field_count_ = 0;
};

}  // namespace holdpoint::policy
