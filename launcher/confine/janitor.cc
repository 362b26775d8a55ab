#include "launcher/confine/janitor.h"

#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

#include "launcher/process/helper_process.h"

namespace partune::launcher {

Janitor::Janitor(const std::function<bool()>& clean_up) {
  int ends[2];
  if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends) != 0)
    throw_errno("cannot start processes");
  lifeline_ = Descriptor(ends[0]);
  const Descriptor janitors_end(ends[1]);
  process_ = start_helper("job-janitor", {janitors_end.get()}, [&] {
    constexpr int kMostTries = 50;
    constexpr int kPauseUs = 20'000;
    char nothing = 0;
    TEMP_FAILURE_RETRY(read(janitors_end.get(), &nothing, 1));
    for (int tries = 0; tries < kMostTries && !clean_up(); ++tries) usleep(kPauseUs);
  });
}

Janitor::~Janitor() {
  shutdown(lifeline_.get(), SHUT_RDWR);
  TEMP_FAILURE_RETRY(waitpid(process_, nullptr, 0));
}

}  // namespace partune::launcher
