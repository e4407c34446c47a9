#include "policy/body/graphql_arguments.hpp"

#include <algorithm>
#include <vector>

#include "policy/base/ascii.hpp"
#include "policy/base/json_writer.hpp"
#include "policy/body/json.hpp"

namespace holdpoint::policy {
namespace {

constexpr std::string_view block_quote = R"(""")";

// BlockStringValue() of the specification: removes the common indentation and blank outer lines.
std::string dedent_block_string(std::string_view content) {
  std::vector<std::string> lines(1);
  for (std::size_t i = 0; i < content.size(); ++i) {
    if (content[i] == '\\' && content.substr(i + 1).starts_with(block_quote)) continue;
    if (content.substr(i).starts_with("\r\n")) continue;
    if (content[i] == '\n' || content[i] == '\r') {
      lines.emplace_back();
    } else {
      lines.back() += content[i];
    }
  }
  std::size_t indent = std::string::npos, first = lines.size(), last = 0;
  for (std::size_t i = 0; i < lines.size(); ++i) {
    const auto start = lines[i].find_first_not_of(" \t");
    if (start == std::string::npos) continue;
    if (i > 0) indent = std::min(indent, start);
    first = std::min(first, i);
    last = i;
  }
  std::string text;
  for (std::size_t i = first; i <= last; ++i) {
    if (i > first) text += '\n';
    text += lines[i].erase(0, i > 0 ? indent : 0);
  }
  return text;
}

// Reads text that the grammar has already accepted, so it checks no syntax.
class GraphqlValueConverter {
 public:
  GraphqlValueConverter(GraphqlVariables& variables, std::string& output)
      : variables_(variables), output_(output), json_(output) {}

  [[nodiscard]] bool has_failed() const {
    return has_failed_ || output_.size() > variables_.remaining_bytes;
  }

  void convert_value(std::string_view& input) {
    const std::string_view token = pop_token(input);
    if (token == "{" || token == "(") return convert_object(input);
    if (token == "$") return convert_variable(pop_token(input));
    if (token == "[") {
      json_.begin_array();
      while (!has_failed() && peek_token(input) != "]") convert_value(input);
      pop_token(input);
      json_.end_array();
    } else if (token.starts_with(block_quote)) {
      json_.write_value(dedent_block_string(token.substr(3, token.size() - 6)));
    } else if (token == "true" || token == "false" || token == "null" ||
               token.find_first_of("\"-0123456789") == 0) {
      json_.write_raw(token);
    } else {
      has_failed_ |= token.empty();
      json_.write_value(token);  // an enum value
    }
  }

 private:
  static std::string_view pop_token(std::string_view& input) {
    while (input.find_first_of(" \t\r\n,#\xEF\xBB\xBF") == 0) {
      input.remove_prefix(input[0] == '#' ? std::min(input.find_first_of("\r\n"), input.size())
                                          : 1);
    }
    if (input.empty()) return {};
    std::size_t size = 1;
    if (input.starts_with(block_quote)) {
      for (size = 3; size < input.size() && !input.substr(size).starts_with(block_quote);) {
        size += input[size] == '\\' && input.substr(size + 1).starts_with(block_quote) ? 4 : 1;
      }
      size += 3;
    } else if (input[0] == '"') {
      while (size < input.size() && input[size] != '"') size += input[size] == '\\' ? 2 : 1;
      ++size;
    } else if (ascii::is_alnum(input[0]) || input[0] == '_' || input[0] == '-') {
      // A minus sign continues a token only in the exponent of a number.
      const bool is_number = input[0] <= '9';
      const auto continues_token = [&](std::size_t i) {
        return ascii::is_alnum(input[i]) || input[i] == '_' || input[i] == '.' || input[i] == '+' ||
               (is_number && input[i] == '-' && ascii::to_lower(input[i - 1]) == 'e');
      };
      while (size < input.size() && continues_token(size)) ++size;
    }
    const auto token = input.substr(0, size);
    input.remove_prefix(token.size());
    return token;
  }

  static std::string_view peek_token(std::string_view input) { return pop_token(input); }

  void convert_object(std::string_view& input) {
    json_.begin_object();
    for (auto name = pop_token(input); !has_failed() && name != "}" && name != ")";
         name = pop_token(input)) {
      pop_token(input);  // the colon
      // An argument whose variable has no value is absent, which differs from null.
      if (auto rest = input; pop_token(rest) == "$" && is_unset(pop_token(rest))) {
        input = rest;
        continue;
      }
      json_.write_key(name);
      convert_value(input);
    }
    json_.end_object();
  }

  // Each look-up scans the variables object, so it counts against the output limit.
  Value find_variable(std::string_view name) {
    std::size_t member_count = 0;
    for ([[maybe_unused]] const Member member : variables_.values.get_members()) ++member_count;
    variables_.remaining_bytes -= std::min(variables_.remaining_bytes, member_count);
    const auto value = variables_.values.find_unique_member(name);
    has_failed_ |= !value;
    return value.value_or(Value());
  }

  bool is_unset(std::string_view name) {
    return !find_variable(name) && !variables_.defaults.contains(name);
  }

  void convert_variable(std::string_view name) {
    const Value value = find_variable(name);
    const auto fallback = variables_.defaults.find(name);
    if (value || fallback == variables_.defaults.end()) return write_json(json_, value);
    // A default value must be constant, and a variable in it could refer to itself.
    has_failed_ |= std::exchange(is_in_default_, true);
    std::string_view literal = fallback->second;
    variables_.remaining_bytes -= std::min(variables_.remaining_bytes, literal.size());
    if (!has_failed()) convert_value(literal);
    is_in_default_ = false;
  }

  GraphqlVariables& variables_;
  const std::string& output_;
  JsonWriter json_;
  bool has_failed_ = false, is_in_default_ = false;
};

}  // namespace

std::string convert_graphql_arguments(std::string_view argument_list, GraphqlVariables& variables) {
  if (argument_list.empty()) return "{}";
  std::string output;
  GraphqlValueConverter converter(variables, output);
  converter.convert_value(argument_list);
  const bool has_failed = converter.has_failed();
  variables.remaining_bytes -= std::min(variables.remaining_bytes, output.size());
  return has_failed ? std::string() : output;
}

}  // namespace holdpoint::policy
