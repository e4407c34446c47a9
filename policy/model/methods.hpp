#pragma once

#include <array>
#include <cstdint>
#include <optional>
#include <string_view>
#include <vector>

namespace holdpoint::policy {

enum class Method : std::uint8_t { get, head, post, put, patch, delete_, options };

inline constexpr std::array<std::string_view, 7> method_names = {"GET",   "HEAD",   "POST",   "PUT",
                                                                 "PATCH", "DELETE", "OPTIONS"};
inline constexpr std::array<Method, 7> all_methods = {
    Method::get,   Method::head,    Method::post,   Method::put,
    Method::patch, Method::delete_, Method::options};

constexpr std::string_view to_string(Method method) {
  return method_names[static_cast<std::size_t>(method)];
}

// Upper case only.
constexpr std::optional<Method> parse_method(std::string_view name) {
  for (const Method method : all_methods) {
    if (to_string(method) == name) return method;
  }
  return std::nullopt;
}

// A set of methods.
class Methods {
 public:
  constexpr Methods() = default;
  constexpr Methods(std::initializer_list<Method> methods) {
    for (const Method method : methods) bits_ |= get_bit(method);
  }
  static constexpr Methods get_all() { return Methods((1U << all_methods.size()) - 1); }

  [[nodiscard]] constexpr bool empty() const { return bits_ == 0; }
  [[nodiscard]] constexpr bool contains(Method method) const {
    return (bits_ & get_bit(method)) != 0;
  }
  [[nodiscard]] constexpr bool contains_all(Methods other) const { return (other - *this).empty(); }
  // The methods that a denial or a gate covers: GET implies HEAD.
  [[nodiscard]] constexpr Methods add_implied_head() const {
    return contains(Method::get) ? *this | Methods{Method::head} : *this;
  }
  [[nodiscard]] std::vector<Method> to_vector() const {
    std::vector<Method> found;
    for (const Method method : all_methods) {
      if (contains(method)) found.push_back(method);
    }
    return found;
  }
  [[nodiscard]] std::vector<std::string_view> get_names() const {
    std::vector<std::string_view> found;
    for (const Method method : to_vector()) found.push_back(to_string(method));
    return found;
  }

  constexpr Methods operator|(Methods other) const { return Methods(bits_ | other.bits_); }
  constexpr Methods operator&(Methods other) const { return Methods(bits_ & other.bits_); }
  constexpr Methods operator-(Methods other) const { return Methods(bits_ & ~other.bits_); }
  constexpr bool operator==(const Methods&) const = default;

 private:
  constexpr explicit Methods(unsigned bits) : bits_(bits) {}
  static constexpr unsigned get_bit(Method method) { return 1U << static_cast<unsigned>(method); }

  unsigned bits_ = 0;
};

}  // namespace holdpoint::policy
