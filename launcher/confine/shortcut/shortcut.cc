// The shortcut: a library that confined programs preload, so that their reads need not wait for the
// tracer. It guards nothing. A call that it does not know, and any call of a static program,
// reaches the tracer and gets the same answer more slowly.
//
// It is linked against no library, so it loads beside any version of the C library.
#include <dirent.h>
#include <sys/mman.h>
#include <sys/sysmacros.h>
#include <unistd.h>

#include <climits>
#include <cstdio>
#include <cstdlib>

#include "launcher/confine/path_walk.h"
#include "launcher/confine/quick_look.h"
#include "launcher/confine/read_log.h"

namespace partune::launcher {
namespace {

// Threads may have small stacks. Longer paths are left to the tracer.
constexpr std::size_t kShortPathBytes = 1024;
using ShortLocation = BasicLocation<kShortPathBytes>;

const Layout* layout = nullptr;
ReadLog* read_log = nullptr;

[[gnu::constructor]] void map_layout() {
  const char* path = std::getenv(kLayoutVariable);
  const long fd = path ? traced_call(SYS_openat, AT_FDCWD, path, O_RDWR | O_CLOEXEC) : -1;
  if (fd < 0) return;
  const void* mapped = mmap(nullptr, sizeof(Layout), PROT_READ, MAP_SHARED, fd, 0);
  void* log =
      mmap(nullptr, sizeof(ReadLog), PROT_READ | PROT_WRITE, MAP_SHARED, fd, ReadLog::kOffset);
  if (mapped != MAP_FAILED && log != MAP_FAILED) {
    read_log = static_cast<ReadLog*>(log);
    layout = static_cast<const Layout*>(mapped);
  }
  direct_call(SYS_close, fd);
}

int as_from_libc(long result) {
  if (result >= 0) return static_cast<int>(result);
  errno = static_cast<int>(-result);
  return -1;
}

// False if only the tracer can answer.
bool locate(int folder_fd, const char* path, bool follows_link, ShortLocation& found) {
  PathWalk(*layout, 0, found)
      .follow(folder_fd, path, follows_link ? LastLink::kFollowed : LastLink::kKept);
  return found.error != ENAMETOOLONG && (!found.is_folder() || found.is_at_home(*layout));
}

long absence(const ShortLocation& found) { return found.error != 0 ? -found.error : -ENOENT; }

// False if it starts at a descriptor, or is too long.
bool spell_out(int folder_fd, const char* path, Layout::Path& whole) {
  if (*path == '/') return whole.assign(path);
  const long size =
      folder_fd == AT_FDCWD ? direct_call(SYS_getcwd, whole.data(), kShortPathBytes) : 0;
  if (size <= 0) return false;
  whole.resize(size > 2 ? size - 1 : 0);
  return whole.append("/", path);
}

[[gnu::noinline]] void note_read(int folder_fd, const char* path, const struct stat& file) {
  Layout::Path whole;
  if (spell_out(folder_fd, path, whole)) read_log->add(whole.view(), file);
}

void note_missing(int folder_fd, const char* path) {
  const struct stat status = ReadLog::status_of_missing(path);
  if (read_log->wants(path, status)) note_read(folder_fd, path, status);
}

// A script may have copied the whole data set, which a loader then reads from the base store.
[[gnu::noinline]] long open_in_base_store(int folder_fd, const char* path, int flags,
                                          struct stat& status) {
  Layout::Path name;
  Layout::Path stored;
  if (!spell_out(folder_fd, path, name)) return -1;
  const Layout::Path& store = layout->stores[layout->area_of(name.view()).disk].base;
  if (store.size() == 0 || !stored.assign(store.view(), name.view())) return -1;
  const long fd = direct_call(SYS_openat, AT_FDCWD, stored.as_path(), flags);
  if (fd < 0 || (direct_call(SYS_fstat, fd, &status) == 0 && S_ISREG(status.st_mode) &&
                 presence_stands(*layout, name.view(), status)))
    return fd;
  direct_call(SYS_close, fd);
  return -1;
}

[[gnu::noinline]] long open_in_view(int folder_fd, const char* path, int flags, long original) {
  ShortLocation found;
  const bool is_known = locate(folder_fd, path, (flags & O_NOFOLLOW) == 0, found);
  if (is_known && !found.is_detour) return original;
  if (original >= 0) direct_call(SYS_close, original);
  if (!is_known) return traced_call(SYS_openat, folder_fd, path, flags);
  return found.exists() ? direct_call(SYS_openat, AT_FDCWD, found.real().as_path(), flags)
                        : absence(found);
}

long open_to_read(int folder_fd, const char* path, int flags, struct stat& status) {
  long fd = direct_call(SYS_openat, folder_fd, path, flags);
  if (fd == -ENOENT) {
    const long stored = open_in_base_store(folder_fd, path, flags, status);
    if (stored >= 0) return stored;
  }
  if (fd >= 0) direct_call(SYS_fstat, fd, &status);
  if (answer_stands(*layout, folder_fd, path, fd, status)) return fd;
  fd = open_in_view(folder_fd, path, flags, fd);
  if (fd >= 0) direct_call(SYS_fstat, fd, &status);
  return fd;
}

int open_file(int folder_fd, const char* path, int flags, mode_t mode) {
  if (layout == nullptr || (flags & (O_ACCMODE | O_CREAT | O_TRUNC)) != 0)
    return as_from_libc(traced_call(SYS_openat, folder_fd, path, flags, mode));
  struct stat status;
  const long fd = open_to_read(folder_fd, path, flags, status);
  if (fd >= 0 && read_log->wants(path, status)) note_read(folder_fd, path, status);
  if (fd == -ENOENT) note_missing(folder_fd, path);
  return as_from_libc(fd);
}

[[gnu::noinline]] long stat_in_view(int folder_fd, const char* path, struct stat* status, int flags,
                                    long original) {
  ShortLocation found;
  if (!locate(folder_fd, path, (flags & AT_SYMLINK_NOFOLLOW) == 0, found))
    return traced_call(SYS_newfstatat, folder_fd, path, status, flags);
  if (found.is_detour && !found.exists()) return absence(found);
  const long result =
      found.is_detour ? direct_call(SYS_newfstatat, AT_FDCWD, found.real().as_path(), status, flags)
                      : original;
  if (result == 0 && found.is_folder()) found.merge_times(*status);
  return result;
}

int stat_file(int folder_fd, const char* path, struct stat* status, int flags) {
  if (layout == nullptr || (flags & AT_EMPTY_PATH) != 0)
    return as_from_libc(traced_call(SYS_newfstatat, folder_fd, path, status, flags));
  long result = direct_call(SYS_newfstatat, folder_fd, path, status, flags);
  if (!answer_stands(*layout, folder_fd, path, result, *status))
    result = stat_in_view(folder_fd, path, status, flags, result);
  if (result == -ENOENT) note_missing(folder_fd, path);
  return as_from_libc(result);
}

// For the calls that do not say which file they met. False if the tracer should answer.
bool is_untouched(int folder_fd, const char* path, int flags) {
  if (layout == nullptr || (flags & AT_EMPTY_PATH) != 0) return false;
  if (would_stand(*layout, folder_fd, path, flags)) return true;
  ShortLocation found;
  return locate(folder_fd, path, (flags & AT_SYMLINK_NOFOLLOW) == 0, found) && !found.is_detour &&
         found.source_count < 2;
}

}  // namespace

// Each has the C library's name for the linker only, since its headers declare them variously.
#define PARTUNE_AS(name) __asm__(name) __attribute__((visibility("default")))
#define PARTUNE_ALSO(function, name, other_name) \
  decltype(function) function##_as_##other_name PARTUNE_AS(#other_name) __attribute__((alias(name)))

extern "C" {

int open_path(const char* path, int flags, mode_t mode) PARTUNE_AS("open");
int open_path(const char* path, int flags, mode_t mode) {
  return open_file(AT_FDCWD, path, flags, mode);
}
PARTUNE_ALSO(open_path, "open", open64);
PARTUNE_ALSO(open_path, "open", __open_2);
PARTUNE_ALSO(open_path, "open", __open64_2);

int open_at(int folder_fd, const char* path, int flags, mode_t mode) PARTUNE_AS("openat");
int open_at(int folder_fd, const char* path, int flags, mode_t mode) {
  return open_file(folder_fd, path, flags, mode);
}
PARTUNE_ALSO(open_at, "openat", openat64);
PARTUNE_ALSO(open_at, "openat", __openat_2);
PARTUNE_ALSO(open_at, "openat", __openat64_2);

[[gnu::weak]] FILE* open_stream_in_glibc(const char* path, const char* mode) __asm__("_IO_fopen");

FILE* open_stream(const char* path, const char* mode) PARTUNE_AS("fopen");
FILE* open_stream(const char* path, const char* mode) {
  const auto has = [&](char letter) { return std::strchr(mode, letter) != nullptr; };
  const bool only_reads = *mode == 'r' && !has('+') && !has(',');
  if (!only_reads && open_stream_in_glibc != nullptr) return open_stream_in_glibc(path, mode);
  const int access = has('+') ? O_RDWR : *mode == 'r' ? O_RDONLY : O_WRONLY;
  const int creation = *mode == 'r' ? 0 : O_CREAT | (*mode == 'a' ? O_APPEND : O_TRUNC);
  const int fd =
      open_file(AT_FDCWD, path,
                access | creation | (has('x') ? O_EXCL : 0) | (has('e') ? O_CLOEXEC : 0), 0666);
  FILE* stream = fd < 0 ? nullptr : fdopen(fd, mode);
  if (fd >= 0 && stream == nullptr) direct_call(SYS_close, fd);
  return stream;
}
PARTUNE_ALSO(open_stream, "fopen", fopen64);

DIR* open_folder(const char* path) PARTUNE_AS("opendir");
DIR* open_folder(const char* path) {
  const int fd = open_file(AT_FDCWD, path, O_RDONLY | O_DIRECTORY | O_NONBLOCK | O_CLOEXEC, 0);
  DIR* folder = fd < 0 ? nullptr : fdopendir(fd);
  if (fd >= 0 && folder == nullptr) direct_call(SYS_close, fd);
  return folder;
}

int stat_path(const char* path, struct stat* status) PARTUNE_AS("stat");
int stat_path(const char* path, struct stat* status) {
  return stat_file(AT_FDCWD, path, status, 0);
}
PARTUNE_ALSO(stat_path, "stat", stat64);

int stat_link(const char* path, struct stat* status) PARTUNE_AS("lstat");
int stat_link(const char* path, struct stat* status) {
  return stat_file(AT_FDCWD, path, status, AT_SYMLINK_NOFOLLOW);
}
PARTUNE_ALSO(stat_link, "lstat", lstat64);

int stat_at(int folder_fd, const char* path, struct stat* status, int flags) PARTUNE_AS("fstatat");
int stat_at(int folder_fd, const char* path, struct stat* status, int flags) {
  return stat_file(folder_fd, path, status, flags);
}
PARTUNE_ALSO(stat_at, "fstatat", fstatat64);

// Programs that were built against glibc before 2.33, as most wheels are, call these three.
int old_stat_path(int, const char* path, struct stat* status) PARTUNE_AS("__xstat");
int old_stat_path(int, const char* path, struct stat* status) {
  return stat_file(AT_FDCWD, path, status, 0);
}
PARTUNE_ALSO(old_stat_path, "__xstat", __xstat64);

int old_stat_link(int, const char* path, struct stat* status) PARTUNE_AS("__lxstat");
int old_stat_link(int, const char* path, struct stat* status) {
  return stat_file(AT_FDCWD, path, status, AT_SYMLINK_NOFOLLOW);
}
PARTUNE_ALSO(old_stat_link, "__lxstat", __lxstat64);

int old_stat_at(int, int folder_fd, const char* path, struct stat* status, int flags)
    PARTUNE_AS("__fxstatat");
int old_stat_at(int, int folder_fd, const char* path, struct stat* status, int flags) {
  return stat_file(folder_fd, path, status, flags);
}
PARTUNE_ALSO(old_stat_at, "__fxstatat", __fxstatat64);

#ifdef SYS_statx
int stat_fully(int folder_fd, const char* path, int flags, unsigned mask, void* status)
    PARTUNE_AS("statx");
int stat_fully(int folder_fd, const char* path, int flags, unsigned mask, void* status) {
  return as_from_libc(is_untouched(folder_fd, path, flags)
                          ? direct_call(SYS_statx, folder_fd, path, flags, mask, status)
                          : traced_call(SYS_statx, folder_fd, path, flags, mask, status));
}
#endif

int check_access(const char* path, int wanted) PARTUNE_AS("access");
int check_access(const char* path, int wanted) {
  return as_from_libc(is_untouched(AT_FDCWD, path, 0)
                          ? direct_call(SYS_faccessat, AT_FDCWD, path, wanted)
                          : traced_call(SYS_faccessat, AT_FDCWD, path, wanted));
}

char* working_folder(char* buffer, std::size_t size) PARTUNE_AS("getcwd");
char* working_folder(char* buffer, std::size_t size) {
  char path[PATH_MAX];
  long result = layout ? direct_call(SYS_getcwd, path, sizeof path) : -1;
  if (result < 0 || layout->is_in_store(path)) result = traced_call(SYS_getcwd, path, sizeof path);
  if (result > 0 && path[0] != '/') result = -ENOENT;
  if (buffer != nullptr && size == 0) result = -EINVAL;
  if (size > 0 && result > static_cast<long>(size)) result = -ERANGE;
  if (as_from_libc(result) < 0) return nullptr;
  if (buffer == nullptr) buffer = static_cast<char*>(std::malloc(size > 0 ? size : result));
  return buffer ? static_cast<char*>(std::memcpy(buffer, path, result)) : nullptr;
}

}  // extern "C"

}  // namespace partune::launcher
