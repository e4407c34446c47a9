#pragma once

#include "gateway/approvals/approval_repository.hpp"
#include "gateway/approvals/approval_service.hpp"
#include "gateway/approvals/search.hpp"

// Queries over many approvals. ApprovalService documents their contracts.
namespace holdpoint::approvals {

Task<ServiceResult<ApprovalPage>> read_approval_page(ApprovalRepository& repository,
                                                     approval::Principal reader,
                                                     ApprovalFilter filter);

// `search` must have been constructed with `reader` and `filter`.
Task<ServiceResult<ApprovalPage>> read_search_page(ApprovalRepository& repository, Search& search,
                                                   const approval::Principal& reader,
                                                   const ApprovalFilter& filter);

Task<ServiceResult<Backlog>> measure_backlog(ApprovalRepository& repository);

}  // namespace holdpoint::approvals
