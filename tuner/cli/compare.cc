#include <fmt/core.h>

#include <cstdio>

#include "tuner/cli/command_line.h"
#include "tuner/report/comparison.h"
#include "tuner/report/output.h"
#include "tuner/text/display.h"
#include "tuner/text/errors.h"

namespace partune::tuner {

int run_compare(Arguments args) {
  std::vector<std::string> paths;
  Output output;
  std::optional<double> most_regression_pct;
  bool same_metric = false;
  CommandLine command("compare", "Shows sweeps side by side, each held against the first.",
                      "  partune compare before.db after.db\n"
                      "  partune compare baseline.json tuner.db --fail_on_regression 3\n"
                      "  partune compare batch_folder -o comparison.html");
  command.positional("SWEEP", paths,
                     "a database, a JSON report, a history CSV or a batch's folder");
  command.choice("--format", output.format, kReportFormats,
                 "by default text, or as -o's extension says");
  command.option("-o,--output", output.file, "write to this file instead of stdout");
  command.option("--fail_on_regression", most_regression_pct,
                 "exit 1 if a winner or your own settings are more than this many percent worse");
  command.flag("--same_metric", same_metric, "the sweeps' metrics differ only in name");
  if (!command.parse(args)) return 0;
  if (most_regression_pct && !(*most_regression_pct >= 0)) {
    throw InputError(fmt::format("--fail_on_regression {}: give a percentage of 0 or more",
                                 *most_regression_pct));
  }

  std::vector<NamedReport> sweeps = load_reports(paths);
  if (sweeps.size() < 2)
    throw InputError("a comparison needs two sweeps or more; `partune report` shows one");
  const Comparison comparison = compare(std::move(sweeps), same_metric);
  std::vector<std::string> regressions;
  if (most_regression_pct) regressions = find_regressions(comparison, *most_regression_pct / 100);

  const std::string format = output.chosen_format();
  output.write(render(comparison, format),
               std::vector<std::filesystem::path>(paths.begin(), paths.end()));
  for (std::size_t index = 0; index < comparison.contrasts.size(); ++index) {
    const Contrast& contrast = comparison.contrasts[index];
    if (!contrast.compares_scores)
      warn(comparison.sweeps[index + 1].name + ": " + contrast.warnings.front());
  }
  for (const std::string& regression : regressions)
    fmt::print(stderr, "partune: regression: {}\n", printable(regression));
  return regressions.empty() ? 0 : 1;
}

}  // namespace partune::tuner
