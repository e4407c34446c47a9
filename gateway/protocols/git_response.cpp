#include "gateway/protocols/git_response.hpp"

#include <fmt/format.h>

#include "policy/base/unicode.hpp"

namespace holdpoint::protocols {
namespace {

using policy::format_pkt_line;
using policy::git_flush_packet;

enum class SideBand : char { data = 1, progress = 2, fatal = 3 };

constexpr std::size_t max_side_band_payload = 65515, max_git_message_characters = 4000;

std::string format_side_band(SideBand band, std::string_view payload) {
  std::string packets;
  for (std::size_t offset = 0; offset < payload.size(); offset += max_side_band_payload) {
    packets += format_pkt_line(fmt::format("{}{}", static_cast<char>(band),
                                           payload.substr(offset, max_side_band_payload)));
  }
  return packets;
}

// git prints each "ng" line as "! [remote rejected] main -> main (REASON)", and exits with 1.
std::string format_push_report(const HttpError& error, std::string_view text,
                               const policy::GitPush& push) {
  const auto reason = error.approval ? fmt::format("{} {}", error.code, error.approval->approval_id)
                                     : std::string(error.code);
  std::string report = format_pkt_line("unpack ok\n");
  for (const policy::GitRefUpdate& update : push.updates) {
    report += format_pkt_line(fmt::format("ng {} {}\n", update.ref, reason));
  }
  report += git_flush_packet;
  if (!push.uses_side_band) return report;
  return fmt::format("{}{}{}", format_side_band(SideBand::progress, text),
                     format_side_band(SideBand::data, report), git_flush_packet);
}

}  // namespace

Response render_git_error(const HttpError& error, std::string_view text,
                          const policy::GitRequest* request) {
  const std::string line = policy::truncate_text(text, max_git_message_characters) + '\n';
  const bool is_probe = request != nullptr && request->is_push && request->is_preliminary;
  const bool expects_no_report =
      request != nullptr && !request->push.updates.empty() && !request->push.expects_report;
  // git shows the text/plain body of a failed GET, but no body of a failed POST.
  if (request == nullptr || !request->is_post || is_probe || expects_no_report ||
      error.status == 401) {
    return {.status = error.status,
            .headers = {{"Content-Type", "text/plain; charset=utf-8"}},
            .body = line};
  }
  if (!request->is_push) {
    return {.headers = {{"Content-Type", "application/x-git-upload-pack-result"}},
            .body = format_pkt_line("ERR " + line)};
  }
  // If the commands could not be parsed, there is no ref to report on.
  return {.headers = {{"Content-Type", "application/x-git-receive-pack-result"}},
          .body = request->push.updates.empty() ? format_side_band(SideBand::fatal, line)
                                                : format_push_report(error, line, request->push)};
}

bool is_successful_push_report(std::string_view body) {
  return body.contains("unpack ok") && body.contains("ok refs/") && !body.contains("ng refs/");
}

}  // namespace holdpoint::protocols
