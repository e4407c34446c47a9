#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include "policy/base/printable.hpp"
#include "policy/base/unicode.hpp"
#include "policy/yaml/fields.hpp"
#include "policy/yaml/parse.hpp"

namespace holdpoint::yaml {
namespace {

using ::testing::HasSubstr;
using ::testing::StartsWith;

// Returns the document as JSON, or the error message.
std::string read_yaml(std::string_view bytes) {
  Diagnostics diagnostics("f");
  const auto root = parse_document(bytes, diagnostics);
  return root ? to_json(*root) : diagnostics.to_error().message;
}

std::string encode_utf16(std::string_view text, bool big_endian) {
  std::string bytes;
  for (const char32_t c : U'\uFEFF' + policy::decode_code_points(text)) {
    const auto high = static_cast<char>(c >> 8U), low = static_cast<char>(c);
    bytes += big_endian ? std::string{high, low} : std::string{low, high};
  }
  return bytes;
}

TEST(Yaml, EncodingAndLineEndingsDoNotAffectTheResult) {
  const std::string clean = "a: é\nb:\n  - 1\n";
  for (const std::string& saved :
       {clean, "\uFEFF" + clean, std::string("a: é\r\nb:\r\n  - 1\r\n"),
        std::string("a: é\rb:\r  - 1"), encode_utf16(clean, false), encode_utf16(clean, true),
        "---\n" + clean + "...\n", std::string("a: é\t# note\n\t\nb:  \n  - 1  \n\n"),
        std::string("{\n\t\"a\": \"é\",\n\t\"b\": [1]\n}")}) {
    EXPECT_EQ(read_yaml(saved), R"({"a":"é","b":[1]})") << saved;
  }
}

TEST(Yaml, ErrorsIncludeTheLineNumber) {
  const std::pair<std::string, std::string> rows[] = {
      {"a: 1\nb: \"open\nc: 2\n", "f:2:4: this quote is never closed"},
      {"a:\n  b: \"open\n    c\n", "f:2:6: this quote is never closed"},
      {"a: 'open\ngate: 2\n# the users'\n", "f:1:4: this quote is never closed"},
      {"a: 1\nb: 2\na: 3\n", "f:3:1: the key \"a\" is repeated; it is first on line 1"},
      {"a:\n\tb: 1\n", "f:2:1: a tab indents this line"},
      {"a:\n  b: 1\n\tc: 2\n", "f:3:1: a tab indents this line"},
      {"a:\n  - x\n \t- y\n", "f:3:2: a tab indents this line"},
      {"a: [“role:x”]\n", "f:1:5: curly quotes"},
      {"a:\n  – b: 1\n", "f:2:3: a list item starts with a plain hyphen"},
      {"a:\u00A01 # note\nb: 2\n", "f:1:1: this line has a no-break space"},
      {"a: “Refund: now”\n", "f:1:4: curly quotes"},
      {"a:\n\u00A0\u00A0b: 1\n", "f:2:1: this line has a no-break space"},
      {"a:\n  b:\u00A01\n  c: 2\n", "f:3:4: the line above has a no-break space"},
      {"```yaml\na: 1\n```\n", "f:1:1: remove this Markdown fence"},
      {"a: 1\nb: caf\xE9\n", "f:2:7: this is not UTF-8"},
      {"a: 1\x04\nb: 2\n", "f:1:5: remove the control character"},
      {"a: !secret x\n", "f:1:4: the tag \"!secret\" is not supported"},
      {"a: [*]\n", "f:1:6: this alias has no anchor; put quotes"},
      {"a: &x [*x]\n", "f:1:8: an alias stands inside its own anchor"},
      {"a: {path: /x/{id}}\n", "f:1:14: a bracket or comma is missing"},
      {"a: 1\n---\nb: 2\n", "f:2:1: a second document"},
      {",", "f:1:1: a second document"},
      {"a: {<<: 1}\n", "f:1:9: << takes a map"},
      {"a: {<<: {b: 1}, <<: {c: 1}}\n", "f:1:17: the key << is repeated"},
  };
  for (const auto& [text, message] : rows)
    EXPECT_THAT(read_yaml(text), StartsWith(message)) << text;
}

TEST(Yaml, RejectsExcessiveAliasExpansionAndNesting) {
  std::string bomb = "a0: &a0 [x, x, x, x, x, x, x, x, x]\n";
  for (char level = '1'; level <= '9'; ++level) {
    bomb += std::string("a") + level + ": &a" + level + " [";
    for (int i = 0; i < 9; ++i) bomb += std::string("*a") + static_cast<char>(level - 1) + ", ";
    bomb += "]\n";
  }
  EXPECT_THAT(read_yaml(bomb), HasSubstr("aliases expand to more than 32 MiB"));
  EXPECT_THAT(read_yaml(std::string(1'000'000, '[')), HasSubstr("nested more than 100 deep"));
  EXPECT_THAT(read_yaml(std::string(101, '[') + std::string(101, ']')), HasSubstr("nested more"));
  EXPECT_THAT(read_yaml(std::string(100, '[') + std::string(100, ']')), StartsWith("[[["));
  EXPECT_EQ(read_yaml(std::string(max_bytes + 1, ' ')), "f: is larger than 32 MiB");
}

TEST(Yaml, MergePrefersExplicitKeysThenEarlierSources) {
  EXPECT_EQ(read_yaml("- &a {p: 1, q: 1}\n- &b {q: 2, r: 2}\n- {<<: [*a, *b], p: 3}\n"),
            R"([{"p":1,"q":1},{"q":2,"r":2},{"p":3,"q":1,"r":2}])");
}

TEST(Yaml, ParsesOnlyUnambiguousIntegers) {
  const std::pair<const char*, std::optional<std::int64_t>> rows[] = {
      {"30", 30},   {"+30", 30},  {"0x1e", 30}, {"030", {}}, {"30.0", {}},
      {"'30'", {}}, {"true", {}}, {"3e1", {}},  {"30s", {}}, {"99999999999999999999", {}}};
  for (const auto& [text, value] : rows) {
    Diagnostics diagnostics("f");
    const auto root = parse_document(text, diagnostics);
    EXPECT_EQ(Value(&*root, "n", diagnostics).read_integer(1), value) << text;
    EXPECT_EQ(diagnostics.empty(), value.has_value()) << text;
  }
}

TEST(Yaml, ProseMayHaveCurlyQuotesAndSpanLines) {
  EXPECT_EQ(read_yaml("description: “Orders”\n"), R"({"description":"“Orders”"})");
  EXPECT_EQ(read_yaml("a:\n  b: \"one\n  two\"\n"), R"({"a":{"b":"one two"}})");
}

TEST(Yaml, ScalarsRoundTripAnyText) {
  for (const std::string text :
       {"plain", "no", "null", "12", "a: b", "a, b]", "/x/{id}", "#", "*", "\"\n"}) {
    Diagnostics diagnostics("f");
    const auto root = parse_document("[" + to_scalar(text) + "]", diagnostics);
    ASSERT_TRUE(root) << text;
    EXPECT_EQ(root->items.at(0).text, text);
    EXPECT_FALSE(root->items[0].to_boolean() || root->items[0].is_number()) << text;
  }
}

TEST(Yaml, QuotedTextEscapesTerminalControlCharacters) {
  EXPECT_EQ(quote_text("a\x1b[2J\u202E\u3164é\n"), R"("a\u{001B}[2J\u{202E}\u{3164}é\n")");
}

}  // namespace
}  // namespace holdpoint::yaml
