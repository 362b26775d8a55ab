#include "launcher/confine/registers.h"

#include <elf.h>
#include <fcntl.h>
#include <fmt/core.h>
#include <sys/ptrace.h>
#include <sys/uio.h>
#include <unistd.h>

#include <array>
#include <climits>

#include "launcher/confine/disk.h"

namespace partune::launcher {
namespace {

#if defined(__x86_64__)
auto& argument_in(auto& values, int index) {
  return *std::array{
      &values.rdi, &values.rsi, &values.rdx, &values.r10, &values.r8, &values.r9}[index];
}
auto& number_seen_in(auto& values) { return values.orig_rax; }
auto& number_given_in(auto& values) { return values.rax; }
auto& result_in(auto& values) { return values.rax; }
auto& instruction_in(auto& values) { return values.rip; }
constexpr std::string_view kInstruction{"\x0f\x05", 2};
#else
auto& argument_in(auto& values, int index) { return values.regs[index]; }
auto& number_seen_in(auto& values) { return values.regs[8]; }
auto& number_given_in(auto& values) { return values.regs[8]; }
auto& result_in(auto& values) { return values.regs[0]; }
auto& instruction_in(auto& values) { return values.pc; }
constexpr std::string_view kInstruction{"\x01\x00\x00\xd4", 4};
#endif

}  // namespace

const std::string_view Registers::kCallInstruction = kInstruction;

std::optional<Registers> Registers::of(pid_t thread) {
  Registers registers;
  iovec buffer{&registers.values_, sizeof registers.values_};
  if (ptrace(PTRACE_GETREGSET, thread, NT_PRSTATUS, &buffer) != 0) return std::nullopt;
  return registers;
}

void Registers::give_to(pid_t thread) const {
  user_regs_struct values = values_;
  if (new_number_) {
#if defined(__x86_64__)
    values.orig_rax = *new_number_;
#else
    constexpr int kNumberRegister = 0x404;  // NT_ARM_SYSTEM_CALL
    int number = *new_number_;
    iovec buffer{&number, sizeof number};
    ptrace(PTRACE_SETREGSET, thread, kNumberRegister, &buffer);
#endif
  }
  iovec buffer{&values, sizeof values};
  ptrace(PTRACE_SETREGSET, thread, NT_PRSTATUS, &buffer);
}

long Registers::number() const { return static_cast<int>(number_seen_in(values_)); }
std::uint64_t Registers::argument(int index) const { return argument_in(values_, index); }
void Registers::set_argument(int index, std::uint64_t value) {
  argument_in(values_, index) = value;
}
void Registers::set_number(long number) { new_number_ = number; }
long Registers::result() const { return static_cast<long>(result_in(values_)); }
void Registers::set_result(long result) { result_in(values_) = result; }
void Registers::load_number(long number) { number_given_in(values_) = number; }
std::uint64_t Registers::next_instruction() const { return instruction_in(values_); }

void Registers::repeat_call() {
  load_number(number());
  instruction_in(values_) -= kInstruction.size();
}

// Older container runtimes refuse process_vm_readv, but never this file.
int Memory::file() {
  if (!file_)
    file_ = Descriptor(open(fmt::format("/proc/{}/mem", thread_).c_str(), O_RDWR | O_CLOEXEC));
  if (!file_) refuse(EPERM);
  return file_.get();
}

std::string Memory::read_up_to(std::uint64_t address, std::size_t size_bytes) {
  std::string bytes(size_bytes, '\0');
  const ssize_t count = pread(file(), bytes.data(), size_bytes, static_cast<off_t>(address));
  if (count < 0) refuse(EFAULT);
  bytes.resize(count);
  return bytes;
}

std::string Memory::read(std::uint64_t address, std::size_t size_bytes) {
  std::string bytes = read_up_to(address, size_bytes);
  if (bytes.size() < size_bytes) refuse(EFAULT);
  return bytes;
}

std::string Memory::read_path(std::uint64_t address) {
  constexpr std::size_t kUsualPathBytes = 256;
  for (const std::size_t size_bytes : {kUsualPathBytes, std::size_t{PATH_MAX}}) {
    const std::string bytes = read_up_to(address, size_bytes);
    if (const std::size_t end = bytes.find('\0'); end != std::string::npos)
      return bytes.substr(0, end);
  }
  refuse(ENAMETOOLONG);
}

void Memory::write(std::uint64_t address, std::string_view bytes) {
  if (pwrite(file(), bytes.data(), bytes.size(), static_cast<off_t>(address)) != std::ssize(bytes))
    refuse(EFAULT);
}

}  // namespace partune::launcher
