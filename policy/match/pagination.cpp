#include "policy/match/pagination.hpp"

#include <algorithm>
#include <functional>

#include "policy/base/ascii.hpp"
#include "policy/base/unicode.hpp"
#include "policy/body/form.hpp"

namespace holdpoint::policy {

bool is_page_size_parameter(const Pagination& pagination, std::string_view name) {
  const std::string_view parameter_name = pagination.page_size_param;
  // The parameter may have brackets of its own, as page[size] has.
  auto end = name.find('[');
  for (auto bracket_count = std::ranges::count(parameter_name, '[');
       bracket_count > 0 && end != name.npos; --bracket_count) {
    end = name.find('[', end + 1);
  }
  return equals_caseless(name.substr(0, end), parameter_name);
}

bool are_page_sizes_valid(const Pagination& pagination, std::string_view query) {
  bool are_valid = true;
  const auto check = [&](std::string_view name, std::string_view value) {
    if (!is_page_size_parameter(pagination, name)) return;
    const auto size = ascii::parse_integer<std::int64_t>(value).value_or(0);
    are_valid = are_valid && size >= 1 && size <= pagination.max_page_size;
  };
  for_each_parameter(query, std::ref(check));
  return are_valid;
}

}  // namespace holdpoint::policy
