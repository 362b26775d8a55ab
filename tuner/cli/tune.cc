// partune tune: from the command that the user runs today to a faster one.
#include "tuner/cli/tune.h"

#include <fmt/core.h>

#include <algorithm>
#include <utility>

#include "launcher/launch.h"
#include "search/model/job.h"
#include "tuner/adopt/find_job.h"
#include "tuner/adopt/inference.h"
#include "tuner/cli/command_line.h"
#include "tuner/cli/run_sweep.h"
#include "tuner/record/code_version.h"
#include "tuner/report/wording.h"
#include "tuner/spec/preset.h"
#include "tuner/text/display.h"
#include "tuner/text/encoding.h"
#include "tuner/text/errors.h"
#include "tuner/text/files.h"
#include "tuner/text/spelling.h"

namespace partune::tuner {
namespace {

// False if help was asked for.
bool parse_tune_flags(Arguments args, TuneFlags& flags) {
  auto& [request, sweep, sweep_dir, job_script, as_is, dry_run] = flags;
  CommandLine line(
      "tune",
      "Runs short trials of the command after --, with its own settings and with others.\nPrints "
      "the fastest command that it found, and how much faster that is.",
      "  partune tune -- bash train.sh\n"
      "  partune tune -- torchrun --nproc_per_node 8 train.py --per_device_train_batch_size 1\n"
      "  partune tune --vary workers=2,4,8 --metric images/s -- python train.py --workers 2\n");
  line.option("--sweep_dir", sweep_dir,
              "the folder for tune.json, tune.db and the trials (default \"partune-sweep\")");
  line.flag("--dry_run", dry_run,
            "show what would be searched and the first trial's command, but run no trial");
  line.flag("--launch", sweep.launches_winner, "run the winner as the real job afterwards");
  line.option("--vary", request.vary,
              "NAME=A,B or NAME=1..8: try these values of a flag, override or key; N:M=1:8,2:4 "
              "ties two; repeatable");
  line.option("--vary_env", request.vary_env,
              "like --vary, for an environment variable; repeatable");
  line.flag("--vary_only", request.vary_only,
            "keep all your other settings, and search only what --vary and --vary_env name");
  line.option("--metric", request.metric,
              "the number in the log to rank by (default: the framework's, or the time per step)");
  line.choice("--direction", request.direction, {"maximize", "minimize"},
              "whether a higher or a lower metric is better, if its name does not tell");
  line.option("--step", request.step,
              "what one logged step processes: global_batch, micro_batch or a --vary name");
  line.option("--require", request.requirements,
              "a limit that the winner must keep, such as 'p99_ms <= 300'; repeatable");
  line.option("--allow", request.allowed,
              "let a candidate win that changes the training by this setting, or in this way (such "
              "as batch); repeatable");
  line.option("--framework", request.framework,
              join(preset_names(), ", ") + ", the path of a preset of your own, or none");
  line.option("--model", request.model,
              "the model's config.json, if partune cannot find it from the command");
  line.option("--global_batch_size", request.global_batch_size,
              "the job's samples per step, if the command does not show it");
  line.option("--seq_length", request.seq_length,
              "the job's tokens per sample, if the command does not show it");
  line.option("--planned_steps", request.planned_steps,
              "the number of steps in the real training, if the command does not show it");
  line.option("--current", request.current,
              "DIMENSION=VALUE: a current setting that the command does not show; repeatable");
  line.option("--job", job_script, "the Python script to tune, if a shell script starts several");
  line.flag("--as_is", as_is,
            "do not look for a launcher; run the whole command once in each trial");
  add_confinement_flags(line, sweep.confinement);
  line.option("--task_limit", request.task_limit, "the largest number of trials (default 100)");
  line.option("--max_search_time", request.max_search_time,
              "the time limit for the whole search, such as 600, 10m or 2h (default: none)");
  line.option("--max_gpu_hours", request.max_gpu_hours,
              "the limit of the search's time multiplied by its GPUs (default: none)");
  line.option("--price", request.gpu_hour_price,
              "what one GPU-hour costs, to show the sweep's cost");
  line.option("--runs", request.planned_runs,
              "how many times the job will be run, which the search has to repay (default 1)");
  line.option("--search_algo", sweep.algorithm, "guided, grid or random (default guided)");
  line.option("--warm_start", sweep.warm_starts,
              "learn from an earlier sweep's database; repeatable");
  line.flag("--fresh", sweep.fresh, "archive the existing sweep and start a new one");
  line.flag("--allow_changes", sweep.allow_changes,
            "resume even if the command, files or hardware have changed");
  line.flag("--keep_going", sweep.keep_going,
            "continue even if your own command or the first trials fail");
  line.option("--retry", sweep.retries,
              "ID or OUTCOME: run this trial again, or all with this outcome; repeatable");
  line.end_usage_with("-- COMMAND...");
  return line.parse(args);
}

// A shell script may lead to another folder.
void make_paths_absolute(TuneFlags& flags, const std::string& stem) {
  const auto anchor = [](std::string& path) {
    std::error_code absent;
    if (!path.empty() && std::filesystem::exists(path, absent))
      path = std::filesystem::absolute(path);
  };
  anchor(flags.request.model);
  if (has_document_extension(flags.request.framework)) anchor(flags.request.framework);
  std::ranges::for_each(flags.sweep.warm_starts, anchor);
  flags.sweep.tuner_file =
      std::filesystem::absolute(flags.sweep_dir).lexically_normal() / (stem + ".json");
}

// The script runs before the tuner file is read, and must find what trials will keep there.
Words writable_in_earlier_file(const std::filesystem::path& tuner_file) {
  if (!is_readable_file(tuner_file)) return {};
  const Document document = load_document(tuner_file);
  const Node* paths = document.root.find("writable");
  return paths != nullptr ? to_words(*paths) : Words{};
}

JobHints hints_of(const TuneFlags& flags) {
  JobHints hints{flags.job_script};
  for (const std::string& each : flags.request.vary)
    std::ranges::move(launcher::split(each.substr(0, each.find('=')), ':'),
                      std::back_inserter(hints.varied));
  return hints;
}

// Its real run would take the results with it, as `git clean -x` does.
void refuse_if_script_removes(const Confinement& confinement,
                              const std::filesystem::path& sweep_folder) {
  if (!confinement.early_lines) return;
  const std::filesystem::path folder = std::filesystem::weakly_canonical(sweep_folder);
  for (const launcher::FileChange& loss : confinement.early_lines->view().losses()) {
    if (!loss.is_removed || !launcher::lies_in(folder.native(), loss.path.native())) continue;
    throw InputError(
        fmt::format("the script removes {}, and with it the sweep's results. For --launch, name a "
                    "--sweep_dir that it leaves alone",
                    loss.path.string()));
  }
}

LauncherLine line_of(const JobCommand& job, const launcher::Call& here) {
  LauncherLine line{.folder = job.folder == here.folder ? "" : job.folder.string(),
                    .head = job.head,
                    .tool_args = job.tool_args,
                    .launcher_variables = job.launcher_variables,
                    .is_from_script = !job.shell_text.empty()};
  const launcher::Environment& users = job.tool_environment.value_or(job.environment);
  for (const auto& [name, value] : job.environment) {
    if (launcher::lookup(users, name) != value) line.launcher_variables.emplace(name, value);
  }
  for (const auto& [name, value] : users) {
    const bool is_the_shells = name == "PWD" || name.starts_with("BASH_FUNC_") || name == "PS1";
    if (!is_the_shells && launcher::lookup(here.environment, name) != value)
      line.variables[name] = value;
  }
  for (const auto& [name, value] : here.environment) {
    // A shell passes on no variable that it could not name itself.
    if (!users.contains(name) && name != "PS1" && name.find_first_of("%.-") == std::string::npos)
      line.unset.push_back(name);
  }
  return line;
}

// "Megatron-LM, 8.0B parameters, 8 × H100, global batch 128 x 8192 tokens"
std::string describe_job(const std::string& title, const search::Problem& problem) {
  std::vector<std::string> parts{title};
  const search::ModelShape& model = problem.model;
  if (const search::Job job(model, problem.hardware); !job.size_is_guessed) {
    const double count = job.parameters();
    parts.push_back(fmt::format("{}{} parameters", model.vocab_size > 0 ? "" : "about ",
                                count >= 1e9   ? fmt::format("{:.1f}B", count / 1e9)
                                : count >= 1e6 ? fmt::format("{:.0f}M", count / 1e6)
                                               : format_number(count)));
  }
  if (model.adapters_only) parts.emplace_back("LoRA");
  parts.push_back(describe_hardware(problem.hardware));
  if (model.global_batch_size > 0) {
    parts.push_back(
        fmt::format("global batch {}{}", model.global_batch_size,
                    model.seq_length > 0 ? fmt::format(" x {} tokens", model.seq_length) : ""));
  }
  return join(parts, ", ");
}

void show_first_trial(Sweep& sweep) {
  const NodeJob job = sweep.first_trial();
  const storage::Launch& launch = job.launches.front();
  launcher::Worker worker = launcher::node_worker(job.share.options, 0, command_of(job.launches));
  if (job.share.options.torchrun.pass_local_rank)
    launcher::pass_local_rank(worker, job.share.options);
  storage::Facts variables = sweep.flags().line.launcher_variables;
  launcher::overlay(variables, launch.env);
  std::erase_if(variables, [](const auto& each) { return each.first.starts_with("PARTUNE_"); });

  const search::Problem& problem = sweep.plan().problem;
  std::string text = fmt::format(
      "\n{}:\n{}\n{}. The first trial{} runs this on {}:\n  {}\n", sweep.spec().path.string(),
      read_file(sweep.spec().path), count_of(std::ssize(problem.candidates), "candidate"),
      !problem.baseline ? ""
      : problem.baseline->has_layout() || !problem.baseline->extras().empty()
          ? " has your own settings, " + problem.baseline->summary() + ", and"
          : " has your own settings, and",
      count_of(problem.hardware.gpu_count(), "worker"), shell_join(worker.argv));
  if (const std::string knobs = sweep.describe_knobs(); !knobs.empty())
    text.insert(0, knobs + "\n");
  if (!variables.empty())
    text +=
        fmt::format("with these variables:\n  {}\n", shell_join(launcher::assignments(variables)));
  for (const storage::ArgumentFile& file : launch.files)
    text += fmt::format("with this copy of {}:\n{}", file.original, file.content);
  std::fputs(printable(masked(text)).c_str(), stdout);
}

}  // namespace

std::pair<Arguments, Arguments> split_at_dashes(Arguments args, std::string_view example) {
  const auto dashes = std::ranges::find(args, "--");
  const bool has_command = args.end() - dashes > 1;
  const auto asks_for_help = [](const std::string& word) {
    return word == "--help" || word == "-h";
  };
  if (!has_command && std::none_of(args.begin(), dashes, asks_for_help))
    throw InputError(fmt::format("write your command after --, as in `{}`", example));
  for (const std::string& word : std::span(args.begin(), dashes)) {
    if (!is_utf8(word))
      throw InputError(
          fmt::format("\"{}\" is not UTF-8 text; type it again in a UTF-8 terminal", word));
  }
  return {{args.begin(), dashes}, {has_command ? dashes + 1 : args.end(), args.end()}};
}

int run_tune(Arguments args) {
  const auto [words, command] = split_at_dashes(args, "partune tune -- bash train.sh");
  TuneFlags flags;
  if (!parse_tune_flags(words, flags)) return 0;
  return adopt_and_run(flags, command, {.stem = "tune", .run = run_sweep});
}

int adopt_and_run(TuneFlags& flags, Arguments command, const TunePurpose& purpose) {
  make_paths_absolute(flags, purpose.stem);

  const launcher::Call here{{command.begin(), command.end()},
                            launcher::current_environment(),
                            std::filesystem::current_path()};
  const launcher::Call typed = unwrapped(here);
  JobOrigin& origin =
      flags.sweep.origin = {here.environment, typed, hints_of(flags), whole_program(typed)};
  origin.command = origin.job.read();
  mask_messages(Withheld(origin).mask());  // finding the job says what it runs
  Confinement& confinement = flags.sweep.confinement;
  confinement.add_writable(std::exchange(confinement.writable, {}), typed.environment);
  if (!flags.sweep.fresh)
    confinement.add_writable(writable_in_earlier_file(flags.sweep.tuner_file), typed.environment);
  const SweepFiles files{flags.sweep.tuner_file.parent_path(), purpose.stem};
  if (!flags.as_is) {
    origin.job = find_job(typed, origin.hints, confinement, files.views());
    origin.command = origin.job.read();
    mask_messages(Withheld(origin).mask());
  }
  if (flags.sweep.launches_winner) refuse_if_script_removes(confinement, files.folder);
  const JobCommand& job = origin.job;
  Words words = job.launch_words();
  if (flags.dry_run) words.insert(words.begin(), "--dry_run");
  launcher::Environment environment = job.environment;
  launcher::overlay(environment, job.launcher_variables);
  const auto options = launcher::parse_launch_options(words, {}, std::move(environment));
  if (!options) return 0;

  flags.request.probe_may_see = probe_may_see(origin.command);
  TunerDraft draft =
      infer_tuner_file(flags.request, job, origin.command, Allocation(*options, 1).share().shape);
  if (purpose.amend) purpose.amend(draft);
  const InferredFile& file =
      flags.sweep.inferred.emplace(draft, flags.sweep.tuner_file, flags.sweep.fresh);
  const bool is_edited = file.is_edited();
  flags.sweep.line = line_of(job, here);
  Sweep sweep(flags.sweep, *options);
  confinement.early_lines.reset();  // the sweep ends the script's view before its real job
  const std::string summary = printable(describe_job(draft.title, sweep.plan().problem));
  fmt::print(flags.dry_run ? stdout : stderr, "{}\n", summary);
  std::fflush(stdout);
  if (is_edited) say("Using your edits of " + flags.sweep.tuner_file.string());
  for (const std::string& note : is_edited ? Words{} : draft.notes) say("Note: " + note);
  for (const std::string& warning : draft.warnings) warn(warning);
  if (flags.dry_run) {
    file.save();
    show_first_trial(sweep);
    return 0;
  }
  return purpose.run(sweep);
}

}  // namespace partune::tuner
