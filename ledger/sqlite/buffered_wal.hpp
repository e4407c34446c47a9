#pragma once

namespace holdpoint::ledger::sqlite {

// Registers a VFS that merges consecutive writes to the WAL file, and returns its name. SQLite
// makes two system calls for each page of a commit; this makes one for about 30 pages. It requires
// synchronous = FULL, under which every commit syncs before other connections can see it.
const char* get_buffered_wal_vfs();

}  // namespace holdpoint::ledger::sqlite
