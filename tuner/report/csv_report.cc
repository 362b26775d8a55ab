#include "tuner/report/csv_writer.h"
#include "tuner/report/report.h"
#include "tuner/report/selection.h"

namespace partune::tuner {

std::string render_csv(const Report& report) {
  const std::vector<std::string> names = field_names(report);
  std::string csv = csv_line({names.begin(), names.end()});
  for (const std::int64_t id : report.listed) {
    const storage::Trial& trial = report.trial(id);
    std::vector<search::Value> cells;
    cells.reserve(names.size());
    for (const std::string& name : names) cells.push_back(field_value(report, trial, name));
    csv += csv_line(cells);
  }
  return csv;
}

}  // namespace partune::tuner
