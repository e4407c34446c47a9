#include "gateway/forward_proxy/relay.hpp"

#include "gateway/net/channel.hpp"

namespace holdpoint::forward_proxy {
namespace {

constexpr std::chrono::seconds relay_check_interval(1);

Task<> copy_bytes(const Relay& relay, ByteStream& source, ByteStream& destination,
                  std::uint64_t& byte_count) {
  for (IoStatus status = IoStatus::ok; status != IoStatus::failed;) {
    if (const auto input = source.get_input(); !input.empty()) {
      if (co_await destination.write_bytes(input, relay_idle_timeout) != IoStatus::ok) break;
      source.consume(input.size());
      byte_count += input.size();
    }
    status = co_await source.read_more(relay_idle_timeout);
    if (status == IoStatus::closed) co_return destination.shutdown_write();
  }
  relay.close_streams();
}

Task<> join_directions(Task<> upload, Task<> download, Channel<bool>& finished) {
  upload.start();
  co_await download;
  co_await upload;
  finished.close();
}

}  // namespace

void Relay::close_streams() const {
  client.close();
  server.close();
}

Task<> Relay::run_directions(Task<> upload, Task<> download) {
  Channel<bool> finished;
  Task<> directions = join_directions(std::move(upload), std::move(download), finished);
  Duration idle_time{};
  for (std::uint64_t previous_total = 0; !directions.start();) {
    co_await finished.receive(relay_check_interval);
    if (finished.is_closed()) break;
    const std::uint64_t total = sent_bytes + received_bytes;
    idle_time = std::exchange(previous_total, total) == total ? idle_time + relay_check_interval
                                                              : Duration::zero();
    const Duration timeout =
        request.is_draining() ? Duration(relay_check_interval) : Duration(relay_idle_timeout);
    if (idle_time < timeout && co_await is_authorized()) continue;
    close_streams();
    break;
  }
  co_await directions;
}

Task<> relay_bytes(Relay& relay) {
  return relay.run_directions(copy_bytes(relay, relay.client, relay.server, relay.sent_bytes),
                              copy_bytes(relay, relay.server, relay.client, relay.received_bytes));
}

}  // namespace holdpoint::forward_proxy
