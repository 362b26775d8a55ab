// Follows a path through a private view, as the kernel would if the view were real. The tracer and
// the shortcut both use it, so it neither allocates nor throws.
#pragma once

#include <fcntl.h>
#include <sys/stat.h>

#include <cerrno>

#include "launcher/confine/direct_call.h"
#include "launcher/confine/layout.h"

namespace partune::launcher {

enum class LastLink {
  kFollowed,
  kKept,        // unless a slash follows, as by lstat
  kAlwaysKept,  // as by the calls that make, move and remove names
};

template <std::size_t kBytes>
struct BasicLocation {
  static constexpr int kMostSources = 3;

  bool exists() const { return error == 0 && mode != 0; }
  bool is_folder() const { return error == 0 && S_ISDIR(mode); }
  const FixedText<kBytes>& real() const { return sources[shown]; }

  // The source that gives it its inode and mode lies where its name says. If not, a process that
  // had it open could not tell where it is.
  bool is_at_home(const Layout& layout) const {
    return layout.without_store(real().view()) == name.view();
  }

  // A folder has changed when any of its sources has.
  void merge_times(struct stat& status) const {
    for (int at = 0; at < shown; ++at) {
      struct stat upper;
      if (direct_call(SYS_newfstatat, AT_FDCWD, sources[at].as_path(), &upper, 0) != 0) continue;
      const timespec& shown_time = status.st_mtim;
      if (upper.st_mtim.tv_sec != shown_time.tv_sec ? upper.st_mtim.tv_sec > shown_time.tv_sec
                                                    : upper.st_mtim.tv_nsec > shown_time.tv_nsec)
        status.st_mtim = status.st_ctim = upper.st_mtim;
    }
    if (source_count > 1) status.st_nlink = 1;  // which tells `find` not to count on it
  }

  int error = 0;    // why not even the folder that would hold it can be reached
  mode_t mode = 0;  // 0: nothing is there
  int source_count = 0;
  int shown = 0;
  bool is_detour = false;     // the kernel, given the same path, might end elsewhere
  bool is_open_file = false;  // a link in /proc to a descriptor, which only the kernel can follow
  bool ends_in_dot = false;
  bool ends_in_slash = false;
  FixedText<kBytes> name;                   // in the view, without links; empty for the root
  FixedText<kBytes> sources[kMostSources];  // on the disk, topmost first; one, but for a folder
};

template <std::size_t kBytes>
class PathWalk {
 public:
  // `thread` is the one that gave the path; 0 for our own.
  PathWalk(const Layout& layout, pid_t thread, BasicLocation<kBytes>& result)
      : layout_(layout), thread_(thread), at_(result) {}

  void follow(int folder_fd, std::string_view path, LastLink last_link) {
    at_.error = begin(folder_fd, path);
    while (at_.error == 0 && !walk(last_link)) continue;
    if (at_.ends_in_slash && at_.exists() && !at_.is_folder() && last_link != LastLink::kAlwaysKept)
      at_.error = ENOTDIR;
  }

 private:
  using Text = FixedText<kBytes>;
  static constexpr int kMostLinks = 40;

  static int error_unless(bool fits) { return fits ? 0 : ENAMETOOLONG; }

  static bool append_number(Text& text, unsigned number) {
    const char digit = static_cast<char>('0' + number % 10);
    return (number < 10 || append_number(text, number / 10)) &&
           text.append(std::string_view(&digit, 1));
  }

  // Returns an error number.
  static int read_link(const Text& link, Text& target) {
    const long size = direct_call(SYS_readlinkat, AT_FDCWD, link.as_path(), target.data(), kBytes);
    if (size < 0) return static_cast<int>(-size);
    if (size == kBytes) return ENAMETOOLONG;
    target.resize(size);
    return 0;
  }

  int begin(int folder_fd, std::string_view path) {
    if (path.empty()) return ENOENT;
    if (path.front() == '/') return error_unless(pending_.assign(path));
    Text& link = at_.name;
    link.assign("/proc/");
    thread_ == 0 ? link.append("thread-self") : append_number(link, thread_);
    link.append(folder_fd == AT_FDCWD ? "/cwd" : "/fd/");
    if (folder_fd != AT_FDCWD) append_number(link, folder_fd);
    if (const int error = read_link(link, target_)) return error == ENOENT ? EBADF : error;
    if (first_part(target_.view(), 1) != "/") return ENOTDIR;
    at_.is_detour = layout_.is_in_store(target_.view());
    return error_unless(pending_.assign(layout_.without_store(target_.view()), "/", path));
  }

  // From the root, or from just above an open folder. Returns what is left of the path.
  std::string_view start() {
    is_in_open_folder_ = false;
    for (const Layout::Path& open : open_folders()) {
      if (!lies_in(pending_.view(), open.view())) continue;
      at_.name.assign(folder_of(open.view()));
      at_.mode = S_IFDIR;
      return part_from(pending_.view(), at_.name.size());
    }
    at_.name.resize(0);
    enter_area();
    return pending_.view();
  }

  std::span<const Layout::Path> open_folders() const {
    return std::span(layout_.open_folders, layout_.open_folder_count);
  }

  // False if it has to begin again, with another path.
  bool walk(LastLink last_link) {
    std::string_view rest = start();
    while (at_.error == 0) {
      const std::size_t name_at = rest.find_first_not_of('/');
      if (name_at == std::string_view::npos) break;
      if (!S_ISDIR(at_.mode)) return fail(at_.mode == 0 ? ENOENT : ENOTDIR);
      rest.remove_prefix(name_at);
      const std::string_view name = first_part(rest, rest.find('/'));
      rest.remove_prefix(name.size());
      const bool is_last = rest.find_first_not_of('/') == std::string_view::npos;
      at_.ends_in_slash = is_last && !rest.empty();
      at_.ends_in_dot = name == ".";
      if (name == ".") continue;
      if (name == "..") return begin_again(folder_of(at_.name.view()), "/.", rest);
      step(name);
      const bool is_kept = is_last && (last_link == LastLink::kAlwaysKept ||
                                       (last_link == LastLink::kKept && rest.empty()));
      if (at_.error == 0 && S_ISLNK(at_.mode) && !is_kept) return take_link(rest);
    }
    return true;
  }

  bool fail(int error) {
    at_.error = error;
    return true;
  }

  bool begin_again(std::string_view folder, std::string_view middle, std::string_view rest) {
    Text& joined = at_.sources[1];
    if (!joined.assign(folder, "/", middle, rest)) return fail(ENAMETOOLONG);
    const std::size_t slashes = joined.view().find_first_not_of('/');
    pending_.assign(slashes == std::string_view::npos ? "/"
                                                      : part_from(joined.view(), slashes - 1));
    return false;
  }

  bool take_link(std::string_view rest) {
    if (++links_ > kMostLinks) return fail(ELOOP);
    if (const int error = read_link(at_.real(), target_)) return fail(error);
    const std::string_view name = at_.name.view();
    const std::string_view folder = folder_of(name);
    if (thread_ != 0 && (name == "/proc/self" || name == "/proc/thread-self")) {
      target_.resize(0);
      append_number(target_, thread_);
    }
    const std::string_view target = target_.view();
    const bool is_absolute = first_part(target, 1) == "/";
    if (!lies_in(folder, "/proc") || folder == "/proc")
      return begin_again(is_absolute ? "" : folder, target, rest);

    constexpr std::string_view kDeleted = " (deleted)";
    const bool is_writable = (at_.mode & 0077) == 0 && (at_.mode & S_IWUSR) != 0;
    if (is_absolute && !is_writable &&
        part_from(target, target.size() - kDeleted.size()) != kDeleted)
      return begin_again("", layout_.without_store(target), rest);
    at_.is_open_file = true;
    at_.mode = S_IFREG;
    return rest.empty() || fail(ENOTDIR);
  }

  void step(std::string_view name) {
    constexpr std::size_t kLongestName = 255;
    if (name.size() > kLongestName || !at_.name.append("/", name)) {
      at_.error = ENAMETOOLONG;
      return;
    }
    for (const Layout::Path& open : open_folders()) is_in_open_folder_ |= open == at_.name.view();
    if (is_in_open_folder_ || layout_.area_of(at_.name.view()).folder == at_.name.view()) {
      enter_area();
      return;
    }
    const int count = at_.source_count;
    clear();
    for (int index = 0; index < count && at_.error == 0; ++index) {
      Text& source = at_.sources[index];
      const bool is_marked = layout_.is_in_store(source.view()) && read_mark(source, name);
      if (!source.append("/", name)) at_.error = ENAMETOOLONG;
      const int count_before = at_.source_count;
      const bool may_merge = consider(source);
      if (may_merge && is_marked) take_mark(at_.source_count > count_before);
      if (!may_merge || is_marked) break;
    }
    settle();
  }

  void enter_area() {
    const Layout::Stores& stores = layout_.stores[layout_.area_of(at_.name.view()).disk];
    clear();
    for (const Layout::Path* store : {&stores.own, &stores.base}) {
      if (store->size() == 0 || is_in_open_folder_) continue;
      if (!target_.assign(store->view(), at_.name.view())) at_.error = ENAMETOOLONG;
      if (!consider(target_)) return settle();
    }
    consider(at_.name);
    settle();
  }

  // Into target_.
  bool read_mark(Text& folder, std::string_view name) {
    const std::size_t size = folder.size();
    const int error =
        folder.append("/", kMarksFolder, "/", name) ? read_link(folder, target_) : ENAMETOOLONG;
    folder.resize(size);
    if (error == ENAMETOOLONG) at_.error = error;
    return error == 0;
  }

  void take_mark(bool has_own_entry) {
    at_.is_detour = true;
    if (has_own_entry) at_.shown = at_.source_count - 1;
    std::string_view paths = target_.view();
    while (paths != kNothingBelow && !paths.empty() && at_.source_count < at_.kMostSources) {
      std::size_t size = 1;
      while (size < paths.size() && first_part(part_from(paths, size), 2) != "//") ++size;
      Text& source = at_.sources[at_.source_count];
      source.assign(first_part(paths, size));
      if (!consider(source)) return;
      paths = part_from(paths, size + 1);
    }
  }

  void clear() {
    at_.source_count = 0;
    at_.shown = -1;
    at_.mode = 0;
    lookup_error_ = 0;
  }

  // Makes it a source if it is there. Returns whether those below it still count.
  bool consider(const Text& source) {
    struct stat status;
    const long result =
        direct_call(SYS_newfstatat, AT_FDCWD, source.as_path(), &status, AT_SYMLINK_NOFOLLOW);
    if (result != 0) {
      if (result != -ENOENT && result != -ENOTDIR) lookup_error_ = static_cast<int>(-result);
      return true;
    }
    if (at_.mode != 0 && !S_ISDIR(status.st_mode)) return false;
    at_.mode = status.st_mode;
    at_.sources[at_.source_count++] = source;
    return S_ISDIR(status.st_mode);
  }

  void settle() {
    if (at_.shown < 0) at_.shown = at_.source_count > 0 ? at_.source_count - 1 : 0;
    if (at_.mode == 0 && at_.error == 0) at_.error = lookup_error_;
    if (at_.mode != 0 && at_.real().view() != at_.name.view()) at_.is_detour = true;
  }

  const Layout& layout_;
  const pid_t thread_;
  BasicLocation<kBytes>& at_;
  Text pending_;  // absolute
  Text target_;   // of the last link or mark that was read
  int links_ = 0;
  int lookup_error_ = 0;
  bool is_in_open_folder_ = false;
};

}  // namespace partune::launcher
