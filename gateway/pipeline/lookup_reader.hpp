#pragma once

#include <memory>

#include "gateway/approvals/upstream_client.hpp"
#include "gateway/pipeline/config_snapshot.hpp"
#include "policy/match/lookup_plan.hpp"

namespace holdpoint::pipeline {

// Sends the requests of `plan` concurrently, with the credential and the headers of `stored`.
// `plan` refers to the policy of `snapshot`. A lookup that takes over 4 s is reported as failed.
Task<approval::Lookups> fetch_lookups(std::shared_ptr<const ConfigSnapshot> snapshot,
                                      approvals::StoredRequestPtr stored,
                                      std::shared_ptr<const policy::LookupPlan> plan,
                                      approvals::LookupPurpose purpose);

}  // namespace holdpoint::pipeline
