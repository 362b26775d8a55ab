// The calls by which a process reaches another, or the machine as a whole.
#include <fmt/core.h>
#include <sys/ioctl.h>
#include <sys/msg.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/sem.h>
#include <sys/shm.h>
#include <sys/socket.h>
#include <unistd.h>

#include <algorithm>
#include <csignal>

#include "launcher/confine/call_rules.h"
#include "launcher/confine/disk.h"
#include "launcher/process/descendants.h"
#include "launcher/text.h"

namespace partune::launcher {
namespace {

using Test = ArgumentTest;

bool is_confined_group(pid_t group) {
  return std::ranges::count(descendants_of(getpid()), group, &Descendant::group) > 0;
}

// The signal seems to arrive. If it would end the process, that vanishes from the view, or a script
// that waits for it to go would wait for ever.
void feign_signal(Warden& warden, SystemCall& call, pid_t target, int signal) {
  Stores& stores = warden.editor.stores();
  const std::string folder = fmt::format("/proc/{}", std::abs(target));
  const Location process = stores.locate(folder);
  if (!process.exists() && process.is_detour) refuse(ESRCH);
  check_call(kill(target, 0));
  const bool would_end = signal == SIGTERM || signal == SIGKILL || signal == SIGINT;
  if (would_end && !field_in_proc(folder + "/status", "State").starts_with('Z')) {
    stores.doubt_name(std::to_string(std::abs(target)));
    stores.mark(folder, kNothingBelow);
  }
  call.answer = 0;
}

void signal_if_confined(Warden& warden, SystemCall& call, pid_t target, int signal) {
  if (target <= 0) refuse(EINVAL);
  if (!is_confined_process(target)) feign_signal(warden, call, target, signal);
}

// Our programs lead sessions of their own, so a group is wholly confined or not at all.
void kill_if_confined(Warden& warden, SystemCall& call) {
  const pid_t target = call.integer(0);
  const int signal = call.integer(1);
  if (target > 0) return signal_if_confined(warden, call, target, signal);
  if (target == 0 || is_confined_group(-target)) return;
  if (target != -1) return feign_signal(warden, call, target, signal);
  const auto caller = to_int(field_in_proc(call.entry_in_proc("status"), "Tgid"));
  for (const Descendant& process : descendants_of(getpid())) {
    if (process.pid != caller) kill(process.pid, signal);
  }
  call.answer = 0;
}

pid_t process_of_descriptor(const SystemCall& call) {
  const std::string facts = call.entry_in_proc(fmt::format("fdinfo/{}", call.integer(0)));
  const pid_t process = to_int(field_in_proc(facts, "Pid")).value_or(0);
  if (process <= 0) refuse(process < 0 ? ESRCH : EBADF);
  return process;
}

CallRule signal_call(const char* name, int signal) {
  return {name, [=](Warden& warden, SystemCall& call) {
            signal_if_confined(warden, call, call.integer(0), call.integer(signal));
          }};
}

// A call for the process in that argument, where 0 is the caller. For a stranger it gets the
// answer.
CallRule for_confined_process(const char* name, int process, long answer) {
  return {name,
          [=](Warden&, SystemCall& call) {
            if (!is_confined_process(call.integer(process))) call.answer = answer;
          },
          {{{process, Test::kDiffers, 0}}}};
}

// They take a kind of target, such as a process or a user, and then its number.
CallRule priority_call(const char* name, int process_kind) {
  return {name, [=](Warden&, SystemCall& call) {
            const pid_t target = call.integer(1);
            if (call.integer(0) != process_kind || (target != 0 && !is_confined_process(target)))
              call.answer = 0;
          }};
}

// The kernel itself would write a core dump into the working folder, so that limit stays at zero.
void limit_if_confined(Warden&, SystemCall& call) {
  if (call.integer(1) == RLIMIT_CORE ||
      (call.integer(0) != 0 && !is_confined_process(call.integer(0))))
    call.answer = 0;
}

// The owner of a descriptor gets its signals.
void own_if_confined(Warden&, SystemCall& call) {
  f_owner_ex owner{call.integer(2) < 0 ? F_OWNER_PGRP : F_OWNER_PID, std::abs(call.integer(2))};
  if (call.integer(1) == F_SETOWN_EX)
    call.memory.read(call[2], sizeof owner).copy(reinterpret_cast<char*>(&owner), sizeof owner);
  if (owner.pid != 0 &&
      !(owner.type == F_OWNER_PGRP ? is_confined_group(owner.pid) : is_confined_process(owner.pid)))
    refuse(EPERM);
}

// System V's shared memory, semaphores and queues outlast their processes. One that is older than
// the view, or that a living stranger has made, only seems to go.
void remove_if_own(SystemCall& call, int result, std::time_t made_unix_s, pid_t maker,
                   const Warden& warden) {
  check_call(result);
  const bool is_strangers = maker > 0 && kill(maker, 0) == 0 && !is_confined_process(maker);
  if (is_strangers || (made_unix_s <= warden.started_unix_s && !is_confined_process(maker)))
    call.answer = 0;
}

void remove_memory(Warden& warden, SystemCall& call) {
  shmid_ds status{};
  const int result = shmctl(call.integer(0), IPC_STAT, &status);
  remove_if_own(call, result, status.shm_ctime, status.shm_cpid, warden);
}

void remove_semaphores(Warden& warden, SystemCall& call) {
  semid_ds status{};
  const int result = semctl(call.integer(0), 0, IPC_STAT, &status);
  remove_if_own(call, result, status.sem_ctime, 0, warden);
}

void remove_queue(Warden& warden, SystemCall& call) {
  msqid_ds status{};
  const int result = msgctl(call.integer(0), IPC_STAT, &status);
  remove_if_own(call, result, status.msg_ctime, 0, warden);
}

std::vector<std::vector<Test>> any_of_values(int index,
                                             std::initializer_list<std::uint64_t> values) {
  std::vector<std::vector<Test>> cases;
  for (const std::uint64_t value : values) cases.push_back({{index, Test::kEquals, value}});
  return cases;
}

}  // namespace

bool is_confined_process(pid_t process) {
  return to_int(field_in_proc(fmt::format("/proc/{}/status", process), "TracerPid")) == getpid();
}

std::vector<CallRule> process_calls() {
  constexpr int kIoPriorityOfProcess = 1;
  constexpr std::uint64_t kSetFileFlags = _IOW('f', 2, long);  // as chattr does
  constexpr std::uint64_t kSetFileAttributes = _IOW('X', 32, char[28]);
  std::vector<CallRule> rules{
      {"kill", kill_if_confined},
      signal_call("tkill", 1),
      signal_call("tgkill", 2),
      signal_call("rt_sigqueueinfo", 1),
      signal_call("rt_tgsigqueueinfo", 2),
      {"pidfd_send_signal",
       [](auto& warden, auto& call) {
         signal_if_confined(warden, call, process_of_descriptor(call), call.integer(1));
       }},
      {"pidfd_getfd",
       [](auto&, auto& call) {
         if (!is_confined_process(process_of_descriptor(call))) refuse(EPERM);
       }},
      for_confined_process("process_vm_writev", 0, -EPERM),
      for_confined_process("sched_setaffinity", 0, 0),
      for_confined_process("sched_setscheduler", 0, 0),
      for_confined_process("sched_setparam", 0, 0),
      for_confined_process("sched_setattr", 0, 0),
      for_confined_process("migrate_pages", 0, 0),
      priority_call("setpriority", PRIO_PROCESS),
      priority_call("ioprio_set", kIoPriorityOfProcess),
      {"shmctl", remove_memory, any_of_values(1, {IPC_RMID})},
      {"semctl", remove_semaphores, any_of_values(2, {IPC_RMID})},
      {"msgctl", remove_queue, any_of_values(1, {IPC_RMID})},
      {"prlimit64", limit_if_confined, {{{2, Test::kDiffers, 0}}}},
      {"setrlimit", nullptr, any_of_values(0, {RLIMIT_CORE})},
      {"fcntl", own_if_confined, any_of_values(1, {F_SETOWN, F_SETOWN_EX})},
      {"ioctl", nullptr,
       any_of_values(1, {TIOCSTI, FIOSETOWN, SIOCSPGRP, kSetFileFlags, kSetFileAttributes}), EPERM},
      // We could no longer read its paths.
      {"prctl", nullptr, {{{0, Test::kEquals, PR_SET_DUMPABLE}, {1, Test::kEquals, 0}}}},
  };
  // A default container refuses these too.
  for (const char* name : {"ptrace",
                           "mount",
                           "umount2",
                           "chroot",
                           "pivot_root",
                           "setns",
                           "open_by_handle_at",
                           "acct",
                           "swapon",
                           "swapoff",
                           "reboot",
                           "kexec_load",
                           "kexec_file_load",
                           "init_module",
                           "finit_module",
                           "delete_module",
                           "quotactl",
                           "quotactl_fd",
                           "sethostname",
                           "setdomainname",
                           "settimeofday",
                           "clock_settime",
                           "open_tree",
                           "move_mount",
                           "fsopen",
                           "fspick",
                           "mount_setattr"})
    rules.push_back({name, nullptr, {{}}, EPERM});
  // These would get past the rules above, and programs do without them on older kernels.
  for (const char* name : {"io_uring_setup", "openat2", "process_madvise"})
    rules.push_back({name, nullptr, {{}}, ENOSYS});
  return rules;
}

}  // namespace partune::launcher
