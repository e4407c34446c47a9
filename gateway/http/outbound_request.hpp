#pragma once

#include <array>
#include <cstdint>
#include <memory_resource>
#include <optional>
#include <string_view>
#include <vector>

#include "gateway/http/body_reader.hpp"
#include "policy/base/message.hpp"

namespace holdpoint::http {

// A request to send, as views. Each view must outlive the ClientStream, or come from store_text().
// A request of typical size needs no heap allocation.
class OutboundRequest {
  alignas(HeaderView) std::array<std::byte, 1024> buffer_;
  std::pmr::monotonic_buffer_resource arena_{buffer_.data(), buffer_.size()};

 public:
  OutboundRequest() { headers.reserve(16); }

  // Copies `first` followed by `second` into storage that lives as long as this request.
  std::string_view store_text(std::string_view first, std::string_view second = {}) {
    const std::size_t size = first.size() + second.size();
    auto* const text = static_cast<char*>(arena_.allocate(size + 1, 1));
    second.copy(text + first.copy(text, first.size()), second.size());
    return {text, size};
  }

  void add_headers(const Headers& added) {
    for (const auto& [name, value] : added) headers.push_back({name, value});
  }

  std::string_view method;
  std::string_view authority;         // the value of Host
  std::string_view target;            // path and query
  std::string_view upgrade_protocol;  // if not empty, a 101 response is final
  // Without Host and framing headers. Each must satisfy is_valid_header_text().
  std::pmr::vector<HeaderView> headers{&arena_};

  // The whole body, unless `streamed_body` is set.
  std::string_view body;
  // If it fails, the stream is reset, so that the server never sees a complete request.
  BodyReader* streamed_body = nullptr;
  std::optional<std::uint64_t> streamed_length;
};

}  // namespace holdpoint::http
