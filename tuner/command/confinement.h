// What the user lets trials and a script's early lines do, and what is said when they would do
// more.
#pragma once

#include <filesystem>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "launcher/confine/file_view.h"
#include "launcher/confine/job_sight.h"
#include "launcher/process/call.h"

namespace partune::tuner {

// What a script has written on its way to the launcher. While it exists, we see those files too.
class EarlyLines {
 public:
  explicit EarlyLines(launcher::ViewPlan plan) : view_(std::move(plan)) {}

  launcher::FileView& view() { return view_; }

  // Makes it our working folder. If only the script has made it, it exists empty while we do.
  void enter(const std::filesystem::path& folder);

 private:
  launcher::FileView view_;
  launcher::JobSight sight_{view_};
  std::optional<launcher::Janitor> lent_folders_;
};

struct Confinement {
  static constexpr const char* kOffHelp =
      "let trials and a script's early lines change your files and reach other processes";
  static constexpr const char* kWritableHelp =
      "a file or folder that trials write for real, such as a data cache; repeatable";
  static constexpr const char* kLetRunHelp =
      "a program such as ssh or docker that may run, though nothing confines it; repeatable";

  // Anchors the paths here and adds those of PARTUNE_WRITABLE. Throws InputError.
  void add_writable(std::span<const std::string> paths, const launcher::Environment& environment);

  void require_possible() const;  // throws InputError

  // For processes with these variables, that start in our working folder.
  launcher::ViewPlan plan(const std::filesystem::path& home, const std::string& name,
                          const launcher::Environment& environment) const;

  bool stops_before(const launcher::Call& call) const;

  bool is_off = false;
  std::vector<std::string> writable;
  std::vector<std::string> let_run;
  std::shared_ptr<EarlyLines> early_lines;  // if a script has run confined
};

// `who` is "the script" or "the trial".
std::string why_stopped_before(const launcher::Call& call, std::string_view who);

// "out/ (1.2 GiB), notes.txt and the removal of old/", by paths from our working folder. Empty if
// nothing is worth naming.
std::string describe_file_changes(std::vector<launcher::FileChange> changes);

// The name of the view of this process's script, and whether that of a script or a trial is of no
// living process. Only the holder of the sweep's lock may ask, before it starts a trial.
std::string name_for_script_view();
bool is_abandoned_view(const std::string& name);

}  // namespace partune::tuner
