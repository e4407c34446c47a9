#pragma once

#include <array>
#include <charconv>
#include <concepts>
#include <cstdint>
#include <stdexcept>
#include <string>
#include <string_view>

namespace holdpoint {

// Appends JSON directly to a string, so that numbers keep their exact text and stored JSON is
// copied without parsing. Bytes that are not UTF-8 become U+FFFD.
class JsonWriter {
 public:
  // A key that is a string literal, validated and quoted at compile time.
  class Literal {
   public:
    consteval Literal(const char* name) {
      for (; *name != '\0'; ++name) {
        if (needs_escaping(*name)) throw std::invalid_argument("pass this key as a string_view");
        text_.at(size_++) = *name;
      }
      text_.at(size_++) = '"';
      text_.at(size_++) = ':';
    }

   private:
    friend JsonWriter;
    std::array<char, 31> text_{',', '"'};
    std::uint8_t size_ = 2;
  };

  // Selects the overloads for keys that are known only at run time.
  template <class Text>
  static constexpr bool is_text = std::is_class_v<Text> && !std::same_as<Text, Literal>;

  static constexpr bool needs_escaping(char c) {
    return c < ' ' || c > '~' || c == '"' || c == '\\';
  }

  explicit JsonWriter(std::string& out) : out_(out) {}

  JsonWriter& begin_object() { return open_container('{'); }
  JsonWriter& end_object() { return close_container('}'); }
  JsonWriter& begin_array() { return open_container('['); }
  JsonWriter& end_array() { return close_container(']'); }

  JsonWriter& write_key(const Literal& name);
  template <class Text>
    requires is_text<Text>
  JsonWriter& write_key(const Text& name) {
    write_value(name);
    out_.push_back(':');
    needs_comma_ = false;
    return *this;
  }

  JsonWriter& write_value(std::string_view text);
  JsonWriter& write_value(std::same_as<bool> auto flag) {
    return write_raw(flag ? "true" : "false");
  }
  template <std::integral Integer>
    requires(!std::same_as<Integer, bool>)
  JsonWriter& write_value(Integer number) {
    char digits[24];
    return write_raw({digits, std::to_chars(digits, digits + sizeof digits, number).ptr});
  }
  JsonWriter& write_null() { return write_raw("null"); }

  // `json` must be one valid JSON value.
  JsonWriter& write_raw(std::string_view json) {
    write_separator();
    out_.append(json);
    return *this;
  }

  template <class Value>
  JsonWriter& write_field(const Literal& name, const Value& content) {
    return write_key(name).write_value(content);
  }
  template <class Text, class Value>
    requires is_text<Text>
  JsonWriter& write_field(const Text& name, const Value& content) {
    return write_key(name).write_value(content);
  }

  // Writes null if `text` is empty.
  JsonWriter& write_field_or_null(const Literal& name, std::string_view text) {
    return text.empty() ? write_key(name).write_null() : write_field(name, text);
  }

  template <class Range>
  JsonWriter& write_array_field(const Literal& name, const Range& items) {
    return write_key(name).write_array(items);
  }
  template <class Range>
  JsonWriter& write_array(const Range& items) {
    begin_array();
    for (const auto& item : items) write_value(item);
    return end_array();
  }

 private:
  void write_separator() {
    if (needs_comma_) out_.push_back(',');
    needs_comma_ = true;
  }
  JsonWriter& open_container(char bracket) {
    write_separator();
    out_.push_back(bracket);
    needs_comma_ = false;
    return *this;
  }
  JsonWriter& close_container(char bracket) {
    out_.push_back(bracket);
    needs_comma_ = true;
    return *this;
  }

  std::string& out_;
  bool needs_comma_ = false;
};

}  // namespace holdpoint
