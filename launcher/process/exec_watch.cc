#include "launcher/process/exec_watch.h"

#include <fcntl.h>
#include <poll.h>
#include <unistd.h>

#include <array>
#include <csignal>
#include <set>
#include <utility>

#include "launcher/confine/file_view.h"
#include "launcher/deadline.h"
#include "launcher/process/descriptor.h"
#include "launcher/process/proc_files.h"
#include "launcher/process/process_tree.h"
#include "launcher/process/surroundings.h"
#include "launcher/starters.h"

namespace partune::launcher {
namespace {

constexpr int kLookAgainMs = 2;

// Its last second lets a program that was put in the background appear.
constexpr const char* kHolder = R"(cd -- "$0" || exit; "$@"; code=$?; sleep 1; exit $code)";

constexpr const char* kStarter = R"(cd -- "$0" && exec "$@")";

Descriptor copy_of(int fd) { return Descriptor(fcntl(fd, F_DUPFD_CLOEXEC, STDERR_FILENO + 1)); }

Program in_shell(const char* line, const Call& command, const Environment& environment) {
  // Bash, unlike dash, passes on exported functions, such as a cluster's `module`.
  const std::string shell = find_program("bash", lookup(environment, "PATH")).value_or("/bin/sh");
  Program program{shell, {shell, "-c", line, command.folder}, assignments(environment)};
  program.argv.insert(program.argv.end(), command.words.begin(), command.words.end());
  return program;
}

bool is_the_scripts(const Call& call) {
  return call.words.size() < 3 || (call.words[2] != kHolder && call.words[2] != kStarter);
}

// So that no shell sees its child die and goes on to its next line.
void freeze(const ProcessTree& tree) {
  for (const pid_t pid : tree.process_ids()) kill(pid, SIGSTOP);
}

class Lookout {
 public:
  std::vector<Held> newcomers(const ProcessTree& tree) {
    std::vector<Held> found;
    for (const pid_t pid : tree.process_ids()) {
      const Call call = call_of({pid});
      // One that has only just been replaced by another program has no variables yet.
      if (!call.environment.empty() && is_the_scripts(call) && seen_.insert(call.words).second)
        found.push_back({pid});
    }
    return found;
  }

 private:
  std::set<std::vector<std::string>> seen_;
};

// Neither on the way to the job nor fed by it, as a `tee` is.
std::vector<Call> beside(pid_t job, const ProcessTree& tree) {
  std::set<pid_t> ancestors;
  for (pid_t pid = job; pid > 1 && ancestors.insert(pid).second;) pid = parent_of(pid);
  std::vector<Call> others;
  for (const pid_t pid : tree.process_ids()) {
    Call call = call_of({pid});
    if (!ancestors.contains(pid) && !call.words.empty() && !is_shell(call.executable.native()) &&
        !has_own_input(pid) && call.executable.filename() != "sleep")
      others.push_back(std::move(call));
  }
  return others;
}

int as_shell_code(int code) { return code < 0 ? 128 - code : code; }

}  // namespace

Watched run_until(const Call& command, const FileView* view,
                  const std::function<bool(const Call&)>& is_wanted) {
  Environment environment = command.environment;
  if (view != nullptr) view->add_variables(environment);
  const Descriptor output = copy_of(STDERR_FILENO);
  Program program = in_shell(kHolder, command, environment);
  program.output_fd = output.get();
  const bool is_traced = view != nullptr || !why_not_traceable();
  ProcessTree tree({&program, 1}, 0, is_traced ? Tracing{view, is_the_scripts, true} : Tracing{});

  Lookout lookout;
  while (true) {
    if (const std::vector<WorkerExit> exits = tree.poll(); !exits.empty())
      return {.exit_code = as_shell_code(exits.front().code)};
    for (const Held& held : is_traced ? tree.take_held() : lookout.newcomers(tree)) {
      Call call = call_of(held);
      if (view != nullptr) {
        view->remove_variables(call.environment);
        call.folder = view->name_of_real(call.folder);
      }
      if (is_wanted(call)) {
        freeze(tree);
        return {std::move(call), 0, wrapper_for(held.process), has_own_input(held.process),
                beside(held.process, tree)};
      }
      if (is_traced) tree.resume(held.process);
    }
    pollfd news{tree.event_fd(), POLLIN, 0};
    poll(&news, 1, is_traced ? -1 : kLookAgainMs);
  }
}

Watched run_replacing(const Call& command, SignalQueue& signals, double stop_grace_s,
                      const std::function<std::optional<Replacement>(const Call&)>& replace) {
  const Descriptor output = copy_of(STDOUT_FILENO);
  const Descriptor errors = copy_of(STDERR_FILENO);
  Program program = in_shell(kStarter, command, command.environment);
  program.output_fd = output.get();
  program.error_fd = errors.get();
  ProcessTree tree({&program, 1}, kAwaitLeftovers, {.holds = is_the_scripts, .slows_shells = true});

  Watched watched;
  bool is_watching = true;
  bool was_interrupted = false;
  while (!tree.finished()) {
    signals.wait(std::array{tree.event_fd()}, Deadline::never().left_s());
    while (const std::optional<int> signal = signals.take()) {
      // Ctrl-C reaches the whole job as it would from the terminal, which may make it save.
      const bool interrupts = *signal == SIGINT && !std::exchange(was_interrupted, true);
      const bool is_the_jobs = interrupts || *signal == SIGUSR1 || *signal == SIGUSR2;
      tree.order({.signal = is_the_jobs ? *signal : 0,
                  .grace_s = stop_grace_s,
                  .is_for_groups = interrupts});
    }
    for (const WorkerExit& exit : tree.poll()) watched.exit_code = as_shell_code(exit.code);
    for (const Held& held : tree.take_held()) {
      if (!is_watching) break;  // the trace has ended, and they have gone on
      const Call call = call_of(held);
      const std::optional<Replacement> replacement = replace(call);
      if (!replacement) {
        tree.resume(held.process);
        continue;
      }
      watched.call = replacement->call;
      is_watching = !replacement->ends_watch;
      const std::vector<std::string>& words = watched.call->words;
      const std::string executable =
          words.front() == call.words.front() ? call.executable.string() : words.front();
      tree.replace(held.process, {executable, words, assignments(watched.call->environment)},
                   replacement->ends_watch);
    }
  }
  return watched;
}

}  // namespace partune::launcher
