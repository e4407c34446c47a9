#pragma once

#include <expected>
#include <initializer_list>
#include <string>
#include <string_view>

#include "approval/decision_request.hpp"
#include "gateway/api/response.hpp"
#include "gateway/approvals/approval_service.hpp"
#include "policy/body/document.hpp"

// Parses request bodies and queries. An unknown or repeated name is an error, because a misspelt
// `digest` or `status` would otherwise silently disable a check.
namespace holdpoint::api {

std::expected<policy::Document, HttpError> read_object(
    std::string_view body, std::initializer_list<std::string_view> keys);

std::expected<approval::DecisionRequest, HttpError> read_decision_request(std::string_view body);
std::expected<approval::Resolution, HttpError> read_resolution(std::string_view body);
std::expected<approvals::ApprovalFilter, HttpError> read_filter(std::string_view query, Time now);

struct StatisticsQuery {
  approvals::ApprovalFilter filter;
  std::size_t bucket_count = 0;
};
std::expected<StatisticsQuery, HttpError> read_statistics_query(std::string_view query, Time now);

std::expected<std::string, HttpError> read_run(std::string_view query);

}  // namespace holdpoint::api
