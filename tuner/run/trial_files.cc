#include "tuner/run/trial_files.h"

#include <re2/re2.h>
#include <unistd.h>

#include <algorithm>
#include <set>

#include "launcher/confine/disk.h"
#include "tuner/command/output_folders.h"

namespace partune::tuner {
namespace {

namespace fs = std::filesystem;
using launcher::Reach;

const auto kOwnStart = fs::file_time_type::clock::now();

std::vector<fs::path> output_folders(const NodeJob& job) {
  std::vector<fs::path> folders;
  for (const storage::Launch& launch : job.launches) {
    folders.push_back(Site{.folder = job.site_folder, .node = launch.node}.private_folder());
    std::ranges::copy(output_folders_of(launch), std::back_inserter(folders));
  }
  std::error_code unreadable;
  for (fs::path& folder : folders) folder = fs::weakly_canonical(fs::absolute(folder), unreadable);
  return folders;
}

bool holds_code(const fs::path& folder) {
  std::error_code unreadable;
  return std::ranges::any_of(
      fs::directory_iterator(folder, unreadable),
      [](const fs::directory_entry& entry) { return entry.path().extension() == ".py"; });
}

// Empty for what tools keep for themselves.
std::string kind_of_file(const fs::path& file) {
  const fs::path name = file.lexically_proximate(fs::current_path());
  const bool is_here = *name.begin() != "..";
  if (!is_here && launcher::lies_in(file.native(), "/tmp") &&
      !launcher::lies_in(fs::current_path().native(), "/tmp"))
    return "";
  const auto general = [](const std::string& part) {
    return RE2::PartialMatch(part, R"(\d)") ? "*" : part;
  };
  std::string kind;
  for (const fs::path& part : name.parent_path()) {
    if (RE2::FullMatch(part.native(), R"(\.\w.*|__pycache__|tmp\w{8}|torchinductor_.*)")) return "";
    kind += general(part) + "/";
  }
  const std::string extension = general(name.extension());
  return kind + (extension == "*" ? "*.*" : "*" + extension);
}

launcher::ViewPlan plan_for(const NodeJob& job) {
  const launcher::LaunchOptions& options = job.share.options;
  launcher::Environment environment = options.environment;
  launcher::overlay(environment, job.launches.front().env);
  launcher::ViewPlan plan = job.confinement.plan(job.views, job.view_name, environment);
  plan.node_count =
      job.launches.size() > 1 ? 1 : job.share.shape.nodes;  // simulated ones share all
  plan.node = job.launches.front().node;
  plan.passages.add({fs::absolute(options.log_dir)});
  plan.passages.add_shared_memory();
  // One in an output folder is read where it lies.
  if (const std::string& file = job.metric.file; !file.empty() && file.find('{') == file.npos)
    plan.passages.add({fs::absolute(file), Reach::kContents, /*is_pattern=*/true});
  return plan;
}

}  // namespace

TrialFiles::TrialFiles(const NodeJob& job)
    : outputs_(output_folders(job)), own_folder_(fs::absolute(job.share.options.log_dir)) {
  if (job.confinement.is_off) {
    make_real_outputs(outputs_, job.keeps_output);
    return;
  }
  launcher::ViewPlan plan = plan_for(job);
  std::vector<fs::path> real_outputs;
  for (const fs::path& folder : outputs_) {
    if (job.keeps_output) plan.passages.add({folder});
    if (plan.passages.reach_at(folder.native()) > Reach::kOnTheWay) real_outputs.push_back(folder);
  }
  make_real_outputs(real_outputs, job.keeps_output);
  view_.emplace(std::move(plan));
  for (const fs::path& folder : outputs_) {
    try {
      view_->make_folders(folder);
    } catch (const std::system_error&) {
      continue;  // is the script's to report, if it does write there
    }
  }
}

void TrialFiles::make_real_outputs(const std::vector<fs::path>& folders, bool are_kept) {
  std::vector<fs::path> made;
  std::vector<fs::path> parents;
  for (const fs::path& folder : folders) {
    std::error_code unwritable;
    // Another node may have made the trial's folder, and the last one to leave removes it.
    std::vector<fs::path> above{folder.parent_path()};
    while (!fs::exists(above.back().parent_path(), unwritable) && !unwritable)
      above.push_back(above.back().parent_path());
    fs::create_directories(above.front(), unwritable);
    if (!fs::create_directory(folder, unwritable)) continue;
    made.push_back(folder);
    parents.insert(parents.end(), above.begin(), above.end());
  }
  if (are_kept || made.empty()) return;
  std::ranges::sort(parents, std::greater{});
  janitor_.emplace([&] {
    const bool are_gone = std::ranges::count_if(made, launcher::remove_whole) == std::ssize(made);
    for (const fs::path& parent : parents) rmdir(parent.c_str());
    return are_gone;
  });
}

std::vector<launcher::FileChange> TrialFiles::discarded() const {
  std::vector<launcher::FileChange> changes;
  if (view_) changes = view_->changes();
  std::erase_if(changes, [&](const launcher::FileChange& change) {
    return launcher::lies_in(change.path.native(), "/dev") ||
           std::ranges::any_of(outputs_, [&](const fs::path& folder) {
             return launcher::lies_in(folder.native(), change.path.native());
           });
  });
  return changes;
}

std::map<std::string, double> TrialFiles::saved_bytes() const {
  std::map<std::string, double> kinds;
  std::error_code gone;
  const auto add = [&](const fs::path& name, const fs::path& real) {
    const std::string kind = kind_of_file(name);
    // The length of a log says nothing.
    const bool is_log = RE2::PartialMatch(kind, R"(\.(log|txt|csv|jsonl?|out|md|\*)$)");
    if (!kind.empty() && fs::is_regular_file(real, gone))
      kinds[kind] += is_log ? 0 : fs::file_size(real, gone);
  };
  std::vector<fs::path> roots = outputs_;
  for (const launcher::FileChange& change : discarded()) {
    if (!change.is_removed) roots.push_back(change.path);
  }
  for (const fs::path& root : std::set(roots.begin(), roots.end())) {
    const fs::path real = view_ ? view_->real_path(root).value_or("") : root;
    add(root, real);
    for (const fs::directory_entry& entry : fs::recursive_directory_iterator(real, gone))
      add(root / entry.path().lexically_relative(real), entry);
  }
  return kinds;
}

bool TrialFiles::is_input(const fs::path& file) const {
  // Code has a check of its own. Hidden files and installed ones are the tools', and not the job's.
  const bool is_here = launcher::lies_in(file.native(), fs::current_path().native());
  const auto is_a_tools = [&](const fs::path& name) {
    return name == ".git" || (!is_here && (name.native().starts_with('.') || name == "lib" ||
                                           name == "share" || name == "bin" || name == "ssl"));
  };
  if (file.extension() == ".py" || file.filename() == "pyvenv.cfg" ||
      std::ranges::any_of(file, is_a_tools) ||
      launcher::lies_in(file.native(), own_folder_.native()) ||
      view_->real_path(file).value_or(launcher::job_sees(file) ? "" : file) !=
          launcher::as_job_sees(file))
    return false;
  // Where trials write for real, only its time tells that a file is not theirs.
  std::error_code gone;
  const Reach reach = view_->passages().reach_at(fs::weakly_canonical(file, gone).native());
  return reach <= Reach::kOnTheWay ||
         (reach == Reach::kEverything && fs::last_write_time(file, gone) < kOwnStart);
}

std::vector<fs::path> TrialFiles::inputs() const {
  std::vector<fs::path> files = view_ ? view_->files_read() : std::vector<fs::path>{};
  std::erase_if(files, [&](const fs::path& file) { return !is_input(file); });
  // A folder counts if a job lists it to find its data, and not as Python lists those of its code.
  std::set<fs::path> data_folders;
  for (const fs::path& file : files) {
    if (launcher::job_sees_file(file)) data_folders.insert(file.parent_path());
  }
  std::erase_if(files, [&](const fs::path& path) {
    const fs::path folder = (path / "").parent_path();
    return launcher::job_sees_folder(folder) &&
           (!data_folders.contains(folder) ||
            launcher::lies_in(own_folder_.native(), folder.native()) || holds_code(folder));
  });
  return files;
}

void remove_abandoned_files(const fs::path& views, bool keeps_output) {
  std::error_code absent;
  for (const fs::path& view : std::vector<fs::path>(fs::directory_iterator(views, absent), {})) {
    if (!is_abandoned_view(view.filename())) continue;
    if (!keeps_output && view.filename().native().starts_with("Job"))
      launcher::remove_whole(views.parent_path() / view.filename() / "output");
    launcher::remove_abandoned_view(view);
  }
}

}  // namespace partune::tuner
