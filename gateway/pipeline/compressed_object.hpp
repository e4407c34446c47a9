#pragma once

#include <cstdint>
#include <memory>
#include <optional>

#include "gateway/pipeline/request_context.hpp"
#include "gateway/upstream/response_reader.hpp"

// An object that the upstream stores compressed is forwarded as stored, so that its size, ETag,
// checksums and byte ranges stay valid. It is decompressed only to check it for secrets.
namespace holdpoint::pipeline {

// How a GET is sent and its response relayed.
enum class FetchMode : std::uint8_t {
  as_requested,
  scan_only,   // checks a prefix of the object for the cache, and forwards nothing
  after_scan,  // as requested, with a range that the cache should now cover
  from_start,  // checks and trims in one pass, for a range that the cache cannot cover
  decoded,     // the object contains a secret, so it is decoded and masked
};

struct ObjectFetch {
  FetchMode mode = FetchMode::as_requested;
  // For FetchMode::scan_only: the prefix's size, and the guard that excludes concurrent scans.
  std::uint64_t scan_size = 0;
  std::shared_ptr<void> scan_guard;
};

struct ObjectRelayResult {
  std::optional<ObjectFetch> next_fetch;  // if set, nothing was written: send the GET again
  std::optional<upstream::ResponseError> error;
};

bool needs_object_relay(const RequestContext& call, upstream::UpstreamCall& upstream_call);
Task<ObjectRelayResult> relay_compressed_object(RequestContext& call,
                                                upstream::UpstreamCall& upstream_call,
                                                const ObjectFetch& fetch);

// For scan_only and from_start, since decompression needs the bytes before the requested range.
void widen_ranges_to_whole_object(http::OutboundRequest& request);

}  // namespace holdpoint::pipeline
