#include "policy/body/graphql_document.hpp"

#include <fmt/format.h>

#include <map>
#include <optional>
#include <set>
#include <tao/pegtl.hpp>

#include <algorithm>
#include "policy/base/ascii.hpp"
#include "policy/body/document.hpp"
#include "policy/body/graphql_arguments.hpp"

namespace holdpoint::policy {

// Bounds the size of all substituted arguments, relative to the size of the request.
constexpr std::size_t max_expansion_factor = 16;

namespace graphql_grammar {
namespace {

using namespace tao::pegtl;

struct Definition {
  std::optional<GraphqlType> type;  // none for a fragment
  std::string_view name;
  std::map<std::string_view, std::set<std::string_view>> fields;  // each with its argument lists
  std::set<std::string_view> spreads;
  std::map<std::string_view, std::string_view> defaults;  // of the operation's variables
  bool has_repeated_default = false;
};

struct Outline {
  std::vector<Definition> definitions;
  bool collects_arguments = false;
  std::span<const std::string> secret_fields;
  std::string_view selected_secret_field;
  std::vector<GraphqlArgument> arguments;
  std::string_view field, literal;  // the last of each that matched
  std::size_t nesting = 0;          // brackets of every kind
  std::size_t selection_depth = 0;  // the selection sets of fields
  bool too_deep = false;
};

// Executable documents, by the September 2025 specification. Each choice is decided by its first
// token, so nothing is read more than twice.
struct Comment : seq<one<'#'>, star<not_one<'\n', '\r'>>> {};
struct Ignored : star<sor<one<' ', '\t', '\n', '\r', ','>, Comment, utf8::bom>> {};
template <class Rule>
struct Token : seq<Rule, Ignored> {};
template <char C>
struct Punctuator : Token<one<C>> {};
template <char... Cs>
struct Keyword : Token<keyword<Cs...>> {};
struct Name : Token<identifier> {};

template <class Rule>
struct Nested {
  using rule_t = Nested;
  using subs_t = type_list<Rule>;
  template <apply_mode A, rewind_mode M, template <class...> class Action,
            template <class...> class Control, class Input>
  static bool match(Input& input, Outline& outline) {
    outline.too_deep = outline.too_deep || outline.nesting > max_document_depth;
    if (outline.too_deep) return false;
    ++outline.nesting;
    const bool matched = Control<Rule>::template match<A, M, Action, Control>(input, outline);
    --outline.nesting;
    return matched;
  }
};
template <char Open, class Inside, char Close>
struct Enclosed : seq<Punctuator<Open>, Nested<Inside>, one<Close>> {};
template <char Open, class Inside, char Close>
struct Bracketed : Token<Enclosed<Open, Inside, Close>> {};

struct Quotes : three<'"'> {};
struct BlockString : seq<Quotes, until<Quotes, sor<seq<one<'\\'>, Quotes>, any>>> {};
struct LineCharacter : sor<seq<one<'\\'>, not_one<'\n', '\r'>>, not_one<'\n', '\r'>> {};
struct LineString : seq<not_at<Quotes>, one<'"'>, until<one<'"'>, LineCharacter>> {};
struct Digits : plus<digit> {};
struct Number : seq<opt<one<'-'>>, Digits, opt<one<'.'>, Digits>,
                    opt<one<'e', 'E'>, opt<one<'+', '-'>>, Digits>, not_at<identifier_first>> {};
struct Variable : seq<Punctuator<'$'>, identifier> {};
struct BareLiteral;
struct Literal : Token<BareLiteral> {};
struct Argument : seq<Name, Punctuator<':'>, Literal> {};
struct BareLiteral : sor<Variable, identifier, BlockString, LineString, Number,
                         Enclosed<'[', star<Literal>, ']'>, Enclosed<'{', star<Argument>, '}'>> {};
struct Arguments : opt<Bracketed<'(', star<Argument>, ')'>> {};
struct Directives : star<Punctuator<'@'>, Name, Arguments> {};

struct SelectionSet;
struct FieldName : identifier {};
struct FieldHead : seq<Token<FieldName>, opt<Punctuator<':'>, Token<FieldName>>> {};
struct Descend : at<one<'{'>> {};
struct Ascend : success {};
struct FieldArguments : Arguments {};
struct Field : seq<FieldHead, FieldArguments, Directives, opt<Descend, SelectionSet, Ascend>> {};
struct On : Keyword<'o', 'n'> {};
struct SpreadName : identifier {};
struct Spread : seq<not_at<On>, Token<SpreadName>, Directives> {};
struct InlineFragment : seq<opt<On, Name>, Directives, SelectionSet> {};
struct Selection : sor<Field, seq<Token<ellipsis>, sor<Spread, InlineFragment>>> {};
struct SelectionSet : Bracketed<'{', plus<Selection>, '}'> {};

struct TypeName : seq<sor<Name, Bracketed<'[', TypeName, ']'>>, opt<Punctuator<'!'>>> {};
struct Defaulted : seq<Name, Punctuator<':'>, TypeName, Punctuator<'='>, Literal> {};
struct Description : Token<sor<BlockString, LineString>> {};
struct Parameter : seq<opt<Description>, Punctuator<'$'>,
                       sor<Defaulted, seq<Name, Punctuator<':'>, TypeName>>, Directives> {};
struct Query : Keyword<'q', 'u', 'e', 'r', 'y'> {};
struct Mutation : Keyword<'m', 'u', 't', 'a', 't', 'i', 'o', 'n'> {};
struct Subscription : Keyword<'s', 'u', 'b', 's', 'c', 'r', 'i', 'p', 't', 'i', 'o', 'n'> {};
struct Fragment : Keyword<'f', 'r', 'a', 'g', 'm', 'e', 'n', 't'> {};
struct Shorthand : at<one<'{'>> {};
struct DefinitionName : identifier {};
struct OperationHead : seq<sor<Query, Mutation, Subscription>, opt<Token<DefinitionName>>,
                           opt<Bracketed<'(', star<Parameter>, ')'>>, Directives> {};
struct FragmentHead : seq<Fragment, Token<DefinitionName>, On, Name, Directives> {};
struct DescribedHead : seq<opt<Description>, sor<OperationHead, FragmentHead>> {};
struct Source : seq<Ignored, plus<sor<Shorthand, DescribedHead>, SelectionSet>, eof> {};

// Notes what matched. A rule that fails after a note fails the whole document.
template <class Rule>
struct OutlineAction : nothing<Rule> {};
template <GraphqlType Type>
struct BeginOperation {
  static void apply0(Outline& outline) { outline.definitions.push_back({.type = Type}); }
};
template <>
struct OutlineAction<Shorthand> : BeginOperation<GraphqlType::query> {};
template <>
struct OutlineAction<Query> : BeginOperation<GraphqlType::query> {};
template <>
struct OutlineAction<Mutation> : BeginOperation<GraphqlType::mutation> {};
template <>
struct OutlineAction<Subscription> : BeginOperation<GraphqlType::subscription> {};
template <>
struct OutlineAction<Fragment> {
  static void apply0(Outline& outline) { outline.definitions.emplace_back(); }
};
template <>
struct OutlineAction<DefinitionName> {
  static void apply(const auto& input, Outline& outline) {
    outline.definitions.back().name = input.string_view();
  }
};
template <>
struct OutlineAction<FieldName> {
  static void apply(const auto& input, Outline& outline) { outline.field = input.string_view(); }
};
template <>
struct OutlineAction<FieldArguments> {
  static void apply(const auto& input, Outline& outline) {
    if (std::ranges::contains(outline.secret_fields, outline.field))
      outline.selected_secret_field = outline.field;
    if (outline.selection_depth > 0) return;
    outline.definitions.back().fields[outline.field].insert(input.string_view());
  }
};
template <>
struct OutlineAction<SpreadName> {
  static void apply(const auto& input, Outline& outline) {
    if (outline.selection_depth == 0)
      outline.definitions.back().spreads.insert(input.string_view());
  }
};
template <>
struct OutlineAction<BareLiteral> {
  static void apply(const auto& input, Outline& outline) { outline.literal = input.string_view(); }
};
struct ArgumentAction {
  static std::string_view get_name(std::string_view text) {
    const auto is_in_name = [](char c) { return ascii::is_alnum(c) || c == '_'; };
    return {text.begin(), std::ranges::find_if_not(text, is_in_name)};
  }
  static void apply(const auto& input, Outline& outline) {
    if (!outline.collects_arguments) return;
    outline.arguments.push_back({get_name(input.string_view()), outline.literal});
  }
};
template <>
struct OutlineAction<Argument> : ArgumentAction {};
template <>
struct OutlineAction<Defaulted> {
  static void apply(const auto& input, Outline& outline) {
    ArgumentAction::apply(input, outline);
    Definition& operation = outline.definitions.back();
    const auto name = ArgumentAction::get_name(input.string_view());
    operation.has_repeated_default |= !operation.defaults.emplace(name, outline.literal).second;
  }
};
template <>
struct OutlineAction<Descend> {
  static void apply0(Outline& outline) { ++outline.selection_depth; }
};
template <>
struct OutlineAction<Ascend> {
  static void apply0(Outline& outline) { --outline.selection_depth; }
};

Expected<Outline> parse_outline(std::string_view text, bool collects_arguments,
                                std::span<const std::string> secret_fields = {}) {
  if (text.size() > max_graphql_bytes)
    return std::unexpected(Error{"the GraphQL document is over 4 MiB"});
  Outline outline{.collects_arguments = collects_arguments, .secret_fields = secret_fields};
  memory_input<tracking_mode::lazy> input(text.data(), text.size(), "");
  if (parse<Source, OutlineAction>(input, outline)) return outline;
  if (!outline.too_deep) return std::unexpected(Error{"\"query\" is not a valid GraphQL document"});
  return std::unexpected(
      Error{fmt::format("the GraphQL document is nested more than {} deep", max_document_depth)});
}

}  // namespace
}  // namespace graphql_grammar

Expected<std::vector<GraphqlField>> parse_graphql_root_fields(
    std::string_view document, std::string_view operation_name, std::optional<Value> variables,
    std::span<const std::string> secret_fields) {
  using graphql_grammar::Definition;
  const auto outline = graphql_grammar::parse_outline(document, false, secret_fields);
  if (!outline) return std::unexpected(outline.error());
  if (!outline->selected_secret_field.empty()) {
    return std::unexpected(
        Error{fmt::format("the GraphQL document selects {}, which response_secrets lists",
                          outline->selected_secret_field)});
  }

  std::vector<const Definition*> visited;
  std::map<std::string_view, const Definition*> unvisited_fragments;
  for (const Definition& definition : outline->definitions) {
    if (!definition.type) {
      if (unvisited_fragments.emplace(definition.name, &definition).second) continue;
      return std::unexpected(Error{"two GraphQL fragments have one name"});
    }
    if (operation_name.empty() || definition.name == operation_name) visited.push_back(&definition);
  }
  if (visited.size() != 1)
    return std::unexpected(Error{"\"operationName\" must pick exactly one operation"});

  const GraphqlType type = visited.front()->type.value_or(GraphqlType::query);
  const bool converts_arguments = variables && !visited.front()->has_repeated_default;
  const Value values = variables.value_or(Value());
  GraphqlVariables scope{values, visited.front()->defaults,
                         max_expansion_factor * (document.size() + values.get_payload().size())};
  std::vector<GraphqlField> fields;
  for (std::size_t i = 0; i < visited.size(); ++i) {
    for (const auto& [name, argument_lists] : visited[i]->fields) {
      for (const std::string_view arguments : argument_lists) {
        fields.push_back({type, std::string(name)});
        if (!converts_arguments) break;
        fields.back().arguments = convert_graphql_arguments(arguments, scope);
      }
    }
    for (const std::string_view name : visited[i]->spreads) {
      const auto fragment = unvisited_fragments.find(name);
      if (fragment == unvisited_fragments.end())
        return std::unexpected(Error{"a GraphQL fragment is not defined"});
      if (fragment->second != nullptr) visited.push_back(std::exchange(fragment->second, nullptr));
    }
  }
  if (fields.empty()) return std::unexpected(Error{"the GraphQL operation selects no field"});
  return fields;
}

std::vector<GraphqlArgument> parse_graphql_arguments(std::string_view document) {
  auto outline = graphql_grammar::parse_outline(document, true);
  if (!outline) return {};
  std::ranges::sort(outline->arguments, {}, [](const auto& one) { return one.name.data(); });
  return std::move(outline->arguments);
}

}  // namespace holdpoint::policy
