#include "gateway/sandbox/seccomp.hpp"

#include <linux/audit.h>
#include <linux/filter.h>
#include <linux/seccomp.h>
#include <sys/ioctl.h>
#include <sys/socket.h>
#include <sys/syscall.h>

#include <cerrno>
#include <cstddef>
#include <cstdint>
#include <vector>

namespace holdpoint::sandbox {
namespace {

#if defined(__x86_64__)
constexpr std::uint32_t native_architecture = AUDIT_ARCH_X86_64;
#elif defined(__aarch64__)
constexpr std::uint32_t native_architecture = AUDIT_ARCH_AARCH64;
#else
#error "define native_architecture for this target"
#endif

using Program = std::vector<sock_filter>;

constexpr std::uint32_t allow_action = SECCOMP_RET_ALLOW, deny_action = SECCOMP_RET_ERRNO | EPERM;
constexpr std::uint32_t unsupported_action = SECCOMP_RET_ERRNO | ENOSYS;

sock_filter make_load(std::size_t offset) {
  return {BPF_LD | BPF_W | BPF_ABS, 0, 0, static_cast<std::uint32_t>(offset)};
}
sock_filter make_return(std::uint32_t action) { return {BPF_RET | BPF_K, 0, 0, action}; }

// Runs `body` if the accumulator equals `value`.
void append_if_equal(Program& program, std::uint32_t value, const Program& body) {
  program.push_back({BPF_JMP | BPF_JEQ | BPF_K, 0, static_cast<std::uint8_t>(body.size()), value});
  program.append_range(body);
}

// Compares the low 32 bits of an argument, which are all that the kernel reads of these.
Program match_argument(std::size_t index, std::uint32_t mask,
                       const std::vector<std::uint32_t>& values, std::uint32_t match_action,
                       std::uint32_t default_action) {
  Program program{make_load(offsetof(seccomp_data, args) + index * sizeof(std::uint64_t)),
                  {BPF_ALU | BPF_AND | BPF_K, 0, 0, mask}};
  for (const auto value : values) append_if_equal(program, value, {make_return(match_action)});
  program.push_back(make_return(default_action));
  return program;
}

}  // namespace

std::string build_seccomp_filter() {
  constexpr std::uint32_t x32_syscall_bit = 0x40000000, socket_type_mask = 0xF, all_bits = ~0U;
  // Other ABIs number their system calls differently.
  Program program{make_load(offsetof(seccomp_data, arch)),
                  {BPF_JMP | BPF_JEQ | BPF_K, 1, 0, native_architecture},
                  make_return(SECCOMP_RET_KILL_PROCESS),
                  make_load(offsetof(seccomp_data, nr)),
                  {BPF_JMP | BPF_JGE | BPF_K, 0, 1, x32_syscall_bit},
                  make_return(unsupported_action)};
  // A Unix socket can connect to any visible socket file, even on a read-only mount.
  append_if_equal(
      program, SYS_socket,
      match_argument(0, all_bits, {AF_INET, AF_INET6, AF_NETLINK}, allow_action, deny_action));
  // A datagram pair could be redirected with sendto(); a connection-mode pair cannot.
  append_if_equal(program, SYS_socketpair,
                  match_argument(1, socket_type_mask, {SOCK_STREAM, SOCK_SEQPACKET}, allow_action,
                                 deny_action));
  append_if_equal(program, SYS_ioctl,
                  match_argument(1, all_bits, {TIOCSTI, TIOCLINUX}, deny_action, allow_action));
  for (const std::uint32_t number :
       {SYS_io_uring_setup, SYS_keyctl, SYS_add_key, SYS_request_key}) {
    append_if_equal(program, number, {make_return(unsupported_action)});
  }
  program.push_back(make_return(allow_action));
  return {reinterpret_cast<const char*>(program.data()), program.size() * sizeof(sock_filter)};
}

}  // namespace holdpoint::sandbox
