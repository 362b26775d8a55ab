// The keeper's part in Tracing. It follows every thread of the tree with ptrace, and the kernel
// kills them all if it dies.
#pragma once

#include <optional>
#include <set>
#include <string_view>

#include "launcher/confine/mediator.h"
#include "launcher/process/held_shells.h"
#include "launcher/process/spawn.h"
#include "launcher/process/tracing.h"

namespace partune::launcher {

class Tracer {
 public:
  // Long work for a thread is given up once `gives_up` says so.
  Tracer(const Tracing& tracing, std::function<bool()> gives_up);

  std::optional<pid_t> start(const Program& program);  // as spawn() does

  // For what waitpid reports. Returns the thread if it is now held for the tree's owner.
  std::optional<Held> stopped(pid_t thread, int status);
  void ended(pid_t thread);

  // For a held process. The second has it start another program in its place, untraced.
  void resume(pid_t process);
  void replace(pid_t process, const Program& program, bool ends_trace);

  bool wants_another_look();  // call it whenever nothing has happened

 private:
  void go_on(pid_t thread, int signal = 0);
  bool started_program(pid_t process);
  bool holds(const Call& call) const;

  const Tracing& tracing_;
  std::optional<Mediator> mediator_;
  HeldShells shells_;
  std::set<pid_t> traced_;
  std::set<pid_t> programs_;
  std::set<pid_t> held_;
  bool is_leaving_ = false;
};

}  // namespace partune::launcher
