// Runs the user's script up to its job, as it would run with other content in some files.
#pragma once

#include <filesystem>
#include <memory>
#include <vector>

#include "tuner/apply/file_patch.h"
#include "tuner/command/confinement.h"
#include "tuner/record/withheld.h"

namespace partune::tuner {

struct TypedScript {
  launcher::Call typed;
  JobHints hints;
  std::vector<std::string> let_run;
  std::filesystem::path views;
};

// The patch and all that the script writes are private to the run. While it exists, we stand in the
// job's folder and see the files as the job would. Throws what find_job() does.
class ScriptRun {
 public:
  ScriptRun(const TypedScript& script, const FilePatch& patch);

  const JobOrigin& origin() const { return origin_; }
  std::vector<std::filesystem::path> files_read() const;

 private:
  // Goes back to the folder in which it was made.
  struct Return {
    Return() = default;
    Return(const Return&) = delete;
    ~Return();
    std::filesystem::path folder = std::filesystem::current_path();
  };

  Return return_;
  std::shared_ptr<EarlyLines> patched_files_;
  Confinement confinement_;
  JobOrigin origin_;
};

}  // namespace partune::tuner
