#include "policy/body/document.hpp"

#include "policy/base/check.hpp"
#include "policy/base/unicode.hpp"

namespace holdpoint::policy {

Value Value::operator[](std::string_view key) const {
  for (const Member member : get_members()) {
    if (member.key == key) return member.value;
  }
  return {};
}

// Some parsers, such as Go's encoding/json, match keys case-insensitively.
std::optional<Value> Value::find_unique_member(std::string_view key) const {
  Value found;
  for (const Member member : get_members()) {
    if (!equals_caseless(member.key, key)) continue;
    if (found || member.key != key) return std::nullopt;
    found = member.value;
  }
  return found;
}

Document& Document::operator=(Document&& other) noexcept {
  nodes_ = std::move(other.nodes_);
  size_ = std::exchange(other.size_, 0);
  capacity_ = std::exchange(other.capacity_, 0);
  innermost_ = std::exchange(other.innermost_, 0);
  return *this;
}

void Document::reserve(std::size_t bytes) {
  if (bytes <= capacity_) return;
  HOLDPOINT_CHECK(bytes <= UINT32_MAX);
  auto new_buffer = std::make_unique_for_overwrite<char[]>(bytes);
  std::copy_n(nodes_.get(), size_, new_buffer.get());
  nodes_ = std::move(new_buffer);
  capacity_ = static_cast<std::uint32_t>(bytes);
}

}  // namespace holdpoint::policy
