// Runs shell lines in a private view of a scratch folder.
#pragma once

#include <gmock/gmock.h>
#include <poll.h>

#include "launcher/confine/file_view.h"
#include "launcher/process/job.h"
#include "tests/launcher/scratch.h"

namespace partune::launcher {

class ConfinedTest : public ScratchTest {
 protected:
  ConfinedTest() { std::filesystem::create_directory(work); }

  ViewPlan plan(const std::string& name = "view", const FileView* base = nullptr) const {
    return {.home = folder / "views", .name = name, .temporary_folder = folder, .base = base};
  }

  // What the line writes. It starts in `work`, and is not confined without a view.
  std::string output_of(const std::string& line, const FileView* view,
                        const std::vector<std::string>& words = {}) const {
    Worker worker{.argv = {"bash", "-c", "cd \"$0\" || exit; " + line, work},
                  .log = folder / "log"};
    worker.argv.insert(worker.argv.end(), words.begin(), words.end());
    const LaunchOptions options{
        .log_overwrite = true,
        .environment = {{"PATH", "/usr/bin:/bin"}, {"HOME", folder / "home"}}};
    Job job({&worker, 1}, options, {.view = view});
    for (job.poll(); !job.finished(); job.poll()) {
      pollfd news{job.event_fd(), POLLIN, 0};
      poll(&news, 1, -1);
    }
    return read("log");
  }

  // Every name, mode, time and byte below `work`.
  std::string real_tree() const {
    return output_of("find . -printf '%p %y %m %s %T@ %C@ %n %l\\n' -type f -exec cat {} +",
                     nullptr);
  }

  const std::filesystem::path work = folder / "work";
};

}  // namespace partune::launcher
