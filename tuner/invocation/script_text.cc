#include "tuner/invocation/script_text.h"

#include <algorithm>

#include "launcher/confine/job_sight.h"
#include "tuner/text/encoding.h"
#include "tuner/text/errors.h"

namespace partune::tuner {

ScriptText read_script(const std::string& script) {
  constexpr std::size_t kLargestScriptMib = 4;
  std::string module = script;
  std::ranges::replace(module, '.', '/');
  for (const std::string& path : {script, module + ".py"}) {
    try {
      if (launcher::job_sees_file(path)) return {path, read_text_file(path, kLargestScriptMib)};
    } catch (const InputError&) {
      continue;  // a compiled program
    }
  }
  return {};
}

}  // namespace partune::tuner
