#include "tuner/apply/script_search.h"

#include <fcntl.h>
#include <fmt/core.h>
#include <unistd.h>

#include <algorithm>

#include "launcher/process/descriptor.h"
#include "tuner/record/dated_outputs.h"
#include "tuner/record/value_kinds.h"
#include "tuner/text/display.h"
#include "tuner/text/errors.h"
#include "tuner/text/files.h"
#include "tuner/text/spelling.h"

namespace partune::tuner {
namespace {

namespace fs = std::filesystem;
using Ids = std::set<std::string>;
using Splices = std::vector<Splice>;

// The user has seen the script's messages once, and a wrong edit makes misleading ones.
class Silence {
 public:
  Silence() {
    const launcher::Descriptor nowhere(open("/dev/null", O_WRONLY | O_CLOEXEC));
    dup2(nowhere.get(), STDERR_FILENO);
  }
  Silence(const Silence&) = delete;
  ~Silence() { dup2(errors_.get(), STDERR_FILENO); }

 private:
  launcher::Descriptor errors_{fcntl(STDERR_FILENO, F_DUPFD_CLOEXEC, STDERR_FILENO + 1)};
};

// Undoes shell_join().
Words words_of_line(std::string_view line) {
  Words words(1);
  char quote = 0;
  for (std::size_t at = 0; at < line.size(); ++at) {
    const char letter = line[at];
    if (letter == quote || (quote == 0 && (letter == '\'' || letter == '"'))) {
      quote ^= letter;
    } else if (quote == 0 && letter == ' ') {
      words.emplace_back();
    } else {
      words.back() += quote == 0 && letter == '\\' && at + 1 < line.size() ? line[++at] : letter;
    }
  }
  return words;
}

// Nothing if two of them overlap.
std::optional<std::vector<ShellSource>> spliced(std::vector<ShellSource> sources, Splices splices) {
  std::ranges::sort(splices, std::greater{});
  splices.erase(std::unique(splices.begin(), splices.end()), splices.end());
  const Splice* later = nullptr;
  for (const Splice& splice : splices) {
    if (later != nullptr && later->source == splice.source && later->at < splice.end)
      return std::nullopt;
    sources[splice.source].text.replace(splice.at, splice.end - splice.at, splice.text);
    later = &splice;
  }
  return sources;
}

// So that the others fit the text in which that one has been made.
void move_past(const Splice& made, Splices& others) {
  for (Splice& other : others) {
    if (other.source != made.source || other.at < made.end) continue;
    for (std::size_t* offset : {&other.at, &other.end})
      *offset = *offset - made.end + made.at + made.text.size();
  }
}

class ScriptSearch {
 public:
  ScriptSearch(const TypedScript& script, const ScriptGoal& goal)
      : script_(script),
        goal_(goal),
        changed_(differing_ids(goal.today, goal.wanted)),
        sources_(goal.sources),
        job_(goal.today) {}

  PatchedScript find() {
    if (!goal_.documents.empty()) job_ = run(goal_.sources).value_or(JobSettings{});
    if (job_.empty())
      throw std::runtime_error(
          "with the winner's settings in its argument files, the script does not reach its job. "
          "Nothing was written");
    note_what_varies(job_);
    for (const Intrusion each :
         {Intrusion::kNewValue, Intrusion::kAddOrRemove, Intrusion::kFixedInPlace})
      try_all(each);
    Words left;
    for (const std::string& id : wrong_ids(job_))
      left.push_back(describe_difference(id, job_, goal_.wanted));
    if (!left.empty()) {
      throw std::runtime_error(
          fmt::format("no edit that partune tried makes `{}` start the winner, so there is no "
                      "patch. Make these "
                      "changes yourself, and then run this again for any others:\n  {}",
                      goal_.sources.front().text, join(left, "\n  ")));
    }
    PatchedScript result{patch_of(sources_)};
    if (sources_.front().text != goal_.sources.front().text)
      result.new_line = sources_.front().text;
    for (const std::string& id : differing_ids(job_, goal_.wanted)) {
      if (!varying_.contains(id))
        result.side_effects.push_back(describe_difference(id, goal_.wanted, job_));
    }
    return result;
  }

 private:
  // Settings that must change together, as a micro batch and its accumulation do under a product of
  // the two, each put their own right and another wrong.
  void try_all(Intrusion intrusion) {
    Splices near_misses;
    for (const std::string& id : wrong_ids(job_)) {
      if (!wrong_ids(job_).contains(id)) continue;  // it has followed another
      std::optional<Splice> near_miss;
      for (const Splice& splice : propose_splices(sources_, id, job_, goal_.wanted, intrusion)) {
        const Verdict verdict = keep_if_better({splice}, id);
        if (verdict == Verdict::kNearMiss && !near_miss) near_miss = splice;
        if (verdict != Verdict::kKept) continue;
        near_miss.reset();
        move_past(splice, near_misses);
        break;
      }
      if (near_miss) near_misses.push_back(*near_miss);
    }
    if (near_misses.size() > 1) keep_if_better(near_misses, "");
  }

  enum class Verdict { kUseless, kNearMiss, kKept };

  // They are kept if they put that setting right, and none wrong.
  Verdict keep_if_better(const Splices& splices, const std::string& id) {
    constexpr int kMostTries = 100;
    auto sources = spliced(sources_, splices);
    if (!sources || ++try_count_ > kMostTries) return Verdict::kUseless;
    std::optional<JobSettings> job = run(*sources);
    if (!job) return Verdict::kUseless;
    note_what_varies(*job);
    const Ids before = wrong_ids(job_);
    const Ids wrong = wrong_ids(*job);
    if (wrong.contains(id)) return Verdict::kUseless;
    if (!std::ranges::includes(before, wrong)) return Verdict::kNearMiss;
    sources_ = std::move(*sources);
    job_ = std::move(*job);
    return Verdict::kKept;
  }

  // A date or a free port differs in every run. The script as it is tells which, and runs after the
  // edited one, so that its clock has moved at least as far.
  void note_what_varies(const JobSettings& job) {
    const Ids differing = differing_ids(job, goal_.today);
    const auto is_explained = [&](const std::string& id) {
      return changed_.contains(id) || varying_.contains(id);
    };
    if (std::ranges::all_of(differing, is_explained)) return;
    for (const std::string& id :
         differing_ids(run(script_, {}).value_or(goal_.today), goal_.today)) {
      if (!changed_.contains(id)) varying_.insert(id);
    }
  }

  Ids wrong_ids(const JobSettings& job) const {
    Ids ids = differing_ids(job, goal_.wanted);
    for (const auto& [id, setting] : job) {
      if (!changed_.contains(id) && !ids.contains(id) &&
          setting.earlier != goal_.wanted.at(id).earlier)
        ids.insert(id);
    }
    std::erase_if(ids, [&](const std::string& id) {
      return varying_.contains(id) ||
             (!changed_.contains(id) && job.contains(id) && goal_.wanted.contains(id) &&
              is_harmless(goal_.wanted.at(id), job.at(id)));
    });
    return ids;
  }

  // A name of the run may follow the settings. So may an exported variable that merely carries one,
  // unless a library or the training code reads it.
  bool is_harmless(const JobSetting& old, const JobSetting& now) const {
    if (old.kind != JobSetting::Kind::kWord && names_output(old.name, goal_.output_options))
      return true;
    if (old.kind != JobSetting::Kind::kVariable || matters_to_speed(old.name, old.text) ||
        goal_.training_code.find(old.name) != std::string::npos)
      return false;
    return std::ranges::any_of(changed_, [&](const std::string& id) {
      const JobSetting& setting = (goal_.wanted.contains(id) ? goal_.wanted : goal_.today).at(id);
      return now.text == setting.text ||
             (old.text + now.text).find(setting.name) != std::string::npos;
    });
  }

  FilePatch patch_of(const std::vector<ShellSource>& sources) const {
    FilePatch patch = goal_.documents;
    for (std::size_t index = 1; index < sources.size(); ++index) {
      if (sources[index].text != goal_.sources[index].text)
        patch[sources[index].path] = {goal_.sources[index].text, sources[index].text};
    }
    return patch;
  }

  std::optional<JobSettings> run(const std::vector<ShellSource>& sources) const {
    TypedScript script = script_;
    script.typed.words = words_of_line(sources.front().text);
    return run(script, patch_of(sources));
  }

  static std::optional<JobSettings> run(TypedScript script, const FilePatch& patch) try {
    const Silence silence;
    script.typed = unwrapped(script.typed);
    return flat_settings(ScriptRun(script, patch).origin().job);
  } catch (const Signalled&) {
    throw;
  } catch (const std::runtime_error&) {
    return std::nullopt;
  }

  const TypedScript& script_;
  const ScriptGoal& goal_;
  const Ids changed_;
  Ids varying_;
  std::vector<ShellSource> sources_;  // with the splices that have been kept
  JobSettings job_;                   // that the script starts with those
  int try_count_ = 0;
};

}  // namespace

std::vector<ShellSource> sources_of(const ScriptRun& run) {
  constexpr std::uintmax_t kMostBytes = 1 << 20;
  const JobOrigin& origin = run.origin();
  std::string line;
  for (const auto& [name, value] : origin.typed.environment) {
    if (launcher::lookup(origin.inherited, name) != value)
      line += fmt::format("{}={} ", name, shell_quote(value));
  }
  std::vector<ShellSource> sources{{{}, line + shell_join(origin.typed.words)}};

  std::vector<fs::path> files;
  std::vector<fs::path> folders{fs::weakly_canonical(origin.typed.folder)};
  for (const std::string& word : origin.typed.words) {
    if (!is_readable_file(origin.typed.folder / word)) continue;
    files.push_back(fs::weakly_canonical(origin.typed.folder / word));
    folders.push_back(files.back().parent_path());
  }
  std::ranges::move(run.files_read(), std::back_inserter(files));
  for (const fs::path& file : files) {
    // What the script has written is no source, and nor is a site's shared set-up.
    if (!is_readable_file(file) || launcher::as_job_sees(file) != file) continue;
    const fs::path path = fs::weakly_canonical(file);
    const auto holds_it = [&](const fs::path& folder) {
      return launcher::lies_in(path.native(), folder.native());
    };
    if (std::ranges::none_of(folders, holds_it) || path.extension() == ".py" ||
        size_of_file(path) > kMostBytes || origin.command.files().find(path) ||
        std::ranges::count(sources, path, &ShellSource::path) > 0)
      continue;
    if (std::string text = read_file(path); text.find('\0') == std::string::npos)
      sources.push_back({path, std::move(text)});
  }
  return sources;
}

PatchedScript patch_script(const TypedScript& script, const ScriptGoal& goal) {
  return ScriptSearch(script, goal).find();
}

}  // namespace partune::tuner
