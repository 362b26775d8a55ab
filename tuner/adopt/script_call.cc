#include "tuner/adopt/script_call.h"

#include <fstream>

#include "launcher/process/spawn.h"
#include "launcher/starters.h"

namespace partune::tuner {

ScriptCall::ScriptCall(launcher::Call typed) : call_(std::move(typed)) {
  for (const char* name : {"torchrun", "accelerate", "deepspeed"}) {
    std::ofstream(folder_.path() / name) << "#!/bin/sh\nsleep 1\nexit 127\n";
    std::filesystem::permissions(folder_.path() / name, std::filesystem::perms::owner_all);
  }
  std::string& path = call_.environment.try_emplace("PATH", "/usr/bin:/bin").first->second;
  path += ":" + stand_ins();
  const std::string& name = call_.words.front();
  const std::string file = name.find('/') == name.npos ? name : (call_.folder / name).string();
  if (launcher::read_shell_script(call_.folder / name) && !launcher::find_program(file, path))
    call_.words.insert(call_.words.begin(), "bash");
}

bool ScriptCall::take_out_stand_in(Words& words) const {
  bool has_one = false;
  for (std::string& word : words) {
    if (!word.starts_with(stand_ins())) continue;
    word = std::filesystem::path(word).filename();
    has_one = true;
  }
  return has_one;
}

}  // namespace partune::tuner
