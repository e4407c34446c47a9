#include "policy/model/condition.hpp"

#include <re2/re2.h>

namespace holdpoint::policy {

Expected<CallField> CallField::parse(std::string_view text) {
  static const RE2 header_name("[A-Za-z0-9_.-]+");
  static const RE2 git_field(R"(ref|action|old|new|options(?:\[(?:\*|[0-9]+)\])?)");
  constexpr std::string_view arguments_prefix = "graphql.arguments";
  CallField field{.text = std::string(text)};
  const auto source = text.starts_with(arguments_prefix) ? arguments_prefix
                                                         : text.substr(0, text.find_first_of(".["));
  const bool has_dot = text.substr(source.size()).starts_with('.');
  const auto rest = text.substr(source.size() + (has_dot ? 1 : 0));
  const bool is_git = source == "git" && RE2::FullMatch(std::string(rest), git_field);
  if (is_git || (source == arguments_prefix && has_dot) ||
      ((source == "body" || source == "query") && !rest.empty())) {
    auto path = FieldPath::parse_path(rest);
    if (!path) return std::unexpected(Error{"is not a field: " + path.error().message});
    field.source = source == "body" ? Source::body : Source::query;
    if (source.starts_with('g')) field.source = is_git ? Source::git : Source::graphql;
    field.path = std::move(*path);
  } else if ((source == "header" || source == "path") &&
             RE2::FullMatch(std::string(rest), header_name)) {
    field.source = source == "header" ? Source::header : Source::path;
    field.name = rest;
  } else if (text == "caller.agent" || text == "caller.requester") {
    field.source = rest == "agent" ? Source::agent : Source::requester;
  } else {
    return std::unexpected(Error{
        "must be body.NAME, query.NAME, header.NAME, path.NAME, caller.agent, caller.requester, "
        "graphql.arguments.NAME, git.ref, git.action, git.old, git.new or git.options"});
  }
  return field;
}

}  // namespace holdpoint::policy
