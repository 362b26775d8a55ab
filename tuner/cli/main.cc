#include <fmt/core.h>

#include <algorithm>
#include <cstdio>
#include <exception>
#include <string_view>

#include "tuner/cli/command_line.h"
#include "tuner/text/builtin.h"
#include "tuner/text/display.h"
#include "tuner/text/errors.h"
#include "tuner/text/mask.h"

namespace partune::tuner {

// Each lives in the file of its name, takes the words after that name and returns the exit code.
int run_apply(Arguments args);
int run_batch(Arguments args);
int run_check(Arguments args);
int run_compare(Arguments args);
int run_import(Arguments args);
int run_init(Arguments args);
int run_launch(Arguments args);
int run_metrics(Arguments args);
int run_plan(Arguments args);
int run_replay(Arguments args);
int run_report(Arguments args);
int run_reproduce(Arguments args);
int run_status(Arguments args);
int run_tune(Arguments args);

namespace {

struct Command {
  std::string_view name;
  int (*run)(Arguments);
  std::string_view summary;
};

constexpr Command kCommands[] = {
    {"tune", run_tune, "tune a command as you run it today, and say how much faster it got"},
    {"check", run_check, "measure a command as it is, and fail if it has become slower"},
    {"init", run_init, "write a tuner file for a framework and a model"},
    {"launch", run_launch, "launch a job; with --auto_tuner_json, tune it first"},
    {"metrics", run_metrics, "show what a sweep would read from a log"},
    {"plan", run_plan, "list a tuner file's candidates without running anything"},
    {"batch", run_batch, "run many sweeps, here or through Slurm or Kubernetes"},
    {"status", run_status, "show how far a sweep has come"},
    {"replay", run_replay,
     "run a search on recorded results, to compare algorithms without a cluster"},
    {"report", run_report, "show a sweep's results as text, JSON, CSV, Markdown or HTML"},
    {"compare", run_compare, "show sweeps side by side"},
    {"apply", run_apply, "put a sweep's winner into your script and argument files"},
    {"reproduce", run_reproduce, "run a sweep's winner, or any trial, again"},
    {"import", run_import, "turn Paddle's history file into a database"},
};

void print_usage(std::FILE* stream) {
  fmt::print(stream, "partune finds the fastest way to spread a training job over GPUs.\n\n");
  fmt::print(stream, "Usage: partune COMMAND [ARGS]\n\n");
  for (const Command& command : kCommands) {
    fmt::print(stream, "  {:<11}{}\n", command.name, command.summary);
  }
  fmt::print(stream,
             "\nTo start, put `partune tune --` in front of your training command.\n`partune "
             "COMMAND --help` describes a command.\n");
}

int dispatch(Arguments args) {
  if (args.empty()) {
    print_usage(stderr);
    return 2;
  }
  const std::string& name = args.front();
  if (name == "--help" || name == "-h" || name == "help") {
    print_usage(stdout);
    return 0;
  }
  if (name == "--version") {
    fmt::print("partune {}\n", version());
    return 0;
  }
  const auto* command = std::ranges::find(kCommands, name, &Command::name);
  if (command == std::end(kCommands)) {
    throw InputError(fmt::format("\"{}\" is not a command; see `partune --help`", name));
  }
  return command->run(args.subspan(1));
}

}  // namespace
}  // namespace partune::tuner

int main(int argc, char** argv) {
  using namespace partune;
  try {
    return tuner::dispatch(std::vector<std::string>(argv + 1, argv + argc));
  } catch (const std::exception& error) {
    std::fprintf(stderr, "partune: error: %s\n",
                 tuner::printable(tuner::masked(error.what())).c_str());
    return tuner::exit_code_for(error);
  }
}
