#pragma once

#include <cstdio>
#include <cstdlib>

// Asserts an internal invariant, also in release builds. Do not use it to validate input.
#define HOLDPOINT_CHECK(condition) \
  ((condition) ? void() : ::holdpoint::report_check_failure(#condition, __FILE__, __LINE__))

namespace holdpoint {

[[noreturn]] inline void report_check_failure(const char* condition, const char* file, int line) {
  std::fprintf(stderr, "%s:%d: broken invariant: %s\n", file, line, condition);
  std::abort();
}

}  // namespace holdpoint
