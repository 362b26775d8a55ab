#include "launcher/process/process_tree.h"

#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

#include <cerrno>
#include <csignal>

#include "launcher/process/descendants.h"

namespace partune::launcher {

ProcessTree::ProcessTree(std::span<const Program> programs, double leftover_grace_s,
                         const Tracing& tracing, double kill_wait_s) {
  int ends[2];
  if (socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, ends) != 0) {
    throw_errno("cannot start processes");
  }
  channel_ = Descriptor(ends[0]);
  const Descriptor keepers_end(ends[1]);
  for (std::size_t index = 0; index < programs.size(); ++index) unfinished_[index] = 0;
  keeper_ = start_keeper(keepers_end.get(), programs, leftover_grace_s, tracing, kill_wait_s);
}

ProcessTree::~ProcessTree() {
  if (finished()) return;
  shutdown(channel_.get(), SHUT_RDWR);
  reap_keeper();
}

std::vector<WorkerExit> ProcessTree::poll() {
  std::vector<WorkerExit> exits;
  while (!finished()) {
    KeeperReport report;
    const ssize_t size = recv(channel_.get(), &report, sizeof report, MSG_DONTWAIT);
    if (size < 0 && errno == EAGAIN) break;
    if (size < 0 && errno == ECONNRESET) continue;  // an order went unread; reports may remain
    if (size <= 0) {
      reap_keeper();
      // Any that remain died with a keeper that somebody killed.
      for (const auto& [program, pid] : unfinished_) {
        if (pid > 0) killpg(pid, SIGKILL);
        exits.push_back({.worker = program, .code = -SIGKILL, .with_keeper = true});
      }
    } else if (report.held_pid != 0) {
      held_.push_back({report.held_pid, report.outside_listener});
    } else if (report.leftover_pid != 0) {
      leftovers_.push_back(
          {report.leftover_pid, report.is_detached, report.is_stuck, report.name.data()});
    } else if (report.started_pid != 0) {
      unfinished_[report.program] = report.started_pid;
    } else {
      unfinished_.erase(report.program);
      exits.push_back({report.program, report.code, report.after_stop});
    }
  }
  return exits;
}

void ProcessTree::order(const KeeperOrder& order) const {
  send(channel_.get(), &order, sizeof order, MSG_NOSIGNAL | MSG_DONTWAIT);
}

void ProcessTree::replace(pid_t held, const Program& program, bool ends_trace) const {
  const KeeperOrder order{
      .held_pid = held, .word_count = program.argv.size(), .ends_trace = ends_trace};
  std::string message(reinterpret_cast<const char*>(&order), sizeof order);
  message.append(program.executable).append(1, '\0');
  for (const auto* texts : {&program.argv, &program.environment}) {
    for (const std::string& text : *texts) message.append(text).append(1, '\0');
  }
  if (send(channel_.get(), message.data(), message.size(), MSG_NOSIGNAL) < 0)
    throw_errno("cannot start " + program.executable);
}

std::vector<pid_t> ProcessTree::process_ids() const {
  std::vector<pid_t> pids;
  if (finished()) return pids;
  for (const Descendant& process : descendants_of(keeper_)) {
    if (!process.zombie) pids.push_back(process.pid);
  }
  return pids;
}

void ProcessTree::reap_keeper() {
  TEMP_FAILURE_RETRY(waitpid(keeper_, nullptr, 0));
  keeper_ = 0;
}

}  // namespace partune::launcher
