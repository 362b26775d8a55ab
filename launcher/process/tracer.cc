#include "launcher/process/tracer.h"

#include <sys/mman.h>
#include <sys/ptrace.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

#include <csignal>

#include "launcher/confine/disk.h"

namespace partune::launcher {
namespace {

constexpr int kCallStop = SIGTRAP | 0x80;

// PTRACE_EVENT_SECCOMP, PTRACE_EVENT_STOP and PTRACE_O_EXITKILL, which glibc 2.17 does not name.
constexpr int kFilterEvent = 7;
constexpr int kStopEvent = 128;
constexpr long kKillWhenTracerEnds = 1 << 20;

pid_t event_detail(pid_t thread) {
  unsigned long detail = 0;
  ptrace(PTRACE_GETEVENTMSG, thread, nullptr, &detail);
  return static_cast<pid_t>(detail);
}

// To the start or the end of a system call.
Registers run_to_call_stop(pid_t process) {
  for (int status = 0; WSTOPSIG(status) != kCallStop;) {
    check_call(ptrace(PTRACE_SYSCALL, process, nullptr, nullptr));
    // An exit is left for the keeper to reap.
    siginfo_t news{};
    check_call(waitid(P_PID, process, &news, WEXITED | WSTOPPED | WNOWAIT));
    if (news.si_code != CLD_TRAPPED) refuse(ESRCH);
    check_call(waitpid(process, &status, __WALL));
  }
  return Registers::of(process).value();
}

void load_call(pid_t process, Registers registers, long number,
               std::initializer_list<std::uint64_t> arguments) {
  registers.load_number(number);
  for (int index = 0; const std::uint64_t value : arguments) registers.set_argument(index++, value);
  registers.give_to(process);
}

// The program that it has just loaded never runs, so its first instruction is ours to use.
void start_in_place_of(pid_t process, const Program& program) {
  const Registers start = run_to_call_stop(process);
  Memory memory(process);
  SystemCall call{.thread = process, .memory = memory};
  call.memory.write(start.next_instruction(), Registers::kCallInstruction);
  const auto lend_all = [&](const std::vector<std::string>& texts) {
    std::string pointers;
    for (const std::string& text : texts)
      pointers += bytes_of(call.lend({text.c_str(), text.size() + 1}));
    return call.lend(pointers.append(sizeof(std::uint64_t), '\0'));
  };
  constexpr std::uint64_t kRoomBytes = 4 << 20;
  load_call(process, start, SYS_mmap,
            {0, kRoomBytes, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, UINT64_MAX, 0});
  run_to_call_stop(process);
  call.scratch = run_to_call_stop(process).result();
  load_call(process, start, SYS_execve,
            {call.lend(program.executable + '\0'), lend_all(program.argv),
             lend_all(program.environment)});
  call.memory.write(call.scratch, call.lent);
  run_to_call_stop(process);
  if (run_to_call_stop(process).result() != 0) refuse(ENOEXEC);
}

}  // namespace

Tracer::Tracer(const Tracing& tracing, std::function<bool()> gives_up) : tracing_(tracing) {
  if (tracing.view != nullptr) mediator_.emplace(*tracing.view, std::move(gives_up));
}

std::optional<pid_t> Tracer::start(const Program& program) {
  constexpr long kOptions = PTRACE_O_TRACEFORK | PTRACE_O_TRACEVFORK | PTRACE_O_TRACECLONE |
                            PTRACE_O_TRACEEXEC | PTRACE_O_TRACESECCOMP | PTRACE_O_TRACESYSGOOD |
                            kKillWhenTracerEnds;
  int ends[2];
  check_call(socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends));
  const Descriptor ours(ends[0]);
  const Descriptor childs(ends[1]);
  const std::optional<pid_t> pid = spawn(program, [&] {
    int error_number = ECHILD;
    TEMP_FAILURE_RETRY(read(childs.get(), &error_number, sizeof error_number));
    errno = error_number;
    return error_number == 0 && (!mediator_ || CallFilter::get().apply_to_self());
  });
  if (!pid) return pid;
  const int error_number = ptrace(PTRACE_SEIZE, *pid, nullptr, kOptions) == 0 ? 0 : errno;
  write_all(ours.get(), bytes_of(error_number));
  programs_.insert(*pid);
  traced_.insert(*pid);
  return pid;
}

void Tracer::go_on(pid_t thread, int signal) {
  ptrace(is_leaving_ ? PTRACE_DETACH : PTRACE_CONT, thread, nullptr, static_cast<long>(signal));
}

bool Tracer::started_program(pid_t process) {
  const pid_t former_thread = event_detail(process);
  if (former_thread != process) ended(former_thread);
  const Call call = call_of({process});
  if (mediator_) {
    mediator_->forget(process);
    // A script may have moved its caches.
    mediator_->passages().add_caches(call.environment, tracing_.view->name_of_real(call.folder));
  }
  return holds(call);
}

bool Tracer::holds(const Call& call) const {
  return !is_leaving_ && tracing_.holds && tracing_.holds(call);
}

std::optional<Held> Tracer::stopped(pid_t thread, int status) {
  traced_.insert(thread);
  const int event = status >> 16;
  const int signal = WSTOPSIG(status);
  if (event == kFilterEvent && mediator_) {
    Held client{thread, mediator_->call_began(thread)};
    if (client.outside_listener.empty()) return std::nullopt;
    if (holds(call_of(client))) {
      held_.insert(thread);
      return client;
    }
    go_on(thread);
  } else if (signal == kCallStop && mediator_) {
    mediator_->call_ended(thread);
  } else if (event == PTRACE_EVENT_EXEC && started_program(thread)) {
    held_.insert(thread);
    return Held{thread};
  } else if (event == kStopEvent && signal != SIGTRAP && !is_leaving_) {
    ptrace(PTRACE_LISTEN, thread, nullptr, nullptr);  // suspended, until someone continues it
  } else if (event != PTRACE_EVENT_FORK || !tracing_.slows_shells || is_leaving_ ||
             programs_.contains(thread) || !shells_.hold(thread, event_detail(thread))) {
    go_on(thread, event == 0 ? signal : 0);
  }
  return std::nullopt;
}

void Tracer::ended(pid_t thread) {
  traced_.erase(thread);
  held_.erase(thread);
  if (mediator_) mediator_->forget(thread);
  for (const pid_t shell : shells_.release_parent_of(thread)) go_on(shell);
}

void Tracer::resume(pid_t process) {
  if (held_.erase(process) > 0) go_on(process);
}

void Tracer::replace(pid_t process, const Program& program, bool ends_trace) {
  try {
    start_in_place_of(process, program);
  } catch (const std::exception&) {
    kill(process, SIGKILL);  // rather than have it run with other settings than were announced
  }
  ptrace(PTRACE_DETACH, process, nullptr, nullptr);
  ended(process);
  if (!ends_trace) return;
  is_leaving_ = true;
  for (const pid_t thread : traced_) ptrace(PTRACE_INTERRUPT, thread, nullptr, nullptr);
  for (const pid_t shell : shells_.release_all()) go_on(shell);
  for (const pid_t held : std::exchange(held_, {})) go_on(held);
}

bool Tracer::wants_another_look() {
  if (shells_.empty()) return false;
  for (const pid_t shell : shells_.release_if_quiet(traced_)) go_on(shell);
  return !shells_.empty();
}

}  // namespace partune::launcher
