#include "gateway/a2a/call.hpp"

#include "policy/body/json.hpp"

namespace holdpoint::a2a {

policy::Document parse_wrapped_json(std::string_view json) {
  auto document = policy::parse_json(json, 3 * policy::max_document_depth);
  return document ? std::move(*document) : policy::Document();
}

}  // namespace holdpoint::a2a
