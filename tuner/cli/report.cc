#include "tuner/report/report.h"

#include "tuner/cli/command_line.h"
#include "tuner/report/output.h"
#include "tuner/report/selection.h"

namespace partune::tuner {

int run_report(Arguments args) {
  std::string database;
  Output output;
  Selection selection;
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
  if (!command.parse(args)) return 0;

  const storage::Reader reader(database);
  Report report = make_report(reader, database);
  select(selection, report);
  const std::string format = output.chosen_format();
  if (format == "html") report.samples = reader.all_samples();
  output.write(format == "json"   ? render_json(report)
               : format == "csv"  ? render_csv(report)
               : format == "md"   ? render_markdown(report)
               : format == "html" ? render_html(report)
                                  : render_text(report),
               {});
  return 0;
}

}  // namespace partune::tuner
