#include "tuner/report/report.h"

#include <cstdio>

#include "tuner/cli/command_line.h"
#include "tuner/files.h"

namespace partune::tuner {

int run_report(Arguments args) {
  std::string database;
  std::string format = "text";
  std::string output;
  CommandLine command("report", "Shows a sweep's results.",
                      "  partune report tuner.db\n  partune report tuner.db --format json");
  command.positional("DB", database, "the sweep's database");
  command.choice("--format", format, {"text", "json"}, "the form of the report");
  command.option("-o,--output", output, "write to this file instead of stdout");
  if (!command.parse(args)) return 0;

  const Report report = make_report(storage::Reader(database), database);
  const std::string text = format == "json" ? render_json(report) : render_text(report);
  if (output.empty()) {
    std::fputs(text.c_str(), stdout);
  } else {
    write_file_atomically(output, text);
  }
  return 0;
}

}  // namespace partune::tuner
