#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "approval/record.hpp"

// The text that a search matches. Terms and text are case-folded and normalized (NFKC).
namespace holdpoint::approval {

// Splits `query` at whitespace. Text between double quotes is one term.
std::vector<std::string> parse_search_terms(std::string_view query);

// Returns the text of `record` that every reader may see, one value on each line.
std::string extract_record_text(const Record& record);
// Returns the text that depends on looked-up values, which only some readers may see.
std::string extract_lookup_text(const Record& record);
// Returns the keys and values of the redacted request in `content`, from encode_content().
std::string extract_content_text(std::string_view content);

bool contains_term(std::string_view text, std::string_view term);

}  // namespace holdpoint::approval
