#include "tuner/apply/file_patch.h"

#include <fcntl.h>
#include <fmt/core.h>
#include <re2/re2.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <span>
#include <vector>

#include "launcher/process/descriptor.h"
#include "tuner/text/errors.h"
#include "tuner/text/files.h"
#include "tuner/text/mask.h"

namespace partune::tuner {
namespace {

namespace fs = std::filesystem;
using Lines = std::vector<std::string_view>;

// Each with its ending. Only a line feed ends one for `patch`.
Lines lines_of(std::string_view text, bool ends_at_return) {
  static const RE2 any_line(R"([^\r\n]*(?:\r?\r?\n|\r|$))", RE2::Latin1);
  static const RE2 unix_line(R"([^\n]*\n?)", RE2::Latin1);
  Lines lines;
  for (re2::StringPiece rest(text); !rest.empty();) {
    const char* start = rest.data();
    RE2::Consume(&rest, ends_at_return ? any_line : unix_line);
    lines.emplace_back(start, rest.data());
  }
  return lines;
}

std::string_view without_ending(std::string_view line) {
  return line.substr(0, line.find_first_of("\r\n"));
}

// Lines of the old text that give way to lines of the new.
struct LineChange {
  std::size_t old_at, old_end, new_at, new_end;
};

// After a difference, it goes on at the nearest pair of equal lines. That is not always the
// shortest diff, but is for the few lines that settings change.
std::vector<LineChange> line_changes(const Lines& old, const Lines& now) {
  std::vector<LineChange> changes;
  const auto change_at = [&](std::size_t old_at, std::size_t new_at) -> LineChange {
    for (std::size_t skipped = 0; skipped < old.size() - old_at + now.size() - new_at; ++skipped) {
      for (std::size_t removed = 0; removed <= skipped; ++removed) {
        const std::size_t old_end = old_at + removed;
        const std::size_t new_end = new_at + skipped - removed;
        if (old_end < old.size() && new_end < now.size() && old[old_end] == now[new_end])
          return {old_at, old_end, new_at, new_end};
      }
    }
    return {old_at, old.size(), new_at, now.size()};
  };
  for (std::size_t old_at = 0, new_at = 0; old_at < old.size() || new_at < now.size();) {
    const LineChange change = change_at(old_at, new_at);
    if (change.old_end > old_at || change.new_end > new_at) changes.push_back(change);
    old_at = std::min(change.old_end + 1, old.size());
    new_at = std::min(change.new_end + 1, now.size());
  }
  return changes;
}

void add_marked(char mark, const Lines& lines, std::size_t at, std::size_t end, std::string& text) {
  for (const std::string_view line : std::span(lines).subspan(at, end - at)) {
    text.append(1, mark).append(line);
    if (!line.ends_with('\n')) text += "\n\\ No newline at end of file\n";
  }
}

std::string hunks_of(const PatchedFile& file, std::size_t context) {
  const Lines old = lines_of(file.before, /*ends_at_return=*/false);
  const Lines now = lines_of(file.after, /*ends_at_return=*/false);
  const std::vector<LineChange> changes = line_changes(old, now);
  const auto range = [](std::size_t at, std::size_t end) {
    return fmt::format("{},{}", end > at ? at + 1 : at, end - at);
  };
  std::string text;
  for (auto first = changes.begin(), last = first; first != changes.end(); first = ++last) {
    while (last + 1 != changes.end() && last[1].old_at - last->old_end <= 2 * context) ++last;
    const std::size_t lead = std::min(context, first->old_at);
    const std::size_t trail = std::min(context, old.size() - last->old_end);
    std::size_t shown = first->old_at - lead;
    text += fmt::format("@@ -{} +{} @@\n", range(shown, last->old_end + trail),
                        range(first->new_at - lead, last->new_end + trail));
    for (const LineChange& change : std::span(first, last + 1)) {
      add_marked(' ', old, shown, change.old_at, text);
      add_marked('-', old, change.old_at, change.old_end, text);
      add_marked('+', now, change.new_at, change.new_end, text);
      shown = change.old_end;
    }
    add_marked(' ', old, shown, shown + trail, text);
  }
  return text;
}

void replace_content(const fs::path& path, const std::string& old, const std::string& content) {
  struct stat status{};
  if (stat(path.c_str(), &status) != 0) launcher::throw_errno("cannot write " + path.string());
  if (status.st_nlink == 1) {
    write_file_atomically(path, content);
    // Only root can give a file away, but others can still keep its group.
    if (chown(path.c_str(), status.st_uid, status.st_gid) != 0)
      std::ignore = chown(path.c_str(), geteuid(), status.st_gid);
    return;
  }
  // A new file would leave the other hard links behind, so a copy guards this write instead.
  const fs::path copy = fmt::format("{}.{}.before-partune", path.string(), getpid());
  write_file_atomically(copy, old, kPrivateMode);
  const launcher::Descriptor file(open(path.c_str(), O_WRONLY | O_TRUNC | O_CLOEXEC));
  if (!file || !launcher::write_all(file.get(), content))
    launcher::throw_errno(
        fmt::format("cannot write {}, whose old content is in {}", path.string(), copy.string()));
  fs::remove(copy);
}

}  // namespace

std::string in_bytes_of(std::string_view original, std::string_view edited) {
  constexpr std::string_view kByteOrderMark = "\uFEFF";
  std::string bytes;
  for (; original.starts_with(kByteOrderMark); original.remove_prefix(kByteOrderMark.size()))
    bytes += kByteOrderMark;
  const std::string_view end_mark = original.ends_with('\x1a') ? "\x1a" : "";
  original.remove_suffix(end_mark.size());

  const Lines raw = lines_of(original, /*ends_at_return=*/true);
  const Lines whole = lines_of(edited, /*ends_at_return=*/true);
  Lines old = raw;
  Lines now = whole;
  for (Lines* lines : {&old, &now}) std::ranges::transform(*lines, lines->begin(), without_ending);
  const auto ending_near = [&](std::size_t at) -> std::string_view {
    for (std::size_t end = std::min(at + 1, raw.size()); end > 0; --end) {
      if (raw[end - 1] != old[end - 1]) return raw[end - 1].substr(old[end - 1].size());
    }
    return "\n";
  };
  const std::vector<LineChange> changes = line_changes(old, now);
  auto change = changes.begin();
  for (std::size_t old_at = 0, new_at = 0; new_at < now.size(); ++old_at, ++new_at) {
    if (change != changes.end() && new_at == change->new_end) old_at = (change++)->old_end;
    bytes += now[new_at];
    if (whole[new_at] != now[new_at]) bytes += ending_near(old_at);
  }
  return bytes.append(end_mark);
}

std::string unified_diff(const FilePatch& patch, const fs::path& folder) {
  constexpr std::size_t kUsualContext = 3;
  std::string text;
  for (const auto& [path, file] : patch) {
    std::size_t context = kUsualContext;
    std::string hunks = hunks_of(file, context);
    while (context > 0 && masked(hunks) != hunks) hunks = hunks_of(file, --context);
    const std::string name = path.lexically_proximate(folder);
    // Without the tab, `patch` would end the name at its first space.
    text += fmt::format("--- a/{0}{1}\n+++ b/{0}{1}\n{2}", name,
                        name.find(' ') == std::string::npos ? "" : "\t", hunks);
  }
  return text;
}

void write_patch(const FilePatch& patch) {
  for (const auto& [path, file] : patch) {
    if (read_file(path) != file.before)
      throw InputError(path.string() + " has just changed, so nothing was written. Run this again");
    if (access(path.c_str(), W_OK) != 0 || (mode_of(path) & fs::perms(0222)) == fs::perms::none)
      throw InputError(path.string() + " is read-only, so nothing was written. Make it writable");
  }
  auto next = patch.begin();
  try {
    for (; next != patch.end(); ++next)
      replace_content(next->first, next->second.before, next->second.after);
  } catch (const std::runtime_error&) {
    // Half of the settings may be another training.
    for (auto done = patch.begin(); done != next; ++done)
      replace_content(done->first, done->second.after, done->second.before);
    throw;
  }
}

}  // namespace partune::tuner
