#pragma once

#include "approval/record.hpp"
#include "ledger/row.hpp"

namespace holdpoint::ledger {

// Whether the approval's row should have a blob in `slot`.
inline bool has_blob(const approval::Payloads& payloads, Slot slot) {
  switch (slot) {
    case Slot::request:
      return payloads.request_bytes != 0;
    case Slot::view:
      return payloads.view_bytes != 0;
    case Slot::response:
      return payloads.has_response;
    case Slot::token:
      break;
  }
  return !payloads.token.empty();
}

}  // namespace holdpoint::ledger
