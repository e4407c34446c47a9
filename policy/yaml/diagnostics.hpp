#pragma once

#include <string>
#include <utility>
#include <vector>

#include "policy/base/error.hpp"
#include "policy/yaml/node.hpp"

namespace holdpoint::yaml {

struct Diagnostic {
  std::string file;
  Position at;
  std::string message;

  // api-policy.yaml:12:9: unknown key "metods"; did you mean "methods"?
  [[nodiscard]] std::string format_line() const;
};

// Collects the errors or warnings of one file, so that all are reported together.
class Diagnostics {
 public:
  explicit Diagnostics(std::string file) : file_(std::move(file)) {}

  void add_message(Position at, std::string message);

  [[nodiscard]] bool empty() const { return found_.empty(); }
  [[nodiscard]] std::size_t size() const { return found_.size(); }
  // In file order, without duplicates.
  [[nodiscard]] std::vector<Diagnostic> get_sorted() const;
  // One line for each of the first 50 diagnostics, then a count of the rest.
  [[nodiscard]] Error to_error() const;

 private:
  std::string file_;
  std::vector<Diagnostic> found_;
};

}  // namespace holdpoint::yaml
