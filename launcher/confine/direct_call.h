// System calls that the filter lets through unseen, provided that they only read.
#pragma once

#include <sys/syscall.h>

#include <cstdint>

namespace partune::launcher {

// In the sixth argument, which none of these calls uses. It is no secret and needs to be none: a
// read that carries it sees the original files, and a write is stopped all the same.
inline constexpr int kPassArgument = 5;
inline constexpr std::uint64_t kDirectPass = 0x70617274756e6521;

// Returns the result, or minus the error number. The register is cleared afterwards, or the C
// library's next call would carry the pass by accident.
inline long system_call(std::uint64_t pass, long number, long first, long second, long third,
                        long fourth, long fifth) {
#if defined(__x86_64__)
  register long r10 asm("r10") = fourth;
  register long r8 asm("r8") = fifth;
  register std::uint64_t r9 asm("r9") = pass;
  asm volatile("syscall; xor %%r9d, %%r9d"
               : "+a"(number), "+r"(r9)
               : "D"(first), "S"(second), "d"(third), "r"(r10), "r"(r8)
               : "rcx", "r11", "memory", "cc");
  return number;
#elif defined(__aarch64__)
  register long x8 asm("x8") = number;
  register long x0 asm("x0") = first;
  register long x1 asm("x1") = second;
  register long x2 asm("x2") = third;
  register long x3 asm("x3") = fourth;
  register long x4 asm("x4") = fifth;
  register std::uint64_t x5 asm("x5") = pass;
  asm volatile("svc 0; mov x5, xzr"
               : "+r"(x0), "+r"(x5)
               : "r"(x8), "r"(x1), "r"(x2), "r"(x3), "r"(x4)
               : "memory");
  return x0;
#else
#error "partune runs on x86-64 and 64-bit Arm"
#endif
}

template <std::uint64_t kPass = kDirectPass, typename... Arguments>
long direct_call(long number, Arguments... arguments) {
  const long words[5] = {(long)arguments...};
  return system_call(kPass, number, words[0], words[1], words[2], words[3], words[4]);
}

// The same call, for the tracer to see.
template <typename... Arguments>
long traced_call(long number, Arguments... arguments) {
  return direct_call<0>(number, arguments...);
}

}  // namespace partune::launcher
