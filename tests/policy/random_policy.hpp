#pragma once

#include <random>
#include <string>
#include <vector>

#include "policy/evaluation/sample_call.hpp"

namespace holdpoint::policy::testing {

// Generates policies and calls from a small alphabet, so that entries often match calls.
class RandomPolicies {
 public:
  struct Rule {
    std::string methods;
    std::vector<std::string> operations;
    std::string requirements;
  };
  struct Draft {
    std::string methods;
    std::vector<std::string> allowed, denied;
    std::vector<Rule> rules;
  };

  explicit RandomPolicies(unsigned seed);

  Draft generate_draft(std::size_t max_entries);
  void mutate(Draft& draft);
  // The result may be invalid; the caller skips such policies.
  [[nodiscard]] std::string to_yaml(const Draft& draft) const;
  SampleCall generate_call();

 private:
  std::size_t pick_index(std::size_t count) { return random_() % count; }
  std::string pick_option(std::initializer_list<const char*> options) {
    return options.begin()[pick_index(options.size())];
  }
  std::string generate_entry();
  std::string generate_condition();
  std::string generate_requirements();
  Rule generate_rule(std::size_t max_entries);
  void mutate(std::vector<std::string>& entries);
  std::string generate_body();

  std::mt19937 random_;
  Protocol protocol_;
  bool encoded_slashes_;
};

}  // namespace holdpoint::policy::testing
