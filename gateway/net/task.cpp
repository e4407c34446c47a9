#include "gateway/net/task.hpp"

#include <array>
#include <new>

namespace holdpoint::task_detail {
namespace {

constexpr std::size_t size_step = 64;
#ifdef __SANITIZE_ADDRESS__
constexpr std::size_t max_frames_per_size = 0;  // recycling would hide a use after free
#else
constexpr std::size_t max_frames_per_size = 256;
#endif

struct FrameFreeList {
  struct Frame {
    Frame* next;
  };
  Frame* first = nullptr;
  std::size_t count = 0;
};

// Trivially destructible, so that an access needs no initialization guard.
constinit thread_local std::array<FrameFreeList, 64> free_lists;

struct FreeListCleanup {
  ~FreeListCleanup() {
    for (auto& free_list : free_lists) {
      while (free_list.first != nullptr)
        ::operator delete(std::exchange(free_list.first, free_list.first->next));
      free_list.count = 0;
    }
  }
};

}  // namespace

void* allocate_frame(std::size_t size) {
  const std::size_t index = size / size_step;
  if (index >= free_lists.size() || free_lists[index].count == 0) {
    thread_local const FreeListCleanup at_thread_exit;
    return ::operator new((index + 1) * size_step);
  }
  auto& free_list = free_lists[index];
  --free_list.count;
  return std::exchange(free_list.first, free_list.first->next);
}

void free_frame(void* frame, std::size_t size) noexcept {
  const std::size_t index = size / size_step;
  if (index >= free_lists.size() || free_lists[index].count == max_frames_per_size) {
    ::operator delete(frame);
    return;
  }
  auto& free_list = free_lists[index];
  ++free_list.count;
  free_list.first = new (frame) FrameFreeList::Frame{free_list.first};
}

}  // namespace holdpoint::task_detail
