#pragma once

#include <concepts>
#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <type_traits>
#include <vector>

#include "policy/base/time.hpp"

// The binary storage format: fields in order, integers as zigzag varints, and strings and lists
// prefixed with their size. A struct defines one function for both directions:
//
//   void visit_fields(auto& io, MaybeConst<Header> auto& header) { io(header.name, header.value); }
namespace holdpoint {

template <class Value, class Type>
concept MaybeConst = std::same_as<std::remove_const_t<Value>, Type>;

// Serialization makes two passes, one to count and one to write, so that it allocates once.
template <bool Writes>
class Serializer {
 public:
  explicit Serializer(char* out = nullptr) : out_(out) {}
  void operator()(const auto&... values) { (write_value(values), ...); }
  [[nodiscard]] std::size_t size() const { return size_; }

 private:
  void write_byte(std::uint64_t byte) {
    if constexpr (Writes) out_[size_] = static_cast<char>(byte);
    ++size_;
  }
  template <class T>
  void write_value(const T& value) {
    if constexpr (std::is_integral_v<T> || std::is_enum_v<T>) {
      // NOLINTNEXTLINE(bugprone-signed-char-misuse): a small number keeps its sign
      const auto number = static_cast<std::int64_t>(value);
      auto rest = (static_cast<std::uint64_t>(number) << 1U) ^ (number < 0 ? ~0ULL : 0ULL);
      for (; rest >= 0x80; rest >>= 7U) write_byte(rest | 0x80U);
      write_byte(rest);
    } else if constexpr (std::is_convertible_v<T, std::string_view>) {
      write_value(value.size());
      if (Writes && !value.empty()) value.copy(out_ + size_, value.size());
      size_ += value.size();
    } else {
      visit_fields(*this, value);
    }
  }
  void write_value(Duration value) { write_value(value.count()); }
  void write_value(Time value) { write_value(value.time_since_epoch()); }
  template <class T>
  void write_value(const std::optional<T>& value) {
    write_value(value.has_value());
    if (value) write_value(*value);
  }
  template <class T>
  void write_value(const std::vector<T>& values) {
    write_value(values.size());
    for (const auto& value : values) write_value(value);
  }

  char* out_;
  std::size_t size_ = 0;
};

class Deserializer {
 public:
  explicit Deserializer(std::string_view bytes) : remaining_(bytes) {}
  void operator()(auto&... values) { (read_value(values), ...); }
  // Whether every field was read and no input remains.
  [[nodiscard]] bool is_complete() const { return is_valid_ && remaining_.empty(); }
  void reject_input() { is_valid_ = false; }

 private:
  std::int64_t read_integer() {
    std::uint64_t value = 0;
    for (unsigned shift = 0; shift < 64 && !remaining_.empty(); shift += 7) {
      const auto byte = static_cast<unsigned char>(remaining_.front());
      remaining_.remove_prefix(1);
      value |= std::uint64_t{byte & 0x7FU} << shift;
      if (byte < 0x80) return static_cast<std::int64_t>((value >> 1U) ^ (0 - (value & 1U)));
    }
    is_valid_ = false;
    return 0;
  }
  std::size_t read_size() {
    const auto count = static_cast<std::size_t>(read_integer());
    is_valid_ = is_valid_ && count <= remaining_.size();
    return is_valid_ ? count : 0;
  }

  template <class T>
  void read_value(T& value) {
    if constexpr (std::is_integral_v<T> || std::is_enum_v<T>) {
      value = static_cast<T>(read_integer());
    } else {
      visit_fields(*this, value);
    }
  }
  void read_value(std::string& value) {
    const auto count = read_size();
    if (count != 0 || !value.empty()) value.assign(remaining_.substr(0, count));
    remaining_.remove_prefix(count);
  }
  void read_value(Duration& value) { value = Duration(read_integer()); }
  void read_value(Time& value) { value = Time(Duration(read_integer())); }
  template <class T>
  void read_value(std::optional<T>& value) {
    value.reset();
    if (read_integer() != 0) read_value(value.emplace());
  }
  template <class T>
  void read_value(std::vector<T>& values) {
    values.resize(read_size());
    for (auto& value : values) read_value(value);
  }

  std::string_view remaining_;
  bool is_valid_ = true;
};

template <int Tag, class Value>
struct TaggedField {
  Value& value;
};

template <int Tag, class Value>
TaggedField<Tag, Value> with_tag(Value& value) {
  return {value};
}

// For a struct that can gain fields without a migration. It is stored as a bit mask of tags,
// followed by the fields that differ from `Value{}`; an absent field is read as `Value{}`. Never
// reuse a tag or reorder fields. An unknown tag makes the input invalid, so that an older program
// does not act on a record whose constraints it cannot read.
template <class Io, int... Tags, class... Values>
void visit_tagged_fields(Io& io, TaggedField<Tags, Values>... fields) {
  static_assert(((Tags >= 0 && Tags < 63) && ...) &&
                ((1ULL << Tags) + ...) == ((1ULL << Tags) | ...));
  constexpr bool is_reading = std::is_same_v<Io, Deserializer>;
  std::uint64_t mask = 0;
  if constexpr (!is_reading) mask = ((fields.value == Values{} ? 0 : 1ULL << Tags) | ...);
  io(mask);
  const auto visit_field = [&]<class Value>(int tag, Value& value) {
    if ((mask >> tag & 1U) != 0) return io(value);
    if constexpr (is_reading) value = Value{};
  };
  (visit_field(Tags, fields.value), ...);
  if constexpr (is_reading) {
    if ((mask & ~((1ULL << Tags) | ...)) != 0) io.reject_input();
  }
}

std::string serialize(const auto&... values) {
  Serializer<false> counter;
  counter(values...);
  std::string bytes(counter.size(), '\0');
  Serializer<true>(bytes.data())(values...);
  return bytes;
}

[[nodiscard]] bool deserialize(std::string_view bytes, auto&... values) {
  Deserializer deserializer(bytes);
  deserializer(values...);
  return deserializer.is_complete();
}

}  // namespace holdpoint
