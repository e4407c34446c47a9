#pragma once

#include <algorithm>
#include <cstdint>
#include <cstring>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <utility>

namespace holdpoint::policy {

inline constexpr std::size_t max_document_depth = 128;

struct Member;
template <class Element>
class Children;

// A view of one value in a Document, which must outlive it. Unlike a JSON library's tree, it keeps
// repeated keys and each number's text.
class Value {
 public:
  enum class Type : std::uint8_t { absent, null, boolean, number, string, array, object };

  Value() = default;
  explicit Value(const char* node) : node_(node) {}

  Type get_type() const { return node_ != nullptr ? static_cast<Type>(*node_) : Type::absent; }
  explicit operator bool() const { return node_ != nullptr; }
  bool is_string() const { return get_type() == Type::string; }
  bool is_array() const { return get_type() == Type::array; }
  bool is_object() const { return get_type() == Type::object; }

  // A string's content, or a number, `true`, `false` or `null` as written. Otherwise empty.
  std::string_view get_text() const { return is_array() || is_object() ? "" : get_payload(); }
  // Empty for any other type.
  Children<Value> get_items() const;
  Children<Member> get_members() const;

  // The first member with exactly this key, or an absent value.
  Value operator[](std::string_view key) const;
  // Like operator[], but returns nullopt if `key` is duplicated or appears in another case.
  std::optional<Value> find_unique_member(std::string_view key) const;
  bool is_ambiguous(std::string_view key) const { return !find_unique_member(key); }

  // A node is its type, its payload's size and its payload: text, or its children's nodes.
  static constexpr std::size_t head_size = 1 + sizeof(std::uint32_t);
  std::string_view get_payload() const {
    if (node_ == nullptr) return {};
    std::uint32_t size = 0;
    std::memcpy(&size, node_ + 1, sizeof size);
    return {node_ + head_size, size};
  }
  const char* end() const { return get_payload().end(); }

 private:
  const char* node_ = nullptr;
};

struct Member {
  std::string_view key;
  Value value;
};

template <class Element>
class Children {
 public:
  struct Iterator {
    const char* node;
    Value get_value() const {
      return Value(std::is_same_v<Element, Member> ? Value(node).end() : node);
    }
    Element operator*() const {
      if constexpr (std::is_same_v<Element, Member>) {
        return {Value(node).get_payload(), get_value()};
      } else {
        return get_value();
      }
    }
    void operator++() { node = get_value().end(); }
    bool operator==(const Iterator&) const = default;
  };

  explicit Children(std::string_view nodes) : nodes_(nodes) {}
  Iterator begin() const { return {nodes_.begin()}; }
  Iterator end() const { return {nodes_.end()}; }
  bool empty() const { return nodes_.empty(); }

 private:
  std::string_view nodes_;
};

inline Children<Value> Value::get_items() const {
  return Children<Value>(is_array() ? get_payload() : "");
}
inline Children<Member> Value::get_members() const {
  return Children<Member>(is_object() ? get_payload() : "");
}

// A tree in one buffer, at most three times the size of the JSON that it came from.
class Document {
 public:
  Document() = default;
  Document(Document&& other) noexcept { *this = std::move(other); }
  Document& operator=(Document&& other) noexcept;

  Value get_root() const { return size_ == 0 ? Value() : Value(nodes_.get()); }

  // Builder methods, called in document order. An object's children alternate keys and values.
  void reserve(std::size_t bytes);
  void open_node(Value::Type type) {
    char* const head = extend_buffer(Value::head_size);
    *head = static_cast<char>(type);
    // Until the node is closed, its size field stores the offset of its parent.
    std::memcpy(head + 1, &innermost_, sizeof innermost_);
    innermost_ = size_;
  }
  void append_text(std::string_view text) { text.copy(extend_buffer(text.size()), text.size()); }
  void close_node() {
    const std::uint32_t size = size_ - innermost_;
    char* const field = nodes_.get() + innermost_ - sizeof size;
    std::memcpy(&innermost_, field, sizeof innermost_);
    std::memcpy(field, &size, sizeof size);
  }
  void add_string(std::string_view text) {
    open_node(Value::Type::string);
    append_text(text);
    close_node();
  }

 private:
  char* extend_buffer(std::size_t bytes) {
    if (bytes > capacity_ - size_) reserve(size_ + std::max<std::size_t>({bytes, size_, 256}));
    return nodes_.get() + std::exchange(size_, size_ + bytes);
  }

  std::unique_ptr<char[]> nodes_;
  std::uint32_t size_ = 0, capacity_ = 0;
  std::uint32_t innermost_ = 0;  // where the payload of the innermost open node begins
};

}  // namespace holdpoint::policy
