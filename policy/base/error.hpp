#pragma once

#include <expected>
#include <string>

namespace holdpoint {

// An error with no code. The message is for the person who can correct its cause.
struct Error {
  std::string message;
};

template <class T>
using Expected = std::expected<T, Error>;

}  // namespace holdpoint
