#include "tuner/batch/job_options.h"

#include <algorithm>

#include "tuner/batch/words.h"
#include "tuner/spec/spelling.h"
#include "tuner/sweep/slurm_job.h"
#include "tuner/text.h"

namespace partune::tuner {
namespace {

// The batch sets these itself.
constexpr std::string_view kOwnLaunchFlags[] = {"auto_tuner_json", "sweep_dir", "nnodes", "rank",
                                                "fresh",           "dry_run"};
constexpr std::string_view kOwnSbatchOptions[] = {
    "nodes", "ntasks",    "ntasks-per-node", "job-name", "output",
    "error", "open-mode", "chdir",           "array",    "wrap",
    "wait",  "clusters",  "quiet",           "test-only"};

bool is_identifier(const std::string& name, unsigned char joiner) {
  return !name.empty() && !std::isdigit(static_cast<unsigned char>(name[0])) &&
         std::ranges::all_of(
             name, [&](unsigned char each) { return std::isalnum(each) || each == joiner; });
}

std::string flag_name(const Change& entry, char joiner) {
  std::string name = entry.key.substr(entry.key.starts_with("--") ? 2 : 0);
  std::ranges::replace(name, joiner == '-' ? '_' : '-', joiner);
  if (name.size() < 2 || !is_identifier(name, joiner))
    entry.value.fail("is not an option; use its long name");
  return name;
}

}  // namespace

void set_launch_flag(const Change& entry, const Fill& fill, BatchSweep& sweep) {
  const std::string name = flag_name(entry, '_');
  if (std::ranges::count(kOwnLaunchFlags, name) > 0)
    entry.value.fail(name == "nnodes" ? "is set by the batch; write \"nodes\" beside \"launch\""
                                      : "is set by the batch; remove it");
  std::vector<std::string>& values = sweep.launch[name] = {};
  for (const std::string& text : entry.value.texts()) values.push_back(fill(text));
  if (name == "devices" && !values.empty()) values = {join(values)};
  if (values.empty()) sweep.launch.erase(name);
}

void set_variable(const Change& entry, const Fill& fill, BatchSweep& sweep) {
  if (!is_identifier(entry.key, '_'))
    entry.value.fail("is not a variable's name; use letters, digits and _");
  if (entry.key == "PARTUNE_TOKEN")
    entry.value.fail("would be written into the scripts; remove it, as each job makes its own");
  sweep.env.erase(entry.key);
  if (entry.value) sweep.env[entry.key] = fill(entry.value.text());
}

void set_slurm_option(const Change& entry, const Fill& fill, BatchSweep& sweep) {
  const std::string name = flag_name(entry, '-');
  const Field& value = entry.value;
  if (name == "max-jobs") {
    if (!value.name().starts_with("slurm."))
      value.fail("is for the whole batch; move it to the top-level \"slurm\"");
    return;
  }
  if (name == "srun") {
    sweep.srun.clear();
    for (const std::string& word : read_words(value)) sweep.srun.push_back(fill(word));
    return;
  }
  if (std::ranges::count(kOwnSbatchOptions, name) > 0)
    value.fail(name == "nodes" ? "is set by the batch; write \"nodes\" beside \"slurm\""
                               : "is set by the batch, or would defeat it; remove it");
  sweep.sbatch.erase(name);
  const std::string text = value ? std::string(trimmed(fill(join(value.texts())))) : "false";
  if (lower_case(text) == "false") return;
  if (text.empty() || printable(text) != text || text.find('\n') != std::string::npos)
    value.expected("one line of text");
  if (name == "time" && !parse_slurm_duration_s(text) && lower_case(text) != "unlimited")
    value.expected("minutes, HOURS:MINUTES:SECONDS or DAYS-HOURS");
  sweep.sbatch[name] = {lower_case(text) == "true" ? "" : text};
}

}  // namespace partune::tuner
