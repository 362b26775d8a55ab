// Takes the stops that the filter causes, applies each call's rule, and lets the thread go on.
#pragma once

#include <unordered_map>

#include "launcher/confine/file_view.h"
#include "launcher/confine/filter.h"

namespace partune::launcher {

class Mediator {
 public:
  Mediator(const FileView& view, std::function<bool()> gives_up)
      : warden_{ViewEditor(view.layout(), view.passages(), std::move(gives_up))} {}

  // A thread that is about to connect to a listener outside is left stopped, and that address is
  // returned. Otherwise it goes on.
  std::string call_began(pid_t thread);
  void call_ended(pid_t thread);  // only a call that was changed stops again
  void forget(pid_t thread);      // it has ended or started a program

  Passages& passages() { return warden_.editor.passages(); }

 private:
  struct Thread {
    // Memory of ours in its process. Its stack will not do, since Go's are tiny.
    std::uint64_t scratch = 0;
    bool is_getting_scratch = false;
    Registers given;
    std::optional<long> answer;
  };

  void decide(SystemCall& call);

  Warden warden_;
  Memory last_memory_{0};  // opening it again would take a fifth of a stop
  std::unordered_map<pid_t, Thread> threads_;
};

}  // namespace partune::launcher
