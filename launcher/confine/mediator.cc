#include "launcher/confine/mediator.h"

#include <sys/mman.h>
#include <sys/ptrace.h>

#include <system_error>

#include "launcher/confine/disk.h"

namespace partune::launcher {

// Whatever goes wrong here fails the call. It never lets it through.
void Mediator::decide(SystemCall& call) {
  int error_number = EIO;
  try {
    const CallRule* rule = CallFilter::get().rule_for(call.given.number());
    if (rule == nullptr) refuse(ENOSYS);
    rule->handle(warden_, call);
    if (call.lent.size() > SystemCall::kScratchBytes) refuse(E2BIG);
    if (call.scratch != 0 && !call.lent.empty()) call.memory.write(call.scratch, call.lent);
    return;
  } catch (const std::system_error& error) {
    error_number = error.code().value();
  } catch (const std::bad_optional_access&) {
    error_number = ENOENT;  // someone else removed a file between two looks at it
  }
  call.changed.reset();
  call.answer = -error_number;
}

void Mediator::forget(pid_t thread) {
  threads_.erase(thread);
  if (last_memory_.thread() == thread) last_memory_ = Memory(0);
}

std::string Mediator::call_began(pid_t thread) {
  const std::optional<Registers> registers = Registers::of(thread);
  if (!registers) return "";
  Thread& state = threads_[thread];
  if (last_memory_.thread() != thread) last_memory_ = Memory(thread);
  SystemCall call{thread, *registers, state.scratch, last_memory_};
  decide(call);
  if (!call.outside_listener.empty()) return call.outside_listener;
  if (!call.changed) {
    if (call.answer) {
      call.given.set_number(-1);
      call.given.set_result(*call.answer);
      call.given.give_to(thread);
    }
    ptrace(PTRACE_CONT, thread, nullptr, nullptr);
    return "";
  }
  state.is_getting_scratch = state.scratch == 0 && !call.lent.empty();
  if (state.is_getting_scratch) {
    call.become(SYS_mmap, {0, SystemCall::kScratchBytes, PROT_READ | PROT_WRITE,
                           MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, UINT64_MAX, 0});
  }
  state.given = call.given;
  state.answer = call.answer;
  call.changed->give_to(thread);
  ptrace(PTRACE_SYSCALL, thread, nullptr, nullptr);
  return "";
}

// A program counts on finding its arguments in their registers afterwards.
void Mediator::call_ended(pid_t thread) {
  const std::optional<Registers> registers = Registers::of(thread);
  if (!registers) return;
  Thread& state = threads_[thread];
  const long result = registers->result();
  if (state.is_getting_scratch && result > 0) {
    state.scratch = result;
    state.given.repeat_call();
  } else {
    state.given.set_result(result < 0 ? result : state.answer.value_or(result));
  }
  state.given.give_to(thread);
  ptrace(PTRACE_CONT, thread, nullptr, nullptr);
}

}  // namespace partune::launcher
