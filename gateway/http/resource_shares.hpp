#pragma once

#include <array>
#include <atomic>
#include <cstdint>
#include <functional>
#include <list>
#include <map>
#include <memory>
#include <mutex>
#include <string>

#include "gateway/net/task.hpp"
#include "policy/base/http_error.hpp"

// Divides a listener's resources among its callers. A caller may use four fifths of what the other
// callers leave free. So one caller alone gets most of the capacity, and some is always left.
namespace holdpoint::http {

enum class Resource : std::uint8_t { connections, upstream_connections, buffer_bytes };

template <class T>
using PerResource = std::array<T, 3>;

// A caller's use may be at most this multiple of the capacity that remains free.
inline constexpr std::size_t share_to_free_ratio = 4;

// The 503 for a caller that is over its share.
HttpError make_share_error(Resource resource);

// What one caller uses, on all of its connections. Thread-safe.
class CallerAccount {
 public:
  CallerAccount(std::string_view tenant, std::string_view name) : tenant_(tenant), name_(name) {}

  [[nodiscard]] bool is_for(std::string_view tenant, std::string_view name) const {
    return name_ == name && tenant_ == tenant;
  }
  // Like holdpoint::run_on_worker(), but first waits until the caller is below its share of
  // workers.
  Task<> run_on_worker(const std::function<void()>& work);

 private:
  friend class Reservation;
  void release_worker();

  std::string tenant_, name_;
  PerResource<std::atomic<std::size_t>> used_{};
  std::mutex mutex_;
  std::size_t worker_count_ = 0;
  std::list<std::function<void(bool)>> worker_waiters_;
};

// The capacities that one or more listeners share. Thread-safe.
class ResourcePool {
 public:
  explicit ResourcePool(PerResource<std::size_t> capacities) : capacities_(capacities) {}

  // An account exists as long as a connection holds it.
  std::shared_ptr<CallerAccount> get_account(std::string_view tenant, std::string_view name);

 private:
  friend class Reservation;
  static constexpr std::size_t min_purge_size = 1024;

  PerResource<std::size_t> capacities_;
  PerResource<std::atomic<std::size_t>> used_{};
  std::mutex mutex_;
  std::map<std::pair<std::string, std::string>, std::weak_ptr<CallerAccount>> accounts_;
  std::size_t purge_size_ = min_purge_size;
};

// One connection's use of one resource, released by the destructor.
class Reservation {
 public:
  Reservation(ResourcePool& pool, Resource resource)
      : pool_(pool), index_(std::to_underlying(resource)) {}
  ~Reservation() { release(); }
  Reservation(const Reservation&) = delete;
  Reservation& operator=(const Reservation&) = delete;

  // Releases the reservation, and charges later growth to `account`, which must outlive it.
  void set_account(CallerAccount* account);
  // The pool's only reservation may have any size, since retrying it later could not help.
  [[nodiscard]] bool grow_to(std::size_t amount);
  // The largest `amount` that grow_to() would accept now.
  [[nodiscard]] std::size_t get_max_amount() const;
  [[nodiscard]] std::size_t get_amount() const { return amount_; }
  void shrink_to(std::size_t amount);
  void release() { shrink_to(0); }

 private:
  [[nodiscard]] std::size_t compute_max_amount(std::size_t pool_use) const;

  ResourcePool& pool_;
  CallerAccount* account_ = nullptr;
  std::size_t index_;
  std::size_t amount_ = 0;
};

}  // namespace holdpoint::http
