#include <fnmatch.h>
#include <gtest/gtest.h>
#include <re2/re2.h>

#include <map>
#include <set>

#include "policy/base/encoding.hpp"
#include "policy/match/call_reader.hpp"
#include "tests/policy/policy_support.hpp"
#include "tests/policy/random_policy.hpp"

namespace holdpoint::policy {
namespace {

// A reference implementation: it tries every entry in turn, and each template is a regular
// expression. It shares only body parsing and condition evaluation with the indexed matcher.
class NaiveMatcher {
 public:
  NaiveMatcher(const Api& api, const SampleCall& sample)
      : api_(api),
        headers_(view_headers(sample.request.headers)),
        body_(*BodyView::decode_body(headers_, sample.request.body)),
        call_{sample.request.method, ascii::split_once(sample.request.target, '?').first,
              ascii::split_once(sample.request.target, '?').second, headers_, sample.agent},
        attributes_(read_protocol_attributes(api.protocol, call_.method, call_.path, call_.query,
                                             headers_, body_)),
        method_(*parse_method(call_.method)) {}

  std::string get_outcome() {
    const bool has_encoded_slash = call_.path.find("%2F") != std::string_view::npos;
    if (!attributes_.error.empty() || !api_.allowed_methods.contains(method_) ||
        (has_encoded_slash && !api_.encoded_slashes))
      return "deny";
    std::vector<GraphqlField> fields = attributes_.graphql_fields;
    if (fields.empty()) fields.emplace_back();
    std::set<std::pair<std::chrono::seconds, const Rule*>> gates;
    for (const GraphqlField& field : fields) {
      field_ = field;
      if (!is_granted()) return "deny";
      std::vector<std::pair<const Rule*, MatchResult>> covering;
      for (const Rule& rule : api_.rules) {
        MatchResult expected_result =
            covers_method(rule.methods) ? MatchResult::yes : MatchResult::no;
        for (const Entry& entry : rule.operations)
          expected_result = std::max(expected_result, covers(entry));
        if (expected_result != MatchResult::no) covering.emplace_back(&rule, expected_result);
      }
      if (covering.empty()) continue;
      const auto [first, expected_result] = covering.front();
      for (const auto& later : covering) {
        if (expected_result != MatchResult::yes && later.first->deciders != first->deciders)
          return "deny";
      }
      if (!gates.empty() && gates.begin()->second->deciders != first->deciders) return "deny";
      gates.emplace(first->timeout, first);
    }
    if (!gates.empty()) return fmt::format("gate {}", gates.begin()->second->index);
    return attributes_.a2a_decision == A2aDecision::approve ? "deny" : "allow";
  }

 private:
  static const RE2& get_regex(const std::string& path, bool is_lenient) {
    static std::map<std::pair<std::string, bool>, RE2> known;
    std::string text = is_lenient ? ascii::to_lower(path) : path;
    RE2::GlobalReplace(&text, R"(\.\.\.\})", "+}");
    RE2::GlobalReplace(&text, R"(\.)", R"(\\.)");
    if (is_lenient) RE2::GlobalReplace(&text, "([^}/*])(/|$)", R"(\1(?:\\.[^/]*)?\2)");
    RE2::GlobalReplace(&text, R"(/\*\*)", "(?:/[^/]+)*");
    RE2::GlobalReplace(&text, R"(\{\w+\})", "[^/]+");
    RE2::GlobalReplace(&text, R"(\{\w+\+\})", ".+");
    return known.try_emplace({path, is_lenient}, text).first->second;
  }

  bool path_matches(const Entry& entry, bool is_lenient) const {
    if (!entry.path) return true;
    const RE2& pattern = get_regex(entry.path->text, is_lenient);
    std::string path(call_.path);
    RE2::GlobalReplace(&path, is_lenient ? "%61|%2561" : "%61", "a");
    if (!is_lenient) return RE2::FullMatch(path, pattern);
    return RE2::FullMatch(ascii::to_lower(path), pattern) ||
           RE2::FullMatch(ascii::to_lower(percent_decode(path)), pattern);
  }

  static bool matches_name(const std::string& pattern, const std::string& name, int flags = 0) {
    return !name.empty() && fnmatch(pattern.c_str(), name.c_str(), flags) == 0;
  }

  MatchResult evaluate_conditions(const Entry& entry, bool in_allow) const {
    return CallReader(api_, call_, body_)
        .evaluate_conditions(entry, {method_, call_.path, attributes_}, in_allow);
  }

  bool covers_method(Methods methods) const {
    return methods.contains(method_) || (method_ == Method::head && methods.contains(Method::get));
  }

  bool field_matches(const Entry& entry) const {
    const GraphqlSelector& selector = *entry.graphql;
    return !field_.name.empty() && (!selector.type || selector.type == field_.type) &&
           (selector.field.empty() || selector.field == field_.name);
  }

  MatchResult covers(const Entry& entry) const {
    bool is_match = path_matches(entry, true);
    if (entry.is_named()) {
      is_match = matches_name(entry.rpc_method, attributes_.lenient_rpc_method, FNM_CASEFOLD) ||
                 (attributes_.lenient_rpc_method == "SendStreamingMessage" &&
                  matches_name(entry.rpc_method, "SendMessage", FNM_CASEFOLD)) ||
                 matches_name(entry.tool, attributes_.tool, FNM_CASEFOLD) ||
                 (entry.a2a_operation != A2aDecision::none &&
                  entry.a2a_operation == attributes_.a2a_decision) ||
                 (entry.graphql && field_matches(entry));
    }
    if (!is_match || !covers_method(entry.methods)) return MatchResult::no;
    return std::min(evaluate_conditions(entry, false),
                    entry.unresolved ? MatchResult::indeterminate : MatchResult::yes);
  }

  bool allows(const Entry& entry) const {
    if (entry.unresolved || !path_matches(entry, false)) return false;
    if (attributes_.needs_no_allow_entry && !(entry.methods & api_.allowed_methods).empty())
      return true;
    return entry.methods.contains(method_) &&
           (entry.rpc_method.empty() || matches_name(entry.rpc_method, attributes_.rpc_method)) &&
           (entry.tool.empty() || matches_name(entry.tool, attributes_.tool)) &&
           (entry.a2a_operation == A2aDecision::none ||
            entry.a2a_operation == attributes_.a2a_decision) &&
           (!entry.graphql || field_matches(entry)) &&
           evaluate_conditions(entry, true) == MatchResult::yes;
  }

  bool is_granted() const {
    return std::ranges::all_of(api_.denied,
                               [&](auto& entry) { return covers(entry) == MatchResult::no; }) &&
           (api_.allowed.empty() ||
            std::ranges::any_of(api_.allowed, [&](auto& entry) { return allows(entry); }));
  }

  const Api& api_;
  std::vector<HeaderView> headers_;
  BodyView body_;
  Call call_;
  ProtocolAttributes attributes_;
  Method method_;
  GraphqlField field_;
};

TEST(IndexedMatcher, AgreesWithReferenceImplementation) {
  std::map<std::string, int> seen;
  for (unsigned seed = 0; seed < 240; ++seed) {
    testing::RandomPolicies random(seed);
    const std::string text = random.to_yaml(random.generate_draft(4));
    const auto policy = parse_policy(text);
    for (int i = 0; policy && i < 40; ++i) {
      const SampleCall call = random.generate_call();
      const std::string outcome = testing::get_outcome(**policy, call);
      ASSERT_EQ(outcome, NaiveMatcher(*(*policy)->find_api("shop"), call).get_outcome())
          << "seed " << seed << ": " << format_description(call) << '\n'
          << text;
      ++seen[outcome];
    }
  }
  for (const auto* outcome : {"allow", "deny", "gate 0", "gate 1"})
    EXPECT_GT(seen[outcome], 100) << outcome;
}

}  // namespace
}  // namespace holdpoint::policy
