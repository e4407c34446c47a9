#include "ledger/sqlite/buffered_wal.hpp"

#include <sqlite3.h>

#include <string>

#include "policy/base/check.hpp"

namespace holdpoint::ledger::sqlite {
namespace {

constexpr std::size_t max_write_bytes = 127 << 10U;  // the Unix VFS cannot write 128 KiB at once

// The methods of one open WAL file, extended with its buffer.
struct BufferedWal : sqlite3_io_methods {
  const sqlite3_io_methods* base_methods;
  sqlite3_int64 offset = 0;
  std::string buffer;
};

BufferedWal& get_wal(sqlite3_file* file) {
  return static_cast<BufferedWal&>(const_cast<sqlite3_io_methods&>(*file->pMethods));
}

int flush_wal(sqlite3_file* file) {
  auto& wal = get_wal(file);
  if (wal.buffer.empty()) return SQLITE_OK;
  const int code = wal.base_methods->xWrite(file, wal.buffer.data(),
                                            static_cast<int>(wal.buffer.size()), wal.offset);
  wal.buffer.clear();
  return code;
}

int write_wal(sqlite3_file* file, const void* data, int size, sqlite3_int64 offset) {
  auto& wal = get_wal(file);
  const auto byte_count = static_cast<std::size_t>(size);
  if (offset != wal.offset + std::ssize(wal.buffer) ||
      wal.buffer.size() + byte_count > max_write_bytes) {
    if (const int code = flush_wal(file); code != SQLITE_OK) return code;
    wal.offset = offset;
  }
  wal.buffer.append(static_cast<const char*>(data), byte_count);
  return SQLITE_OK;
}

template <auto Method, class... Arguments>
int flush_and_call(sqlite3_file* file, Arguments... arguments) {
  if (const int code = flush_wal(file); code != SQLITE_OK) return code;
  return (get_wal(file).base_methods->*Method)(file, arguments...);
}

// Bytes that are still buffered belong to a transaction that was rolled back.
int close_wal(sqlite3_file* file) {
  auto* const wal = &get_wal(file);
  file->pMethods = wal->base_methods;
  delete wal;
  return file->pMethods->xClose(file);
}

int open_file(sqlite3_vfs* /*vfs*/, const char* name, sqlite3_file* file, int flags,
              int* output_flags) {
  sqlite3_vfs* const base_vfs = sqlite3_vfs_find(nullptr);
  const int code = base_vfs->xOpen(base_vfs, name, file, flags, output_flags);
  if (code != SQLITE_OK || (flags & SQLITE_OPEN_WAL) == 0) return code;
  auto* const wal = new BufferedWal{*file->pMethods, file->pMethods};
  wal->buffer.reserve(max_write_bytes);  // write_wal() must not throw through SQLite
  wal->xWrite = write_wal;
  wal->xRead = flush_and_call<&sqlite3_io_methods::xRead>;
  wal->xSync = flush_and_call<&sqlite3_io_methods::xSync>;
  wal->xTruncate = flush_and_call<&sqlite3_io_methods::xTruncate>;
  wal->xFileSize = flush_and_call<&sqlite3_io_methods::xFileSize>;
  wal->xClose = close_wal;
  file->pMethods = wal;
  return SQLITE_OK;
}

}  // namespace

const char* get_buffered_wal_vfs() {
  static const char* const name = [] {
    static sqlite3_vfs vfs = *sqlite3_vfs_find(nullptr);
    vfs.zName = "holdpoint-buffered-wal";
    vfs.xOpen = open_file;
    HOLDPOINT_CHECK(sqlite3_vfs_register(&vfs, 0) == SQLITE_OK);
    return vfs.zName;
  }();
  return name;
}

}  // namespace holdpoint::ledger::sqlite
