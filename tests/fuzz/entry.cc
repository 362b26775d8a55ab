// libFuzzer's entry point. PARTUNE_FUZZ_TARGET names the parser.
#include <algorithm>
#include <cstdint>
#include <cstdlib>

#include "tests/fuzz/targets.h"

extern "C" int LLVMFuzzerTestOneInput(const std::uint8_t* data, std::size_t size) {
  using partune::fuzz::Target;
  static const Target* const target = [] {
    const char* name = std::getenv("PARTUNE_FUZZ_TARGET");
    const auto all = partune::fuzz::targets();
    const auto found = std::ranges::find(all, std::string_view(name ? name : ""), &Target::name);
    if (found == all.end()) std::abort();
    return &*found;
  }();
  target->run({reinterpret_cast<const char*>(data), size});
  return 0;
}
