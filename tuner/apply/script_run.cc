#include "tuner/apply/script_run.h"

#include <fstream>

#include "launcher/confine/view_editor.h"
#include "tuner/adopt/find_job.h"

namespace partune::tuner {

ScriptRun::Return::~Return() {
  std::error_code gone;
  std::filesystem::current_path(folder, gone);
}

// No path is writable, unlike in the sweep, since the script may lie in such a folder.
ScriptRun::ScriptRun(const TypedScript& script, const FilePatch& patch)
    : confinement_{.let_run = script.let_run},
      origin_{launcher::current_environment(), script.typed, script.hints} {
  std::filesystem::current_path(script.typed.folder);
  if (!patch.empty()) {
    // find_job() builds its view on this one.
    patched_files_ = confinement_.early_lines = std::make_shared<EarlyLines>(
        launcher::ViewPlan{.home = script.views, .name = name_for_script_view()});
    launcher::ViewEditor editor(patched_files_->view().layout(), {});
    for (const auto& [path, file] : patch) {
      const launcher::Location place =
          editor.stores().locate(path.native(), launcher::LastLink::kFollowed);
      std::ofstream(editor.path_to_write(place, 0), std::ios::binary) << file.after;
    }
  }
  origin_.job = find_job(script.typed, script.hints, confinement_, script.views);
  origin_.command = origin_.job.read();
}

std::vector<std::filesystem::path> ScriptRun::files_read() const {
  return confinement_.early_lines ? confinement_.early_lines->view().files_read()
                                  : std::vector<std::filesystem::path>{};
}

}  // namespace partune::tuner
