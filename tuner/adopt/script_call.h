// The typed command as it is run, with stand-ins for the launchers that it may lack. A script which
// names one that is not installed then starts a program there, too.
#pragma once

#include <string>

#include "launcher/process/call.h"
#include "storage/scratch_folder.h"
#include "tuner/invocation/line.h"

namespace partune::tuner {

class ScriptCall {
 public:
  explicit ScriptCall(launcher::Call typed);

  const launcher::Call& call() const { return call_; }
  std::string stand_ins() const { return folder_.path(); }  // the folder, which is last on PATH

  bool take_out_stand_in(Words& words) const;  // returns whether one stood for the launcher

 private:
  storage::ScratchFolder folder_;
  launcher::Call call_;
};

}  // namespace partune::tuner
