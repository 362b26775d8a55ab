#include "launcher/confine/filter.h"

#include <linux/filter.h>
#include <seccomp.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <unistd.h>

#include <memory>

#include "launcher/confine/disk.h"

namespace partune::launcher {
namespace {

// Calls that are newer than these rules may change files in ways that they do not know. These
// numbers are the same on every processor.
constexpr int kFchmodat2 = 452;
constexpr int kFirstUnknownCall = 463;

scmp_arg_cmp comparison_for(const ArgumentTest& test) {
  const auto index = static_cast<unsigned>(test.index);
  switch (test.kind) {
    // The kernel takes only the lower half of an int.
    case ArgumentTest::kEquals: return {index, SCMP_CMP_MASKED_EQ, UINT32_MAX, test.value};
    case ArgumentTest::kDiffers: return {index, SCMP_CMP_NE, test.value, 0};
    case ArgumentTest::kHasBit: return {index, SCMP_CMP_MASKED_EQ, test.value, test.value};
    default: return {index, SCMP_CMP_MASKED_EQ, test.value, 0};
  }
}

void check_library(int result) {
  if (result < 0) refuse(-result);
}

std::string exported(scmp_filter_ctx context) {
  constexpr std::size_t kMostBytes = BPF_MAXINSNS * sizeof(sock_filter);
  const Descriptor file(static_cast<int>(syscall(SYS_memfd_create, "filter", 0)));
  check_call(file.get());
  check_library(seccomp_export_bpf(context, file.get()));
  std::string program(kMostBytes, '\0');
  program.resize(std::max<ssize_t>(pread(file.get(), program.data(), kMostBytes, 0), 0));
  return program;
}

// libseccomp has no ranges, so this goes before its program.
constexpr sock_filter kRefuseUnknownCalls[] = {
    BPF_STMT(BPF_LD | BPF_W | BPF_ABS, 0),  // the call's number
    BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, kFchmodat2, 2, 0),
    BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, UINT32_MAX, 2, 0),  // one that the tracer has skipped
    BPF_JUMP(BPF_JMP | BPF_JGE | BPF_K, kFirstUnknownCall, 0, 1),
    BPF_STMT(BPF_RET | BPF_K, SCMP_ACT_ERRNO(ENOSYS))};

}  // namespace

const CallFilter& CallFilter::get() {
  static const CallFilter filter;
  return filter;
}

CallFilter::CallFilter() {
  const std::unique_ptr<void, void (*)(void*)> context(seccomp_init(SCMP_ACT_ALLOW),
                                                       seccomp_release);
  if (!context) refuse(ENOSYS);
  check_library(seccomp_attr_set(context.get(), SCMP_FLTATR_ACT_BADARCH, SCMP_ACT_ERRNO(ENOSYS)));
  for (const auto& group : {reading_calls(), writing_calls(), socket_calls(), process_calls()}) {
    for (const CallRule& rule : group) {
      const int number = seccomp_syscall_resolve_name(rule.name);
      if (number == __NR_SCMP_ERROR) refuse(ENOSYS);
      if (number < 0) continue;
      for (const std::vector<ArgumentTest>& tests : rule.cases) {
        std::vector<scmp_arg_cmp> comparisons;
        comparisons.reserve(tests.size());
        for (const ArgumentTest& test : tests) comparisons.push_back(comparison_for(test));
        check_library(seccomp_rule_add_array(
            context.get(), rule.handle ? SCMP_ACT_TRACE(0) : SCMP_ACT_ERRNO(rule.error_number),
            number, comparisons.size(), comparisons.data()));
      }
      rules_.emplace(number, rule);
    }
  }
  program_.append(bytes_of(kRefuseUnknownCalls)).append(exported(context.get()));
}

bool CallFilter::apply_to_self() const {
  constexpr int kSetFilter = 1;
  // Without it, kernels before 5.16 turn off some of the processor's speculation, which slows the
  // very job that we time. It came with 4.17.
  constexpr int kAllowSpeculation = 1 << 2;
  const sock_fprog program{static_cast<unsigned short>(program_.size() / sizeof(sock_filter)),
                           reinterpret_cast<sock_filter*>(const_cast<char*>(program_.data()))};
  rlimit core{};
  getrlimit(RLIMIT_CORE, &core);
  core.rlim_cur = 0;
  return setrlimit(RLIMIT_CORE, &core) == 0 && prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) == 0 &&
         (syscall(SYS_seccomp, kSetFilter, kAllowSpeculation, &program) == 0 ||
          syscall(SYS_seccomp, kSetFilter, 0, &program) == 0);
}

const CallRule* CallFilter::rule_for(long number) const {
  const auto found = rules_.find(number);
  return found == rules_.end() || !found->second.handle ? nullptr : &found->second;
}

}  // namespace partune::launcher
