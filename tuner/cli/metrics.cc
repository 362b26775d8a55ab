#include <fmt/core.h>

#include <cerrno>
#include <cstdio>
#include <cstring>
#include <memory>

#include "launcher/text.h"
#include "tuner/cli/command_line.h"
#include "tuner/observe/observer.h"
#include "tuner/text/errors.h"
#include "tuner/text/json.h"

namespace partune::tuner {
namespace {

bool is_compressed(std::string_view start) {
  return start.starts_with("\x1f\x8b") || start.starts_with("\x28\xb5\x2f\xfd") ||
         start.starts_with("\xfd\x37zXZ") || start.starts_with("PK\x03\x04");
}

void feed_file(const std::string& path, TrialObserver& observer) {
  const auto close = [](std::FILE* file) { std::fclose(file); };
  const std::unique_ptr<std::FILE, decltype(close)> file(
      std::fopen(path == "-" ? "/dev/stdin" : path.c_str(), "rb"), close);
  std::string buffer(std::size_t{1} << 16, '\0');
  for (bool first = true; file && !std::ferror(file.get()); first = false) {
    if (std::feof(file.get())) return;
    const std::string_view bytes(buffer.data(),
                                 std::fread(buffer.data(), 1, buffer.size(), file.get()));
    if (first && is_compressed(bytes)) {
      throw InputError(
          fmt::format("{} is compressed; unpack it, or pipe it to `partune metrics -`", path));
    }
    observer.feed(0, bytes, 0);
  }
  throw InputError(fmt::format("cannot read {}: {}", path, std::strerror(errno)));
}

void print_json(const Verdict& verdict) {
  Json values = Json::array();
  Json steps = Json::array();
  Json steady = Json::array();
  for (const search::Sample& sample : verdict.samples) {
    values.push_back(sample.value);
    steps.push_back(or_null(sample.step));
    steady.push_back(sample.steady);
  }
  const search::Result& result = verdict.result;
  const Json json{{"values", values},
                  {"steps", steps},
                  {"steady", steady},
                  {"score", or_null(result.score)},
                  {"score_error", or_null(result.score_error)},
                  {"peak_memory_mib", or_null(result.peak_memory_mib)},
                  {"memory_kind", or_null(verdict.evidence.memory_kind)},
                  {"memory_growing", result.memory_growing},
                  {"memory_growth_mib_per_step", or_null(result.memory_growth_mib_per_step)},
                  {"outcome", search::to_string(result.outcome)},
                  {"cause", or_null(result.cause.name())},
                  {"evidence", or_null(verdict.evidence.line)},
                  {"flags", names_of(verdict.evidence.flags)},
                  {"names_seen", verdict.metric_names_seen}};
  fmt::print("{}\n", json.dump());
}

void print_row(std::string_view label, const std::string& text) {
  if (!text.empty()) fmt::print("{:<12} {}\n", label, text);
}

std::string describe_values(const std::vector<search::Sample>& samples) {
  constexpr std::size_t kShownAtEachEnd = 15;
  std::vector<std::string> words;
  for (std::size_t index = 0; index < samples.size(); ++index) {
    const search::Sample& sample = samples[index];
    if (index < kShownAtEachEnd || index + kShownAtEachEnd >= samples.size()) {
      const std::string value = fmt::format("{:.7g}", sample.value);
      words.push_back(sample.steady ? value : "(" + value + ")");
    } else if (index == kShownAtEachEnd) {
      words.emplace_back("...");
    }
  }
  return launcher::join(words, " ");
}

void print_text(const Verdict& verdict) {
  const search::Result& result = verdict.result;
  print_row(
      "outcome",
      fmt::format("{}{}", search::to_string(result.outcome),
                  result.cause == search::Cause::kNone ? "" : " (" + result.cause.name() + ")"));
  print_row("evidence", verdict.evidence.line);
  if (result.score) {
    const auto error = result.score_error ? fmt::format(" +- {:.2g}", *result.score_error) : "";
    print_row("score", fmt::format("{:.7g}{}", *result.score, error));
  }
  print_row("steps", verdict.samples.empty()
                         ? "none with this metric"
                         : fmt::format("{}; those in brackets are not in the score",
                                       verdict.samples.size()));
  print_row("values", describe_values(verdict.samples));
  if (result.peak_memory_mib) {
    print_row("peak memory",
              fmt::format("{:.0f} MiB {}{}", *result.peak_memory_mib, verdict.evidence.memory_kind,
                          result.memory_growing ? ", still growing" : ""));
  }
  print_row("flags", launcher::join(names_of(verdict.evidence.flags), ", "));
  print_row("names seen", launcher::join(verdict.metric_names_seen, ", "));
}

void check_arguments(const Metric& metric, std::optional<std::int64_t> exit_code) {
  if (metric.name.empty() && metric.regex.empty()) {
    throw InputError("say which metric to read, with --name or --regex");
  }
  if (exit_code && (*exit_code < -64 || *exit_code > 255)) {
    throw InputError(
        fmt::format("--exit_code is {}; give 0 to 255, or a signal as -1 to -64", *exit_code));
  }
  try {
    check_metric(metric);
  } catch (const InputError& error) {
    throw InputError(std::string("--regex: ") + error.what());
  }
}

}  // namespace

int run_metrics(Arguments args) {
  std::string log;
  Metric metric;
  std::optional<std::int64_t> exit_code;
  std::string direction;
  std::string average;
  bool json = false;
  CommandLine line("metrics", "Shows what a sweep would read from one worker's log.",
                   "  partune metrics workerlog.0 --name interval_samples_per_second\n"
                   "  partune metrics train.log --regex 'took ([0-9.]+) s' --exit_code 1 --json");
  line.positional("LOG", log, "the log file, or - for standard input");
  line.option("--name", metric.name, "the metric's name in the log, as in metric_cfg.name");
  line.option("--regex", metric.regex,
              "an RE2 pattern with one group around the number, as in metric_cfg.regex");
  line.option("--average", average,
              "since_start or a number of lines, if the metric is an average over those");
  line.option("--exit_code", exit_code,
              "the worker's exit code, or -N for signal N (default: judge by the log alone)");
  line.choice("--direction", direction, {"maximize", "minimize"},
              "maximize for a rate, minimize for a time (default: judge by the name)");
  line.flag("--json", json, "print the result as JSON");
  if (!line.parse(args)) return 0;
  check_arguments(metric, exit_code);
  metric.average_window = parse_average_window(average);
  if (!average.empty() && !metric.average_window)
    throw InputError("--average takes since_start or a number of lines");

  using search::Direction;
  const Direction by_name = direction_by_name(metric.name).value_or(Direction::kMinimize);
  TrialObserver observer(metric, {.direction = direction.empty()         ? by_name
                                               : direction == "maximize" ? Direction::kMaximize
                                                                         : Direction::kMinimize});
  feed_file(log, observer);
  if (exit_code) observer.worker_exited(0, static_cast<int>(*exit_code), 0);
  Verdict verdict = observer.finish(0, {});
  // In a sweep, another rank may print the metric.
  if (verdict.result.outcome == search::Outcome::kNoMetric) {
    verdict.result.outcome = search::Outcome::kOk;
    verdict.evidence.line.clear();
  }
  json ? print_json(verdict) : print_text(verdict);
  return 0;
}

}  // namespace partune::tuner
