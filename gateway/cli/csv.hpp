#pragma once

#include <string>
#include <vector>

namespace holdpoint::cli {

// Prints the header row, after a byte-order mark, without which Excel does not read UTF-8.
void print_csv_header(const std::vector<std::string>& names);

// Prints one RFC 4180 record. A cell that a spreadsheet would evaluate as a formula or convert to a
// number gets a leading apostrophe, and control characters are escaped.
void print_csv_row(const std::vector<std::string>& cells);

}  // namespace holdpoint::cli
