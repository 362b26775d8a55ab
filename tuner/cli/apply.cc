#include "tuner/apply/apply.h"

#include "tuner/cli/command_line.h"
#include "tuner/command/confinement.h"

namespace partune::tuner {

int run_apply(Arguments args) {
  ApplyRequest request;
  std::string database;
  CommandLine command(
      "apply",
      "Prints a diff that puts a sweep's winner into your script and argument files.\nTo check it, "
      "your script runs up to its launcher, on a private view of your files.",
      "  partune apply partune-sweep/tune.db\n"
      "  partune apply partune-sweep/tune.db --write\n"
      "  partune apply partune-sweep/tune.db --trial 7 > trial7.patch");
  command.positional("DB", database, "the sweep's database");
  command.flag("--write", request.writes, "also make the changes");
  command.option("--trial", request.trial_id, "this trial instead of the winner");
  command.option("--working_dir", request.working_dir, "where the training code is now");
  command.option("--let_run", request.let_run, Confinement::kLetRunHelp);
  if (!command.parse(args)) return 0;
  request.database = database;
  apply_winner(request);
  return 0;
}

}  // namespace partune::tuner
