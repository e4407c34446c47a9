#pragma once

#include <string>

namespace holdpoint::sandbox {

// Returns a classic BPF program for bubblewrap's --seccomp. It denies the system calls that cross
// namespaces: Unix and vsock sockets, terminal input injection, io_uring and the kernel keyring.
std::string build_seccomp_filter();

}  // namespace holdpoint::sandbox
