#include "policy/base/file.hpp"

#include <fcntl.h>
#include <fmt/core.h>
#include <sys/stat.h>
#include <unistd.h>

#include <cstdio>
#include <memory>
#include <tuple>

#include "policy/base/crypto.hpp"
#include "policy/base/encoding.hpp"

namespace holdpoint {
namespace {

struct FileCloser {
  void operator()(std::FILE* stream) const { std::ignore = std::fclose(stream); }
};
using FileStream = std::unique_ptr<std::FILE, FileCloser>;

std::unexpected<Error> make_errno_error(std::string_view verb, const std::filesystem::path& file) {
  const std::error_code cause(errno, std::generic_category());
  return std::unexpected(
      Error{fmt::format("cannot {} {}: {}", verb, file.string(), cause.message())});
}

}  // namespace

Expected<std::string> read_file(const std::filesystem::path& file) {
  const FileStream stream(std::fopen(file.c_str(), "re"));
  if (!stream) return make_errno_error("read", file);
  std::string text;
  for (char block[1 << 14]; std::feof(stream.get()) == 0;) {
    text.append(block, std::fread(block, 1, sizeof block, stream.get()));
    if (std::ferror(stream.get()) != 0) return make_errno_error("read", file);
  }
  return text;
}

Expected<void> write_file(const std::filesystem::path& file, std::string_view text, int mode) {
  std::error_code not_found;
  auto target = std::filesystem::canonical(file, not_found);
  if (not_found) target = std::filesystem::absolute(file, not_found);
  struct stat existing{};
  const bool exists = ::stat(target.c_str(), &existing) == 0;
  if (exists) mode = static_cast<int>(existing.st_mode & 0777U);

  const std::string temporary = target.string() + '.' + to_hex(generate_random_bytes(4));
  const int descriptor = ::open(temporary.c_str(), O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, mode);
  if (descriptor < 0) return make_errno_error("write", file);
  FileStream stream(::fdopen(descriptor, "w"));
  // Keeps the owner under sudo. For other users it fails, and they are normally the owner.
  if (exists) std::ignore = ::fchown(descriptor, existing.st_uid, existing.st_gid);
  const bool is_written = stream && (!exists || ::fchmod(descriptor, mode) == 0) &&
                          std::fwrite(text.data(), 1, text.size(), stream.get()) == text.size() &&
                          std::fflush(stream.get()) == 0 && ::fsync(descriptor) == 0;
  // It is closed first, because the gateway does not load a file that is open for writing.
  if (!is_written || std::fclose(stream.release()) != 0 ||
      std::rename(temporary.c_str(), target.c_str()) != 0) {
    auto error = make_errno_error("write", file);
    ::unlink(temporary.c_str());
    return error;
  }
  // Makes the rename durable. Some file systems cannot sync a directory.
  if (const FileStream directory{std::fopen(target.parent_path().c_str(), "re")}) {
    ::fsync(::fileno(directory.get()));
  }
  return {};
}

}  // namespace holdpoint
