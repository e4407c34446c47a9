#include "gateway/protocols/event_id_filter.hpp"

#include <algorithm>

namespace holdpoint::protocols {
namespace {

class EventIdFilter final : public ResponseFilter {
 public:
  explicit EventIdFilter(std::function<std::string(std::string_view)> make_suffix)
      : make_suffix_(std::move(make_suffix)) {}

  bool write_chunk(std::string_view chunk, std::string& out) override {
    const auto is_line_end = [](char c) { return c == '\n' || c == '\r'; };
    while (!chunk.empty()) {
      const std::string_view text(chunk.begin(), std::ranges::find_if(chunk, is_line_end));
      out += text;
      line_prefix_ += text.substr(0, max_id_line_size - line_prefix_.size());
      if (text.size() == chunk.size()) break;
      if (line_prefix_.starts_with("id:")) {
        if (line_prefix_.size() == max_id_line_size) return false;
        const std::string_view id = ascii::trim(std::string_view(line_prefix_).substr(3));
        if (!id.empty()) out += make_suffix_(id);
      }
      line_prefix_.clear();
      out += chunk[text.size()];
      chunk.remove_prefix(text.size() + 1);
    }
    return true;
  }
  void finish_body(std::string& /*out*/) override {}

 private:
  static constexpr std::size_t max_id_line_size = 4096;
  std::function<std::string(std::string_view)> make_suffix_;
  std::string line_prefix_;
};

}  // namespace

std::unique_ptr<ResponseFilter> make_event_id_filter(
    std::function<std::string(std::string_view)> make_suffix) {
  return std::make_unique<EventIdFilter>(std::move(make_suffix));
}

}  // namespace holdpoint::protocols
