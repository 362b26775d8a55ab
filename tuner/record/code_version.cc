#include "tuner/record/code_version.h"

#include <fmt/format.h>
#include <re2/re2.h>

#include <algorithm>
#include <deque>
#include <filesystem>
#include <fstream>
#include <set>

#include "launcher/confine/job_sight.h"
#include "launcher/text.h"
#include "tuner/invocation/interpreter.h"
#include "tuner/record/provenance.h"
#include "tuner/text/display.h"
#include "tuner/text/files.h"
#include "tuner/text/spelling.h"

namespace partune::tuner {
namespace {

namespace fs = std::filesystem;

// The nearest imports come first. These bound the time before the first trial.
constexpr std::size_t kMostCodeFiles = 1000;
constexpr std::uintmax_t kMostCodeFileBytes = 4 << 20;

std::string first_line(const fs::path& path) {
  std::ifstream stream(path);
  std::string line;
  std::getline(stream, line);
  return line;
}

std::optional<std::string> resolve_head(const fs::path& git_dir) {
  const std::string head = first_line(git_dir / "HEAD");
  if (!head.starts_with("ref: ")) return head.empty() ? std::nullopt : std::optional(head);
  const std::string ref = head.substr(5);
  const fs::path common = git_dir / first_line(git_dir / "commondir");  // differs in a worktree
  if (std::string loose = first_line(common / ref); !loose.empty()) return loose;
  std::ifstream packed(common / "packed-refs");
  for (std::string line; std::getline(packed, line);) {
    if (line.ends_with(" " + ref)) return line.substr(0, line.find(' '));
  }
  return std::nullopt;
}

// Collects the files that a program is made of.
class CodeWalk {
 public:
  CodeWalk(const std::string& script, const launcher::Environment& environment) {
    for (const std::string& folder :
         launcher::split(launcher::lookup(environment, "PYTHONPATH").value_or(""), ':'))
      add_root(folder);
    add_root(".");
    add_root("src");
    if (!add_program(script)) add_module(script + ".__main__");
  }

  bool add_program(const fs::path& path) {
    if (!is_readable_file(path)) return false;
    add_root(path.parent_path());
    add_file(path);
    return true;
  }

  const std::set<std::string>& packages() const { return packages_; }  // after checksums()

  storage::Facts checksums() {
    storage::Facts all;
    for (; !waiting_.empty() && all.size() < kMostCodeFiles; waiting_.pop_front()) {
      const fs::path path = waiting_.front();
      if (size_of_file(path) > kMostCodeFileBytes) continue;
      const std::string text = read_file(path);
      all[path] = checksum(text);
      const bool is_python = path.extension() == ".py" || RE2::PartialMatch(text, "^#!.*python");
      is_python ? follow_imports(path, text) : follow_calls(path, text);
    }
    return all;
  }

 private:
  // Relative below the working directory, so that a checkout can move.
  static fs::path spelling_of(const fs::path& path) {
    const fs::path whole = fs::absolute(path.empty() ? "." : path).lexically_normal();
    const fs::path relative = whole.lexically_relative(fs::current_path());
    return relative.empty() || *relative.begin() == ".." ? whole : relative;
  }

  void add_root(const fs::path& folder) {
    if (launcher::job_sees_folder(spelling_of(folder))) roots_.insert(spelling_of(folder));
  }

  bool add_file(const fs::path& path) {
    const auto [entry, is_new] = exists_.try_emplace(path.lexically_normal());
    if (is_new) entry->second = is_readable_file(path);
    if (is_new && entry->second) waiting_.push_back(spelling_of(path));
    return entry->second;
  }

  // "a.b" runs a/__init__.py as well as a/b.py.
  void add_module(fs::path folder, std::string_view name) {
    for (const std::string& part : launcher::split(name, '.')) {
      if (add_file(folder / (part + ".py"))) return;
      folder /= part;
      if (!add_file(folder / "__init__.py") && !launcher::job_sees_folder(folder)) return;
    }
  }

  void add_module(const std::string& name) {
    if (!modules_.insert(name).second) return;
    for (const fs::path& root : roots_) add_module(root, name);
  }

  void follow_imports(const fs::path& file, const std::string& text) {
    // BF is the last byte of a byte order mark.
    static const RE2 statement(
        R"((?m)(?:^|;|\xBF)[ \t]*(?:from[ \t]+(\.*)([\w.]*)[ \t]+)?import[ \t]*(\([^)]*\)|[ \t](?:\\\r?\n|[^\n#;])+))",
        RE2::Latin1);
    static const RE2 item(R"(([\w.]+)(?:\s+as\s+\w+)?)", RE2::Latin1);
    re2::StringPiece rest(text);
    for (std::string dots, package, list;
         RE2::FindAndConsume(&rest, statement, &dots, &package, &list);) {
      fs::path folder = file.parent_path();
      for (std::size_t up = 1; up < dots.size(); ++up) folder /= "..";
      const auto add = [&](const std::string& name) {
        if (dots.empty()) packages_.insert(name.substr(0, name.find('.')));
        dots.empty() ? add_module(name) : add_module(folder, name);
      };
      if (!package.empty()) add(package);
      re2::StringPiece items(list);
      for (std::string name; RE2::FindAndConsume(&items, item, &name);)
        add(package.empty() ? name : package + "." + name);
    }
  }

  // The scripts and modules that a shell script names.
  void follow_calls(const fs::path& file, const std::string& text) {
    static const RE2 call(R"(([\w./-]+\.(?:py|sh))\b|\s-m\s+([\w.]+))", RE2::Latin1);
    re2::StringPiece rest(text);
    for (std::string path, module; RE2::FindAndConsume(&rest, call, &path, &module);) {
      if (!module.empty()) add_module(module + ".__main__");
      // What is left of "$HERE/train.py" counts from the script's folder or the working directory.
      const fs::path tail = path.substr(path.find('/') + 1);
      for (const fs::path& each :
           {fs::path(path), file.parent_path() / path, file.parent_path() / tail, tail}) {
        if (!path.empty() && add_program(each)) break;
      }
    }
  }

  std::set<fs::path> roots_;
  std::set<std::string> modules_;
  std::set<std::string> packages_;
  std::map<std::string, bool> exists_;
  std::deque<fs::path> waiting_;
};

std::vector<std::string> changes_of_code(const storage::Run& before, const storage::Run& after) {
  constexpr std::size_t kMostFilesNamed = 3;
  constexpr std::size_t kCommitLetters = 10;
  std::vector<std::string> changes = changed_code_files(before.code, after.code);
  if (const std::size_t count = changes.size(); count > kMostFilesNamed + 1) {
    changes.resize(kMostFilesNamed);
    changes.push_back(count_of(count - kMostFilesNamed, "more file"));
  }
  for (const auto& [name, then] : before.versions) {
    const std::string now = launcher::lookup(after.versions, name).value_or(then);
    if (now == then || name == "partune" || name == "interpreter") continue;
    const std::size_t letters = name == "git commit" ? kCommitLetters : std::string::npos;
    changes.push_back(
        fmt::format("{} {} -> {}", name, then.substr(0, letters), now.substr(0, letters)));
  }
  return changes;
}

}  // namespace

std::optional<std::string> script_checksum(const std::string& script) {
  std::string module = script;
  std::ranges::replace(module, '.', '/');
  for (const std::string& path : {script, module + ".py", module + "/__main__.py"}) {
    if (is_readable_file(path)) return checksum(read_file(path));
  }
  return std::nullopt;
}

std::optional<std::string> git_commit_of(const std::string& script) {
  std::error_code unreadable;
  fs::path folder = fs::weakly_canonical(fs::absolute(script, unreadable), unreadable);
  while (folder.has_relative_path()) {
    folder = folder.parent_path();
    if (fs::is_directory(folder / ".git", unreadable)) return resolve_head(folder / ".git");
    const std::string link = first_line(folder / ".git");
    if (link.starts_with("gitdir: ")) return resolve_head(folder / link.substr(8));
  }
  return std::nullopt;
}

storage::Facts code_checksums(const Invocation& command) {
  CodeWalk walk(command.source().script, command.source().environment);
  for (const fs::path& file : command.files().other_files()) {
    if (file.extension() == ".py" || file.extension() == ".sh") walk.add_program(file);
  }
  return walk.checksums();
}

bool probe_may_see(const Invocation& command) {
  const Invocation::Source& source = command.source();
  const storage::Facts versions = interpreter_versions(source.python, source.environment);
  if (std::ranges::none_of(std::array{"torch", "paddlepaddle", "paddlepaddle_gpu"},
                           [&](const char* name) { return versions.contains(name); }))
    return false;
  CodeWalk walk(source.script, source.environment);
  if (walk.checksums().empty()) return true;  // an installed module
  return std::ranges::any_of(walk.packages(), [&](const std::string& name) {
    return is_installed_package(source.python, source.environment, name);
  });
}

std::vector<std::string> changed_code_files(const storage::Facts& before,
                                            const storage::Facts& after) {
  std::vector<std::string> paths;
  for (const auto& [path, then] : before) {
    if (launcher::lookup(after, path).value_or(then) != then) paths.push_back(path);
  }
  return paths;
}

void note_changed_code(const std::vector<storage::Run>& earlier_runs,
                       const std::vector<storage::Trial>& trials, storage::Run& run) {
  std::vector<std::string> changes;
  std::int64_t stale_count = 0;
  for (const storage::Run& earlier : earlier_runs) {
    const auto count = std::ranges::count_if(trials, [&](const storage::Trial& trial) {
      return trial.run_id == earlier.id && trial.result && trial.counts() && !trial.is_imported();
    });
    std::vector<std::string> since = changes_of_code(earlier, run);
    if (count == 0 || since.empty()) continue;
    if (stale_count == 0) changes = std::move(since);
    stale_count += count;
  }
  if (stale_count == 0) return;
  run.notes[kCodeNote] = fmt::format(
      "the code has changed since {} ran ({}), so {} may be out of date; pass --fresh to measure "
      "today's code",
      count_of(stale_count, "trial"), join(changes, ", "),
      stale_count == 1 ? "its result" : "their results");
  warn(run.notes[kCodeNote]);
}

}  // namespace partune::tuner
