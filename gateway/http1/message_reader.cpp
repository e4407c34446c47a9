#include "gateway/http1/message_reader.hpp"

#include <boost/beast/http/basic_parser.hpp>
#include <boost/version.hpp>

#include "gateway/net/byte_queue.hpp"
#include "gateway/net/deadline.hpp"

namespace holdpoint::http {
namespace beast = boost::beast;

// The state of the current message, filled in by Beast's callbacks.
class MessageReader::Parser {
 public:
  virtual ~Parser() = default;
  virtual void restart(bool skip_body) = 0;
  // Parses one element: the head, a part of the body, or a chunk's framing.
  virtual std::size_t put(std::string_view bytes, beast::error_code& error) = 0;
  virtual bool put_eof() = 0;

  // The head is copied, since the stream's buffer is reused for the body.
  void store_pair(std::string_view first, std::string_view second) {
    text.append(first, second);
    sizes.emplace_back(first.size(), second.size());
  }

  void clear_message() {
    text.clear();
    sizes.clear();
    auto headers = std::move(head.headers);
    headers.clear();
    head = {.headers = std::move(headers)};
    head_bytes = connection_bytes = 0;
    framing_fields = 0;
    is_head_complete = is_complete = has_ambiguous_framing = false;
  }

  void publish_head(bool is_request) {
    head.text = text.get_view();
    const char* position = head.text.data();
    const auto take_text = [&position](std::size_t size) {
      return std::string_view(std::exchange(position, position + size), size);
    };
    head.method = take_text(sizes.front().first);
    (is_request ? head.target : head.reason) = take_text(sizes.front().second);
    head.headers.resize(sizes.size() - 1);
    for (auto size = sizes.begin() + 1; auto& [name, value] : head.headers) {
      name = take_text(size->first);
      value = take_text(size++->second);
    }
    is_head_complete = true;
  }

  MessageHead head;
  ByteQueue text;
  std::vector<std::pair<std::size_t, std::size_t>> sizes;  // the first line, then each field
  std::string_view chunk;
  std::size_t head_bytes = 0, connection_bytes = 0;
  int framing_fields = 0;
  bool is_head_complete = false, is_complete = false, has_ambiguous_framing = false;
};

template <bool IsRequest>
class MessageReader::BeastParser final : public Parser {
 public:
  void restart(bool skip_body) override {
    auto& parser = beast_.emplace(*this);
    parser.header_limit(max_head_bytes);
    parser.body_limit(boost::none);
    parser.skip(skip_body);
  }

  std::size_t put(std::string_view bytes, beast::error_code& error) override {
    return beast_->put(boost::asio::const_buffer(bytes.data(), bytes.size()), error);
  }

  bool put_eof() override {
    beast::error_code error;
    beast_->put_eof(error);
    return !error;
  }

 private:
  using Code = beast::error_code;
  using Text = beast::string_view;

  struct Callbacks final : beast::http::basic_parser<IsRequest> {
    explicit Callbacks(Parser& parser_state) : state(parser_state) {}

    void on_request_impl(beast::http::verb, Text method, Text target, int version, Code&) override {
      state.store_pair(method, target);
      state.head.is_http11 = version == 11;
    }
    void on_response_impl(int status, Text reason, int version, Code&) override {
      state.store_pair({}, reason);
      state.head.status = status;
      state.head.is_http11 = version == 11;
    }
    void on_field_impl(beast::http::field field, Text name, Text value, Code& error) override {
      if (state.is_head_complete)
        return;  // trailers arrive after policy evaluation, and are dropped
      if (field == beast::http::field::content_length) {
        state.head.content_length = ascii::parse_integer<std::uint64_t>(value);
        state.has_ambiguous_framing |= ++state.framing_fields > 1 || !state.head.content_length;
      } else if (field == beast::http::field::transfer_encoding) {
        state.head.is_chunked = state.head.is_http11 && ascii::iequals(value, "chunked");
        state.has_ambiguous_framing |= ++state.framing_fields > 1 || !state.head.is_chunked;
      } else {
        state.store_pair(name, value);
        if (field == beast::http::field::connection) state.connection_bytes += value.size();
        if (field == beast::http::field::upgrade) state.head.has_upgrade = true;
        const std::size_t field_count = state.sizes.size() - 1;
        if (field_count > max_head_fields || state.connection_bytes > max_connection_bytes) {
          error = beast::http::error::header_limit;
        }
      }
    }
#if BOOST_VERSION >= 109000
    void on_trailer_field_impl(beast::http::field, Text, Text, Code&) override {}
#endif
    void on_header_impl(Code&) override {
      state.head.keep_alive = this->keep_alive();
      state.publish_head(IsRequest);
    }
    void on_body_init_impl(const boost::optional<std::uint64_t>&, Code&) override {}
    std::size_t on_body_impl(Text body, Code&) override { return (state.chunk = body).size(); }
    void on_chunk_header_impl(std::uint64_t, Text, Code&) override {}
    std::size_t on_chunk_body_impl(std::uint64_t, Text body, Code& error) override {
      return on_body_impl(body, error);
    }
    void on_finish_impl(Code&) override { state.is_complete = true; }

    Parser& state;
  };

  std::optional<Callbacks> beast_;
};

namespace {

ReadError classify_error(const beast::error_code& parse_error) {
  using beast::http::error;
  if (parse_error == error::header_limit) return ReadError::head_too_large;
  const bool is_framing_error = parse_error == error::bad_content_length ||
                                parse_error == error::multiple_content_length ||
                                parse_error == error::bad_transfer_encoding;
  return is_framing_error ? ReadError::ambiguous_framing : ReadError::malformed;
}

}  // namespace

MessageReader::MessageReader(TcpStream& stream, MessageKind kind) : stream_(stream) {
  if (kind == MessageKind::requests) {
    parser_ = std::make_unique<BeastParser<true>>();
  } else {
    parser_ = std::make_unique<BeastParser<false>>();
  }
}

MessageReader::~MessageReader() = default;

void MessageReader::start_message(bool is_head_response) {
  parser_->clear_message();
  parser_->restart(is_head_response);
}

const MessageHead& MessageReader::get_head() const { return parser_->head; }
bool MessageReader::is_complete() const { return parser_->is_complete; }

Task<std::expected<void, ReadError>> MessageReader::read_head(Duration timeout) {
  Parser& parser = *parser_;
  std::optional<Deadline> deadline;
  for (;;) {
    if (const auto bytes = stream_.get_input(); !bytes.empty()) {
      beast::error_code parse_error;
      const std::size_t consumed = parser.put(bytes, parse_error);
      stream_.consume(consumed);
      parser.head_bytes += consumed;
      if (parse_error && parse_error != beast::http::error::need_more)
        co_return std::unexpected(classify_error(parse_error));
      if (parser.has_ambiguous_framing) co_return std::unexpected(ReadError::ambiguous_framing);
      const std::size_t unparsed = parser.is_head_complete ? 0 : bytes.size() - consumed;
      if (parser.head_bytes + unparsed > max_head_bytes)
        co_return std::unexpected(ReadError::head_too_large);
      if (parser.is_head_complete) co_return {};

      if (!deadline) deadline.emplace(timeout);
      if (deadline->has_passed()) co_return std::unexpected(ReadError::timed_out);
      timeout = deadline->get_remaining();
    }
    const IoStatus status = co_await stream_.read_more(timeout);
    if (status == IoStatus::timed_out) co_return std::unexpected(ReadError::timed_out);
    if (status != IoStatus::ok) {
      const bool has_started = parser.head_bytes > 0 || !stream_.get_input().empty();
      co_return std::unexpected(has_started ? ReadError::truncated
                                            : ReadError::closed_before_message);
    }
  }
}

std::expected<std::string_view, ReadError> MessageReader::read_available() {
  Parser& parser = *parser_;
  parser.chunk = {};
  while (parser.chunk.empty() && !parser.is_complete && !stream_.get_input().empty()) {
    beast::error_code parse_error;
    const std::size_t consumed = parser.put(stream_.get_input(), parse_error);
    stream_.consume(consumed);
    // Beast 1.81 puts no bound on a chunk's size line or on trailers.
    const bool needs_input = parse_error == beast::http::error::need_more;
    const std::size_t framing_bytes =
        needs_input ? stream_.get_input().size() : consumed - parser.chunk.size();
    if (framing_bytes > max_head_bytes) return std::unexpected(ReadError::head_too_large);
    if (needs_input) break;
    if (parse_error) return std::unexpected(classify_error(parse_error));
  }
  return parser.chunk;
}

Task<std::expected<void, ReadError>> MessageReader::wait_readable(Duration timeout) {
  const IoStatus status = co_await stream_.read_more(timeout);
  if (status == IoStatus::ok || (status == IoStatus::closed && parser_->put_eof())) co_return {};
  co_return std::unexpected(status == IoStatus::timed_out ? ReadError::timed_out
                                                          : ReadError::truncated);
}

}  // namespace holdpoint::http
