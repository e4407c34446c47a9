#include "gateway/secret_masking/secret_masker.hpp"

#include <fmt/format.h>
#include <gtest/gtest.h>

#include <random>

#include "gateway/secret_masking/url_secrets.hpp"
#include "policy/base/encoding.hpp"

namespace holdpoint::secret_masking {
namespace {

const std::string test_secret = "k9/Qz+7wV>?~mN4=pL2x";

SecretMasker make_masker(const std::string& secret) { return SecretMasker({&secret, 1}); }

std::string mask_in_chunks(const SecretMasker& masker, std::string_view text, std::size_t size) {
  MaskingStream stream(masker);
  std::string out;
  for (std::size_t position = 0; position < text.size(); position += size)
    out += stream.mask_chunk(text.substr(position, size), false);
  return out.append(stream.mask_chunk({}, true));
}

TEST(SecretMasker, MasksEachEscapeSyntaxAtAnyChunkSize) {
  const SecretMasker masker = make_masker(test_secret);
  for (const std::string& encoded : std::vector<std::string>{
           test_secret, percent_encode(test_secret), percent_encode(percent_encode(test_secret)),
           "k9/Qz%2b7wV%3e%3f~mN4%3dpL2x", R"(k9\/Qz\u002B7wV\u003e?~mN4=pL2x)",
           R"(k9\\\/Qz+7wV>?~mN4=pL2x)", R"(\u006b9/Qz+7wV>?~mN4=pL2%78)",
           "k9&#47;Qz&#x2B;7wV&gt;?~mN4&#0000061;pL2&#120;",
           "&#X6b;9&sol;Qz&plus;7wV&#62?~mN4&equals;pL2x",
           R"(k9\u0026#47;Qz&amp;#43;7wV%26gt%3B?~mN4\x3dpL2x)", to_hex(test_secret)}) {
    const std::string text = fmt::format("k9 100% \\n{0}k{0}", encoded);
    const std::string expected =
        fmt::format("k9 100% \\n{0}k{0}", std::string(encoded.size(), '*'));
    for (std::size_t size = 1; size <= text.size(); ++size) {
      ASSERT_EQ(mask_in_chunks(masker, text, size), expected) << encoded << " by " << size;
    }
  }
}

TEST(SecretMasker, MasksTheStringValuesOfNamedMembersAtAnyChunkSize) {
  const SecretMasker masker({&test_secret, 1}, {"token"});
  // "k9/Q" begins `test_secret`, so the stream buffers it.
  const std::string text =
      R"({"a":"token","token" : "x\"k9/Q","tokens":"b","token":null,"token":"\\"})";
  const std::string expected =
      R"({"a":"token","token" : "*******","tokens":"b","token":null,"token":"**"})";
  for (std::size_t size = 1; size <= text.size(); ++size)
    EXPECT_EQ(mask_in_chunks(masker, text, size), expected) << size;
}

TEST(SecretMasker, MasksBase64AtEveryAlignment) {
  const SecretMasker masker = make_masker(test_secret);
  for (const char* prefix : {"", "a", "ab"}) {
    const std::string bytes = prefix + test_secret + "z";
    for (const std::string& text :
         {to_base64(bytes), to_base64url(bytes), percent_encode(to_base64(bytes))}) {
      std::string scratch;
      EXPECT_NE(masker.mask_text(text, scratch).find(std::string(26, '*')), std::string::npos)
          << text;
    }
  }
}

// Checks that the whole text and every chunk size give the same result, and returns it.
std::string mask_at_each_chunk_size(const SecretMasker& masker, const std::string& text) {
  const std::string masked = mask_in_chunks(masker, text, text.size());
  for (const std::size_t size : {1, 2, 3, 7, 16, 33}) {
    EXPECT_EQ(mask_in_chunks(masker, text, size), masked) << "chunks of " << size;
  }
  return masked;
}

std::string widen_text(std::string_view text, std::size_t unit_size, bool is_big_endian) {
  std::string wide(text.size() * unit_size, '\0');
  for (std::size_t index = 0; index < text.size(); ++index) {
    wide[index * unit_size + (is_big_endian ? unit_size - 1 : 0)] = text[index];
  }
  return wide;
}

TEST(SecretMasker, MasksUtf16AndUtf32AndKeepsThemValid) {
  const SecretMasker masker = make_masker(test_secret);
  for (const std::string& encoded :
       {test_secret, percent_encode(test_secret), to_hex(test_secret)}) {
    for (const std::size_t unit_size : {2, 4}) {
      for (const std::string prefix : {"", "\xFF", "-N-N-", "0123456789 0123456789 0123456789 "}) {
        const bool is_big_endian = prefix.size() % 2 == 1;
        const auto encode = [&](const std::string& text) {
          return fmt::format("{0}{1}{0}", prefix,
                             widen_text(fmt::format("<{}>", text), unit_size, is_big_endian));
        };
        EXPECT_EQ(mask_at_each_chunk_size(masker, encode(encoded)),
                  encode(std::string(encoded.size(), '*')));
      }
    }
  }
  const std::string base64 = to_base64(widen_text("key " + test_secret, 2, false));
  EXPECT_TRUE(mask_at_each_chunk_size(masker, base64).contains(std::string(50, '*')));
  EXPECT_EQ(mask_at_each_chunk_size(make_masker("ключ"), "\x3A\x04\x3B\x04\x4E\x04\x47\x04"),
            "********");
}

TEST(SecretMasker, MasksBase64WrappedAtAnyColumn) {
  const SecretMasker masker = make_masker(test_secret);
  for (const std::string line_break :
       {"\n", "\r\n", "\n    ", "\\n", "\\r\\n", "%0D%0A", "&#13;\n"}) {
    for (const std::size_t width : {4, 20, 76}) {
      for (std::size_t prefix_size = 30; prefix_size < 58; prefix_size += 2) {
        const std::string base64 =
            to_base64(std::string(prefix_size, '\0') + test_secret + std::string(90, '\0'));
        std::string wrapped;
        for (std::size_t offset = 0; offset < base64.size(); offset += width) {
          wrapped += base64.substr(offset, width) + line_break;
        }
        std::string masked = mask_at_each_chunk_size(masker, wrapped);
        ASSERT_EQ(masked.size(), wrapped.size());
        // Only "A" encodes the padding, and each end of the secret shares one character with it.
        std::erase_if(masked, [&](char c) {
          return c == 'A' || c == '*' || c == '=' || line_break.contains(c);
        });
        ASSERT_LE(masked.size(), 2U) << wrapped;
      }
    }
  }
}

TEST(SecretMasker, DoesNotDelayALogLineThatEndsLikeASecret) {
  const SecretMasker masker = make_masker(test_secret);
  MaskingStream stream(masker);
  EXPECT_EQ(stream.mask_chunk("all ok\n", false), "all ok\n");
  EXPECT_EQ(stream.mask_chunk("still ok\n", false), "still ok\n");
  EXPECT_EQ(stream.mask_chunk(test_secret.substr(1), true), std::string(19, '*'));
}

TEST(UrlSecrets, FindsTokensButNotNamesVersionsOrNumericIds) {
  const std::pair<const char*, std::vector<std::string>> cases[] = {
      {"", {}},
      {"/2010-04-01/Accounts/v1p1beta1/projects/123456789/gpt-4o-mini", {}},
      {"/services/T01/XXXXXXXXXXXXXXXXXXXXXXXX", {"XXXXXXXXXXXXXXXXXXXXXXXX"}},
      {"/bot12%3AAAH-d8qTcv1CH", {"bot12:AAH-d8qTcv1CH", "AAH-d8qTcv1CH"}},
      {"/hooks/correct-horse-battery", {"hooks/correct-horse-battery"}}};
  for (const auto& [path, expected] : cases) EXPECT_EQ(find_path_secrets(path), expected) << path;
}

TEST(SecretMasker, MasksSecretsThatContainEscapeCharacters) {
  const std::pair<std::string, std::string> cases[] = {
      {"p%41ss%", "p%41ss%"},  {"p%41ss/", "p%2541ss%2F"},       {R"(a\b"c d)", R"(a\\b\"c d)"},
      {"my pass", "my+pass"},  {"a&amp;b&", "a&amp;amp;b&#38;"}, {"fjord", "&fjlig;ord"},
      {"pässe", "p&#228;sse"}, {"pässe", R"(p\u00e4sse)"}};
  for (const auto& [secret, encoded] : cases) {
    EXPECT_EQ(mask_in_chunks(make_masker(secret), encoded, 1), std::string(encoded.size(), '*'));
  }
}

TEST(SecretMasker, ForwardsCleanTextWithoutCopyOrDelay) {
  const SecretMasker masker = make_masker(test_secret);
  MaskingStream stream(masker);
  const std::string_view event = "data: k9/Qz 50%\n\n";
  const std::string_view forwarded = stream.mask_chunk(event, false);
  EXPECT_EQ(forwarded.data(), event.data());
  EXPECT_EQ(forwarded.size(), event.size());
  EXPECT_EQ(stream.mask_chunk("then k9/", false), "then ");
  EXPECT_EQ(stream.mask_chunk("no", false), "k9/no");
}

TEST(SecretMasker, MasksWholeTextWhenStepBudgetIsExceeded) {
  const SecretMasker masker = make_masker(std::string(8000, 'a') + "b");
  for (const char* unit : {"a", "%61"}) {
    std::string text;
    while (text.size() < 30'000) text += unit;
    EXPECT_TRUE(mask_in_chunks(masker, text, text.size()) == std::string(text.size(), '*')) << unit;
  }
}

TEST(SecretMasker, LongTokenDoesNotExceedStepBudget) {
  std::mt19937 random(1);
  std::string token, text;
  while (token.size() < 3000) token.push_back(static_cast<char>(random()));
  while (text.size() < 200'000) text += R"(a\/b%2Fc%41\u0041,)";
  EXPECT_TRUE(mask_in_chunks(make_masker(to_base64(token)), text, 65'536) == text);
}

// Three letters make secrets overlap themselves and each other.
TEST(SecretMasker, MatchesNaiveSearchOnRandomStreams) {
  for (unsigned seed = 0; seed < 500; ++seed) {
    std::mt19937 random(seed);
    const auto generate_text = [&](std::size_t count) {
      std::string text;
      while (text.size() < count) text += "aab."[random() % 4];
      return text;
    };
    const std::vector<std::string> secrets = {generate_text(4 + random() % 3),
                                              generate_text(4 + random() % 60)};
    const std::string text =
        generate_text(random() % 90) + secrets[1] + generate_text(random() % 90);
    std::string expected = text;
    for (const auto& secret : secrets) {
      for (auto position = text.find(secret); position != std::string::npos;
           position = text.find(secret, position + 1)) {
        expected.replace(position, secret.size(), secret.size(), '*');
      }
    }
    ASSERT_EQ(mask_in_chunks(SecretMasker(secrets), text, 1 + random() % 70), expected)
        << "seed " << seed;
  }
}

}  // namespace
}  // namespace holdpoint::secret_masking
