#pragma once

#include <string>
#include <vector>

#include "policy/body/field.hpp"
#include "policy/model/summary.hpp"
#include "policy/yaml/position.hpp"

namespace holdpoint::policy {

// A GET on a rule's API, made when a call is parked. Only approvers see its fields.
struct Lookup {
  struct ResponseField {
    FieldPath path;
    bool must_not_change = false;
  };

  yaml::Position at;
  std::string name;
  Summary path;                       // may have a query; has only fields of the call
  std::vector<ResponseField> fields;  // those of `show`, then the others of `must_not_change`
};

// Returns the name, the path template and the fields, on one line.
std::string describe_lookup(const Lookup& lookup);

}  // namespace holdpoint::policy
