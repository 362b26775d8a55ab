// The registers and memory of a thread that is stopped under our trace.
#pragma once

#include <sys/types.h>
#include <sys/user.h>

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

#include "launcher/process/descriptor.h"

namespace partune::launcher {

class Registers {
 public:
  static std::optional<Registers> of(pid_t thread);  // nothing if it has been killed
  void give_to(pid_t thread) const;

  // On the way into a system call.
  long number() const;
  std::uint64_t argument(int index) const;
  void set_argument(int index, std::uint64_t value);
  void set_number(long number);  // negative: the kernel skips the call

  // On the way out.
  long result() const;
  void set_result(long result);
  void repeat_call();  // of registers that were read on the way in

  // For a thread that is in no call, and whose next instruction is kCallInstruction.
  void load_number(long number);
  std::uint64_t next_instruction() const;
  static const std::string_view kCallInstruction;

 private:
  user_regs_struct values_{};
  std::optional<int> new_number_;
};

// Failures are thrown as std::system_error.
class Memory {
 public:
  explicit Memory(pid_t thread) : thread_(thread) {}

  pid_t thread() const { return thread_; }

  std::string read(std::uint64_t address, std::size_t size_bytes);
  std::string read_path(std::uint64_t address);
  void write(std::uint64_t address, std::string_view bytes);

 private:
  std::string read_up_to(std::uint64_t address, std::size_t size_bytes);
  int file();

  pid_t thread_;
  Descriptor file_;
};

template <typename Value>
std::string_view bytes_of(const Value& value) {
  return {reinterpret_cast<const char*>(&value), sizeof value};
}

}  // namespace partune::launcher
