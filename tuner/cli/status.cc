#include "tuner/report/status.h"

#include <nlohmann/json.hpp>

#include "tuner/cli/command_line.h"
#include "tuner/report/output.h"

namespace partune::tuner {

int run_status(Arguments args) {
  std::string database;
  bool as_json = false;
  CommandLine command("status", "Shows how far a sweep has come, without holding it up.",
                      "  partune status tuner.db\n  watch partune status tuner.db");
  command.positional("DB", database, "the sweep's database");
  command.flag("--json", as_json, "print JSON");
  if (!command.parse(args)) return 0;

  const SweepStatus status = read_status(database);
  Output{}.write(as_json ? dump_json(to_json(status)) : render_text(status), {});
  return 0;
}

}  // namespace partune::tuner
