#include "tuner/batch/run_here.h"

#include <unistd.h>

#include <array>
#include <csignal>

#include "launcher/process/log_tail.h"
#include "launcher/process/process_tree.h"

namespace partune::tuner {
namespace {

namespace fs = std::filesystem;

constexpr double kPollS = 0.2;
constexpr double kLeftoverGraceS = 3;

}  // namespace

std::optional<int> run_here(const BatchSweepFiles& files, Engine engine,
                            launcher::SignalQueue& signals) {
  const launcher::Descriptor log = launcher::open_log(files.log(), false);
  launcher::LogTail tail(files.log(), fs::file_size(files.log()));
  const launcher::Program program{"/bin/bash",
                                  {"/bin/bash", files.script()},
                                  launcher::assignments(launcher::current_environment()),
                                  log.get()};
  launcher::ProcessTree tree({&program, 1}, kLeftoverGraceS);
  std::optional<int> first_signal;
  while (!tree.finished()) {
    signals.wait(std::array{tree.event_fd()}, kPollS);
    std::optional<int> signal = signals.take();
    if (!signal && !first_signal && fs::exists(cancel_request(files.folder.parent_path())))
      signal = SIGTERM;
    if (signal) {
      // srun hands USR1 to its tasks, but answers TERM by killing them.
      tree.order({.signal = engine == Engine::kSrun && !first_signal ? SIGUSR1 : SIGTERM});
      first_signal = first_signal.value_or(*signal);
    }
    tree.poll();
    tail.read([](std::string_view bytes) { launcher::write_all(STDERR_FILENO, bytes); });
  }
  return first_signal;
}

}  // namespace partune::tuner
