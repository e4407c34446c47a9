#include "gateway/approvals/freeze_table.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <boost/intrusive/list.hpp>
#include <string_view>
#include <utility>

#include "policy/base/printable.hpp"

namespace holdpoint::approvals {
namespace {

auto& get_thread_watches() {
  thread_local boost::intrusive::list<FreezeWatch, boost::intrusive::constant_time_size<false>>
      watches;
  return watches;
}

// Returns the first state that satisfies `predicate`, of `caller` or of its delegation chain.
const FreezeState* find_freeze_state(const FreezeTable::States& states,
                                     const approval::Principal& caller, auto predicate) {
  const auto find_match = [&](std::string_view name) -> const FreezeState* {
    const auto found = states.find(std::tuple(std::string_view(caller.tenant), name));
    return found != states.end() && predicate(found->second) ? &found->second : nullptr;
  };
  const FreezeState* match = find_match(caller.actor);
  for (const auto& name : caller.chain) {
    if (match == nullptr) match = find_match(name);
  }
  return match;
}

}  // namespace

std::shared_ptr<const FreezeTable::States> FreezeTable::get_states() const {
  const std::scoped_lock lock(mutex_);
  return states_;
}

const FreezeTable::States& FreezeTable::get_cached_states() const {
  thread_local std::shared_ptr<const States> states;
  thread_local std::uint64_t cached_generation = 0;
  if (const std::uint64_t generation = generation_; !states || cached_generation != generation) {
    states = get_states();
    cached_generation = generation;
  }
  return *states;
}

std::optional<HttpError> FreezeTable::find_refusal(const approval::Principal& caller) const {
  if (caller.kind != approval::Principal::Kind::agent) return std::nullopt;
  const bool is_incomplete = is_incomplete_;  // read first, since a load clears it last
  const FreezeState* const frozen = find_freeze_state(
      get_cached_states(), caller, [](const FreezeState& state) { return state.is_frozen; });
  if (frozen != nullptr) {
    return HttpError{403, "agent_frozen",
                     fmt::format("An administrator has frozen the agent {}. Stop and tell the "
                                 "user; do not try another way.",
                                 quote_text(frozen->name))};
  }
  if (!is_incomplete) return std::nullopt;
  return HttpError{503, "ledger_unavailable",
                   "Not sent: the gateway has not reached its ledger since it started, so it "
                   "cannot tell whether this agent is frozen. Repeat the call shortly."};
}

bool FreezeTable::is_revoked(const approval::Principal& caller, Time created_at) const {
  const auto revokes = [&](const FreezeState& state) {
    return state.is_frozen || created_at < state.changed_at;
  };
  return generation_ != 0 && find_freeze_state(get_cached_states(), caller, revokes) != nullptr;
}

void FreezeTable::merge_state(const FreezeState& state) {
  static std::atomic<std::uint64_t> last_generation = 0;
  AgentId id{state.tenant, state.name};
  const auto current = states_->find(id);
  if (state.changed_at <= (current == states_->end() ? Time() : current->second.changed_at)) return;
  auto next = std::make_shared<States>(*states_);
  next->insert_or_assign(std::move(id), state);
  {
    const std::scoped_lock lock(mutex_);
    states_ = std::move(next);
  }
  generation_ = ++last_generation;
  set_incomplete(is_incomplete_);
}

void FreezeTable::set_incomplete(bool is_incomplete) {
  is_incomplete_ = is_incomplete;
  const auto is_frozen = [](const auto& entry) { return entry.second.is_frozen; };
  may_refuse_callers_ = is_incomplete || std::ranges::any_of(*states_, is_frozen);
}

FreezeWatch::FreezeWatch(const approval::Principal& caller, std::function<void()> on_freeze)
    : caller_(caller), on_freeze_(std::move(on_freeze)) {
  get_thread_watches().push_back(*this);
}

void FreezeWatch::cancel_frozen_requests(const FreezeTable& table) {
  for (const FreezeWatch& watch : get_thread_watches()) {
    if (table.check_caller(watch.caller_)) watch.on_freeze_();
  }
}

}  // namespace holdpoint::approvals
