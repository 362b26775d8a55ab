#include "launcher/process/spawn.h"

#include <sys/prctl.h>
#include <unistd.h>

#include <boost/asio/io_context.hpp>
#include <boost/process/v2/posix/fork_and_forget_launcher.hpp>
#include <boost/process/v2/process.hpp>
#include <csignal>
#include <cstring>
#include <span>

#include "launcher/confine/job_sight.h"
#include "launcher/process/descriptor.h"
#include "launcher/text.h"

namespace partune::launcher {
namespace {

namespace bp = boost::process::v2;

void say_why_not(const Program& program, int error_number, int fd) {
  const char* reason = std::strerror(error_number);
  for (const char* piece :
       {"partune: cannot start ", program.argv[0].c_str(), ": ", reason, "\n"}) {
    write_all(fd, piece);
  }
}

// Boost.Process calls these in the child.
struct ChildSetup {
  const Program& program;
  const std::function<bool()>& prepare;
  pid_t parent = getpid();

  template <typename... Unused>
  bp::error_code on_exec_setup(Unused&&...) const {
    setsid();
    prctl(PR_SET_PDEATHSIG, SIGKILL);
    if (getppid() != parent) _exit(kCannotStart);
    dup2(program.output_fd, STDOUT_FILENO);
    dup2(program.error_fd < 0 ? program.output_fd : program.error_fd, STDERR_FILENO);
    for (const int signal : {SIGHUP, SIGINT, SIGTERM, SIGQUIT, SIGPIPE, SIGUSR1, SIGUSR2}) {
      std::signal(signal, SIG_DFL);
    }
    sigset_t none;
    sigemptyset(&none);
    sigprocmask(SIG_SETMASK, &none, nullptr);
    if (prepare && !prepare()) on_exec_error();
    return {};
  }

  // Left to itself, the library would run our exit handlers here.
  template <typename... Unused>
  void on_exec_error(Unused&&...) const {
    say_why_not(program, errno, STDERR_FILENO);
    _exit(kCannotStart);
  }
};

}  // namespace

std::optional<std::string> find_program(const std::string& name,
                                        const std::optional<std::string>& search_path) {
  const auto runnable = [](const std::string& path) {
    return access(as_job_sees(path).c_str(), X_OK) == 0 && job_sees_file(path);
  };
  if (name.find('/') != std::string::npos) {
    return runnable(name) ? std::optional(name) : std::nullopt;
  }
  for (const std::string& folder : split(search_path.value_or("/usr/bin:/bin"), ':')) {
    if (runnable(folder + "/" + name)) return folder + "/" + name;
  }
  return std::nullopt;
}

std::optional<pid_t> spawn(const Program& program, const std::function<bool()>& prepare) {
  std::vector<const char*> environment;
  environment.reserve(program.environment.size() + 1);
  for (const std::string& entry : program.environment) environment.push_back(entry.c_str());
  environment.push_back(nullptr);

  // Waiting for each exec would cost a time slice a worker on a busy machine.
  bp::posix::fork_and_forget_launcher launcher;
  launcher.env = environment.data();
  try {
    boost::asio::io_context context;
    launcher(context, program.executable, std::span(program.argv).subspan(1),
             ChildSetup{program, prepare})
        .detach();
  } catch (const boost::system::system_error& error) {
    // A kernel without pidfd fails only after the child has started, and we need no handle on it.
    if (launcher.pid <= 0) say_why_not(program, error.code().value(), program.output_fd);
  }
  return launcher.pid > 0 ? std::optional(launcher.pid) : std::nullopt;
}

}  // namespace partune::launcher
