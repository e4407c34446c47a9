#pragma once

#include <cstddef>
#include <functional>
#include <string>
#include <string_view>

#include "approval/decision_request.hpp"
#include "gateway/net/tls_context.hpp"
#include "policy/base/error.hpp"
#include "policy/body/document.hpp"

namespace holdpoint::cli {

// The number of id characters that a listing prints, and the shortest accepted prefix. The first
// six are a serial number, so a shorter prefix with a typing error would select another approval.
inline constexpr std::size_t short_id_size = 8;

// A blocking client for a gateway's approval routes. Error messages are safe to print.
class Client {
 public:
  // From HOLDPOINT_URL, HOLDPOINT_CA_FILE and the credential in `token_variable`.
  [[nodiscard]] static Expected<Client> from_environment(
      const std::string& token_variable = "HOLDPOINT_TOKEN");

  [[nodiscard]] Expected<policy::Document> send_to_route(std::string method,
                                                         std::string_view target,
                                                         std::string json = {}) const;
  // `target` follows `/approvals`.
  [[nodiscard]] Expected<policy::Document> send_request(std::string method, std::string_view target,
                                                        std::string json = {}) const;

  // Calls `visit` for each approval that matches `query`, without content, until it returns false.
  [[nodiscard]] Expected<void> for_each_approval(
      const std::string& query, const std::function<bool(policy::Value)>& visit) const;

  // Returns the approval whose id equals or uniquely begins with `id`.
  [[nodiscard]] Expected<policy::Document> find_approval(const std::string& id) const;

  // Sends the grant and digest of `approval`, so that only the call that was read is decided.
  [[nodiscard]] Expected<policy::Document> submit_decision(
      policy::Value approval, const approval::DecisionRequest& decision) const;

 private:
  std::string url_, token_;
  TlsContext::Shared trust_;
};

// Returns `/ID`, for Client::send_request.
std::string get_approval_path(policy::Value approval);

}  // namespace holdpoint::cli
