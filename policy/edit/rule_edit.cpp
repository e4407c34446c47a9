#include "policy/edit/rule_edit.hpp"

#include <fmt/core.h>

#include <algorithm>

#include "policy/analysis/clauses.hpp"
#include "policy/analysis/lint.hpp"
#include "policy/base/printable.hpp"
#include "policy/edit/rule_tree.hpp"
#include "policy/load/load.hpp"
#include "policy/yaml/parse.hpp"
#include "policy/yaml/rewrite.hpp"

namespace holdpoint::policy {
namespace {

using Action = RuleEdit::Action;
using Cause = EditError::Cause;

std::expected<std::size_t, EditError> choose_rule(const RuleEdit& edit, std::size_t count) {
  if (edit.action == Action::add || (edit.action == Action::change && count == 0 && !edit.rule))
    return count;
  if (edit.rule ? *edit.rule < count : count == 1) return edit.rule.value_or(0);
  if (count == 0)
    return std::unexpected(EditError{Cause::request, edit.api + " has no approval rule"});
  return std::unexpected(EditError{
      Cause::request, fmt::format("{} has {}: choose one with --rule 0 to {}, or use --add-rule",
                                  edit.api, format_count(count, "rule"), count - 1)});
}

// Returns the index of the first rule that is broader than the last rule and would shadow part of
// it.
std::size_t find_index_for_last_rule(const Api& api) {
  const Clauses gates(api, Clauses::Kind::gates);
  const auto rules = group_by_rule(gates);
  const auto is_in_last = [&](const Clause& clause) {
    Methods uncovered = clause.methods & api.allowed_methods;
    for (const Clause* other : gates.find_including(*clause.entry)) {
      if (other->rule == &api.rules.back()) uncovered = uncovered - other->methods;
    }
    return uncovered.empty();
  };
  std::size_t insert_index = rules.size() - 1;
  for (const Clause& clause : rules.back()) {
    for (const Clause* other : gates.find_including(*clause.entry)) {
      const std::size_t index = other->rule->index;
      if (index < insert_index && !(other->methods & clause.methods).empty() &&
          !std::ranges::all_of(rules[index], is_in_last)) {
        insert_index = index;
      }
    }
  }
  return insert_index;
}

// The lines between the first and the last that differ, as in a unified diff.
std::string format_changed_lines(std::string_view before, std::string_view after) {
  const auto split_lines = [](std::string_view text) {
    std::vector<std::string_view> lines;
    for (; !text.empty(); text = ascii::split_once(text, '\n').second)
      lines.push_back(ascii::split_once(text, '\n').first);
    return lines;
  };
  const auto old_lines = split_lines(before), new_lines = split_lines(after);
  const auto [old_first, new_first] = std::ranges::mismatch(old_lines, new_lines);
  const auto [old_end, new_end] =
      std::mismatch(old_lines.rbegin(), std::reverse_iterator(old_first), new_lines.rbegin(),
                    std::reverse_iterator(new_first));
  std::string out;
  for (const auto line : std::span(old_first, old_end.base()))
    out += '-' + escape_unprintable(line) + '\n';
  for (const auto line : std::span(new_first, new_end.base()))
    out += '+' + escape_unprintable(line) + '\n';
  return out.empty() ? out
                     : fmt::format("@@ line {} @@\n{}", old_first - old_lines.begin() + 1, out);
}

// Edits the YAML tree, and compiles it after each step to resolve and order the rule.
class RuleEditor {
 public:
  RuleEditor(const yaml::Node& root, const std::filesystem::path& file, const RuleEdit& edit)
      : tree_(root, edit.api), file_(file), edit_(edit) {}

  // Returns the edited policy, or an error if the edit is invalid.
  std::expected<std::shared_ptr<const Policy>, EditError> apply_edit_request() {
    auto& rules = tree_.get_rules();
    const auto chosen = choose_rule(edit_, rules.size());
    if (!chosen) return std::unexpected(chosen.error());
    index_ = *chosen;
    const auto at = rules.begin() + static_cast<std::ptrdiff_t>(index_);
    if (edit_.action == Action::remove) {
      rules.erase(at);
      return compile_tree();
    }
    const bool is_new = at == rules.end();
    if (is_new &&
        (edit_.approvers.empty() || (edit_.methods.empty() && edit_.operations.empty()))) {
      return std::unexpected(
          EditError{Cause::request, "a new rule needs --approvers, and --methods or --operations"});
    }
    apply_edit(is_new ? rules.emplace_back() : *at, edit_);
    const auto unpinned = compile_tree();
    if (!unpinned) return std::unexpected(unpinned.error());
    const Api& api = *(*unpinned)->find_api(edit_.api);
    if (!edit_.operations.empty()) pin_operations(rules[index_], api.rules[index_].operations);
    if (is_new) {
      index_ = find_index_for_last_rule(api);
      std::rotate(rules.begin() + static_cast<std::ptrdiff_t>(index_), rules.end() - 1,
                  rules.end());
    }
    return compile_tree();
  }

  [[nodiscard]] std::size_t get_index() const { return index_; }
  [[nodiscard]] yaml::Node build_root() const { return tree_.build_root(); }

 private:
  [[nodiscard]] std::expected<std::shared_ptr<const Policy>, EditError> compile_tree() const {
    const auto loaded = compile_policy(tree_.build_root(), file_);
    if (loaded) return *loaded;
    return std::unexpected(
        EditError{Cause::request, "the policy would not be valid:\n" + loaded.error().message});
  }

  RuleTree tree_;
  const std::filesystem::path& file_;
  const RuleEdit& edit_;
  std::size_t index_ = 0;
};

}  // namespace

std::string restore_line_endings(std::string_view original, std::string_view text) {
  std::string out = original.starts_with("\uFEFF") ? "\uFEFF" : "";
  const bool uses_crlf = original.contains('\r');
  for (const char c : text) out.append(uses_crlf && c == '\n' ? "\r" : "").push_back(c);
  return out;
}

std::expected<EditedPolicy, EditError> edit_rule(std::string_view bytes,
                                                 const std::filesystem::path& file,
                                                 const RuleEdit& edit) {
  yaml::Diagnostics diagnostics(file.string());
  const auto text = yaml::decode_text(bytes, diagnostics);
  const auto root = text ? yaml::parse_document(*text, diagnostics) : std::nullopt;
  if (!text || !root)
    return std::unexpected(EditError{Cause::file, diagnostics.to_error().message});
  const auto before = compile_policy(*root, file);
  if (!before) return std::unexpected(EditError{Cause::file, before.error().message});
  if ((*before)->find_api(edit.api) == nullptr) {
    return std::unexpected(
        EditError{Cause::request, "the policy has no API named " + quote_text(edit.api)});
  }
  if (root->flow) {
    return std::unexpected(
        EditError{Cause::layout, "the policy is written as JSON or in brackets; edit it by hand"});
  }
  RuleEditor editor(*root, file, edit);
  const auto expected = editor.apply_edit_request();
  if (!expected) return std::unexpected(expected.error());

  const std::string rewritten = yaml::rewrite_document(*text, *root, editor.build_root());
  const yaml::Node new_root = yaml::parse_document(rewritten, diagnostics).value_or(yaml::Node{});
  const auto after = compile_policy(new_root, file);
  if (!after || (*after)->hash != (*expected)->hash) {
    return std::unexpected(
        EditError{Cause::layout,
                  "this rule shares its text with another part of the file, through "
                  "an anchor or <<; edit it by hand"});
  }
  return EditedPolicy{restore_line_endings(bytes, rewritten),
                      format_changed_lines(*text, rewritten), editor.get_index(),
                      compare_policies(**before, **after), lint_policy(**after, new_root, file)};
}

std::string format_report(const EditedPolicy& edited, bool written, ReportFormat format) {
  if (format == ReportFormat::text) {
    return edited.changed_lines + format_report(edited.changes, format) +
           format_warnings(edited.warnings) + (written ? "Written.\n" : "Nothing was written.\n");
  }
  std::string out;
  JsonWriter json(out);
  json.begin_object()
      .write_field("written", written)
      .write_field("rule", edited.rule)
      .write_field("lines", edited.changed_lines);
  json.write_key("diff").write_raw(ascii::trim(format_report(edited.changes, format)));
  write_warnings(json, edited.warnings);
  json.end_object();
  return out + '\n';
}

}  // namespace holdpoint::policy
