#pragma once

#include <algorithm>
#include <cstring>
#include <memory>
#include <span>
#include <string_view>

namespace holdpoint {

// An input or output buffer. It starts small, since most connections are idle or carry small
// messages. append() and prepare() invalidate earlier views.
class ByteQueue {
 public:
  [[nodiscard]] std::string_view get_view() const { return {bytes_.get() + begin_, size()}; }
  [[nodiscard]] std::size_t size() const { return end_ - begin_; }
  [[nodiscard]] bool empty() const { return begin_ == end_; }
  void consume(std::size_t count) { begin_ += count; }
  void clear() { begin_ = end_ = 0; }

  template <class... Parts>
  void append(const Parts&... parts) {
    const std::size_t added_size = (std::string_view(parts).size() + ...);
    if (empty()) clear();
    if (capacity_ - end_ < added_size)
      reallocate(std::max({size() + added_size, size() * 2, min_capacity}));
    char* position = bytes_.get() + end_;
    ((position = copy_part(std::string_view(parts), position)), ...);
    end_ += added_size;
  }

  // Returns space for the next read. The read size grows while reads fill the space.
  std::span<char> prepare() {
    if (empty()) clear();
    const std::size_t used_size = size();
    if (capacity_ < read_size_ || used_size + min_read_size / 4 > capacity_) {
      reallocate(std::max(read_size_, used_size * 2));
    } else if (capacity_ - end_ < capacity_ / 2) {
      std::memmove(bytes_.get(), bytes_.get() + begin_, used_size);
      begin_ = 0;
      end_ = used_size;
    }
    return {bytes_.get() + end_, capacity_ - end_};
  }

  void commit(std::size_t count) {
    end_ += count;
    if (end_ == capacity_) read_size_ = std::min(read_size_ * 8, max_read_size);
  }

  void shrink() {
    if (empty() && capacity_ > min_read_size) *this = {};
  }

 private:
  static constexpr std::size_t min_capacity = 512;
  static constexpr std::size_t min_read_size = std::size_t{4} << 10U;
  static constexpr std::size_t max_read_size = std::size_t{256} << 10U;

  // Inlined, so that copying a literal needs no call to memcpy().
  static char* copy_part(std::string_view part, char* destination) {
    if (!part.empty()) std::memcpy(destination, part.data(), part.size());
    return destination + part.size();
  }

  void reallocate(std::size_t capacity) {
    auto larger = std::make_unique_for_overwrite<char[]>(capacity);
    std::ranges::copy(get_view(), larger.get());
    bytes_ = std::move(larger);
    capacity_ = capacity;
    end_ -= begin_;
    begin_ = 0;
  }

  std::unique_ptr<char[]> bytes_;
  std::size_t capacity_ = 0, begin_ = 0, end_ = 0;
  std::size_t read_size_ = min_read_size;
};

}  // namespace holdpoint
