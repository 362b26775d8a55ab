#include "tuner/report/report.h"

#include "tuner/cli/command_line.h"
#include "tuner/report/output.h"
#include "tuner/report/selection.h"

namespace partune::tuner {

int run_report(Arguments args) {
  std::string database;
  Output output;
  Selection selection;
  bool lists_not_run = false;
  CommandLine command("report", "Shows a sweep's results.",
                      "  partune report tuner.db\n"
                      "  partune report tuner.db -o report.html\n"
                      "  partune report tuner.db --where mp_degree=2 --top 5 --format csv");
  command.positional("DB", database, "the sweep's database");
  command.choice("--format", output.format, kReportFormats,
                 "by default text, or as -o's extension says");
  command.option("-o,--output", output.file, "write to this file instead of stdout");
  command.option("--where", selection.where,
                 "list only trials with FIELD=A,B (or !=, <, <=, >, >=); repeatable");
  command.option("--sort", selection.sort, "order them by FIELD, FIELD:asc or FIELD:desc");
  command.option("--top", selection.top, "list only the first N configurations");
  command.flag("--not_run", lists_not_run,
               "list each configuration that was not run, with the reason");
  if (!command.parse(args)) return 0;

  const std::string format = output.chosen_format();
  Report report = read_report(
      database, {.samples = format == "html",
                 .pruned_by_rule = format == "html" ? kMostListedByRule : 1,
                 .all_pruned = format == "json" || lists_not_run || !selection.where.empty()});
  report.lists_not_run = lists_not_run;
  select(selection, report);
  output.write(render(report, format), {});
  return 0;
}

}  // namespace partune::tuner
