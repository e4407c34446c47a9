#pragma once

#include <string>
#include <string_view>

#include "policy/yaml/node.hpp"

namespace holdpoint::yaml {

// Rewrites the lines of `text` where `desired` differs from `original`. `text` is the output of
// decode_text() and parses to `original`, whose root must be a block-style map. Other lines and all
// comments are preserved. A change to an anchor also affects its aliases, so the caller must parse
// and verify the result.
std::string rewrite_document(std::string_view text, const Node& original, const Node& desired);

}  // namespace holdpoint::yaml
