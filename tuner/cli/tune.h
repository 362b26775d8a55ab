// What `partune check` shares with `partune tune`: the way from the user's command to a sweep.
#pragma once

#include <functional>
#include <string>
#include <string_view>

#include "tuner/cli/command_line.h"
#include "tuner/sweep/sweep.h"

namespace partune::tuner {

struct TuneFlags {
  TuneRequest request;
  SweepFlags sweep;
  std::string sweep_dir = "partune-sweep";
  std::string job_script;
  bool as_is = false;
  bool dry_run = false;
};

// What a command does with the job once it has been found.
struct TunePurpose {
  std::string stem;                        // of the sweep's files
  std::function<void(TunerDraft&)> amend;  // the inferred tuner file; may be empty
  std::function<int(Sweep&)> run;
};

// The words before and after "--". Throws InputError, with the example, if no command follows and
// no help is asked for.
std::pair<Arguments, Arguments> split_at_dashes(Arguments args, std::string_view example);

// Returns the exit code.
int adopt_and_run(TuneFlags& flags, Arguments command, const TunePurpose& purpose);

}  // namespace partune::tuner
