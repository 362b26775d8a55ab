#include "launcher/options.h"

#include <fmt/core.h>

#include <algorithm>
#include <cstdio>
#include <nlohmann/json.hpp>
#include <random>

#include "launcher/cluster/schedulers.h"
#include "launcher/cluster/sources.h"
#include "launcher/cpus.h"
#include "launcher/devices/vendor.h"
#include "launcher/flags.h"
#include "launcher/json_file.h"
#include "launcher/log.h"
#include "launcher/mode_options.h"
#include "launcher/python.h"
#include "launcher/roles/command.h"
#include "launcher/roles/nested_launcher.h"
#include "launcher/text.h"
#include "launcher/torchrun.h"
#include "launcher/variables.h"

namespace partune::launcher {
namespace {

constexpr double kElasticFailureGraceS = 30;

std::string random_name() {
  std::random_device entropy;
  std::string name(6, 'a');
  for (char& letter : name)
    letter = static_cast<char>(std::uniform_int_distribution<int>('a', 'z')(entropy));
  return name;
}

// First of all, since the other variables may earn warnings.
void apply_log_level(Settings settings, const Environment& environment) {
  if (const auto level = lookup(environment, "PADDLE_LOG_LEVEL"))
    settings.set("log_level", *level, "PADDLE_LOG_LEVEL");
  using enum LogLevel;
  static const std::map<std::string, LogLevel> kLevels{
      {"notset", kDebug},    {"debug", kDebug}, {"info", kInfo},      {"warn", kWarning},
      {"warning", kWarning}, {"error", kError}, {"fatal", kCritical}, {"critical", kCritical}};
  const auto level = kLevels.find(to_lower(settings.text("log_level", "info")));
  if (level == kLevels.end())
    settings.reject("log_level", "choose debug, info, warning, error or critical");
  set_log_level(level->second);
}

bool choose_legacy(const ParsedWords& parsed, Settings& settings, const Environment& environment) {
  const std::string mode =
      lookup(environment, "PADDLE_RUN_MODE").value_or(settings.text("run_mode"));
  const std::string flags = join(parsed.legacy_flags, ", ");
  if (!settings.boolean("legacy") && mode != "ps-heter") {
    if (flags.empty()) return false;
    if (const std::string master = source_of_master(settings, environment); !master.empty()) {
      log_warning(
          fmt::format("ignoring {}, which only the legacy launcher knows, since {} names a master",
                      flags, master));
      for (const std::string& name : parsed.legacy_names) settings.erase(name);
      return false;
    }
    log_warning(
        fmt::format("Compatible mode enable with args [{}]: using the legacy launcher", flags));
  }
  if (!parsed.torchrun_flags.empty()) {
    throw UsageError(fmt::format("the legacy launcher does not take torchrun's {}; leave out {}",
                                 join(parsed.torchrun_flags, ", "),
                                 flags.empty() ? "one or the other" : flags));
  }
  if (mode == "ps-heter") settings.set("run_mode", mode, settings.source("run_mode"));
  if (environment.contains("PADDLE_ELASTIC_SERVER")) {
    log_warning("ignoring PADDLE_ELASTIC_SERVER; for an elastic job use --master etcd://HOST:PORT");
  }
  for (const char* name : {"master", "nnodes", "auto_parallel_config"}) {
    if (settings.has(name)) log_warning(fmt::format("the legacy launcher ignores --{}", name));
    settings.erase(name);
  }
  return true;
}

void read_command(const ParsedWords& parsed, Settings& settings, LaunchOptions& options) {
  options.script = parsed.command.front();
  options.script_is_module = settings.boolean("module") && !settings.boolean("run_path");
  options.script_args.assign(parsed.command.begin() + 1, parsed.command.end());
  options.wrapper = split(settings.text("wrapper"), ' ');
  if (options.script_is_module) return;
  if (options.script == "ipu") {
    throw UsageError("Paddle's IPU mode is not supported; run Graphcore's poprun itself");
  }
  if (options.script == "run_check") {
    options.script = "paddle.distributed.launch.plugins.test";
    options.script_is_module = true;
    if (settings.text("nnodes", "1") == "1") settings.set("nnodes", "2", "run_check");
  }
}

void read_supervision(const Settings& settings, LaunchOptions& options) {
  options.log_dir = settings.text("log_dir", options.log_dir);
  options.job_id = settings.text("job_id", options.job_id);
  if (options.job_id.find('/') != std::string::npos)
    settings.reject("job_id", "it goes into file names, so leave out \"/\"");
  options.log_overwrite =
      settings.boolean("log_overwrite", options.legacy && options.mode == Mode::kPs);
  options.enable_gpu_log = settings.boolean("enable_gpu_log", !options.legacy);
  options.dry_run = settings.boolean("dry_run");
  ElasticOptions& elastic = options.elastic;
  elastic.level = settings.integer("elastic_level", INT_MIN).value_or(elastic.level);
  elastic.max_restart = settings.integer("max_restart", 0).value_or(elastic.max_restart);
  elastic.timeout_s = settings.seconds("elastic_timeout").value_or(elastic.timeout_s);
  const bool by_paddles_level = settings.has("elastic_level") &&
                                settings.source("elastic_level") != settings.source("max_restarts");
  elastic.counts_node_changes = !options.torchrun.in_use || by_paddles_level;
  if (settings.source("max_restart") == "--max_restart" && elastic.max_restart > 0 &&
      !settings.has("elastic_level")) {
    log_warning(
        "--max_restart has no effect by itself; add --elastic_level 1, or write torchrun's "
        "--max_restarts");
  }
  const std::optional<double> grace_s = settings.seconds("stop_grace");
  options.stop_grace_s = grace_s.value_or(options.stop_grace_s);
  options.failure_grace_s =
      grace_s.value_or(elastic.level >= 1 ? kElasticFailureGraceS : options.failure_grace_s);
}

void read_auto_parallel(const Settings& settings, LaunchOptions& options) {
  options.auto_cluster_config = settings.boolean("auto_cluster_config");
  if (!settings.has("auto_parallel_config") || options.mode != Mode::kCollective) return;
  const std::string& path = options.auto_parallel_config = settings.text("auto_parallel_config");
  if (!path.ends_with(".json")) log_warning(fmt::format("{} should be a .json file", path));
  const nlohmann::json mode = read_json_object(path, "the auto-parallel config")
                                  .value("tuner_run_mode", nlohmann::json("tuner_and_run"));
  if (mode == "tuner_and_run") return;
  options.tuner_run_mode = mode == "tuner_only" ? TunerRunMode::kTunerOnly : TunerRunMode::kRunOnly;
  if (mode != "tuner_only" && mode != "run_only") {
    log_warning(fmt::format(
        "{}: tuner_run_mode {} is taken as run_only; the others are tuner_only and tuner_and_run",
        path, mode.dump()));
  }
}

// Flags beat a table that only the environment names. It then gives just the nodes.
void read_rank_table_devices(const Settings& settings, LaunchOptions& options) {
  std::vector<std::string> labels = rank_table_cluster(options)->this_node().devices;
  const bool flags_win = !settings.is_flag("rank_table_file");
  const bool other_devices = settings.has("devices") && settings.list("devices") != labels;
  if (other_devices && flags_win) labels = settings.list("devices");
  options.devices = devices_by_label(options.environment, labels);
  options.common_variables["RANK_TABLE_FILE"] = options.cluster.rank_table_file;
  const int asked =
      settings.has("nproc_per_node") ? read_process_count(settings, options.devices) : 0;
  const bool other_count = asked > 0 && asked != std::ssize(labels);
  if (!flags_win) {
    if (other_devices) log_warning("the rank table overrules --devices");
    if (other_count) log_warning("the rank table overrules --nproc_per_node");
  } else if (other_devices || other_count) {
    log_info("the flags override the devices in RANK_TABLE_FILE");
    options.nproc_per_node = other_count ? asked : std::ssize(labels);
    options.devices.selected.resize(process_count(options, labels));
  }
}

std::string named_legacy_backend(const Settings& settings, const LaunchOptions& options) {
  Settings named = settings;
  if (!settings.has("backend")) {
    named.set("backend", lookup(options.environment, "PADDLE_DISTRI_BACKEND").value_or(""),
              "PADDLE_DISTRI_BACKEND");
  }
  const std::string backend = named.text("backend", "auto");
  if (std::ranges::count(split("auto,nccl,bkcl,xccl,heter,gloo"), backend) == 0) {
    named.reject("backend", "choose auto, nccl, bkcl, xccl, heter or gloo");
  }
  return backend;
}

// Paddle's launchers ask their own build for the cards, though the current one believes a variable
// that lists them. A plug-in's cards go with a CPU build.
void fit_devices_to_paddle(const Settings& settings, LaunchOptions& options) {
  const Devices& devices = options.devices;
  if (devices.selected.empty() || devices.custom || !options.torchrun.in_place_of.empty()) return;
  const bool are_named =
      !options.legacy &&
      (settings.has("devices") || listed_labels(options.environment, devices.visible_variable));
  if (are_named && framework_of(options) != Framework::kPaddle) return;
  const CpuPaddle verdict = runs_cpu_paddle(options);
  if (verdict == CpuPaddle::kNo) return;
  if (options.legacy || (verdict == CpuPaddle::kYes && !are_named)) {
    log_info(
        fmt::format("the Paddle in {} is a CPU build, so the job uses none of this machine's {}s",
                    options.python, to_upper(devices.kind)));
    options.devices = {};
  } else if (!options.environment.contains("PADDLE_DISTRI_BACKEND")) {
    options.common_variables["PADDLE_DISTRI_BACKEND"] = "gloo";
  }
}

void read_devices(const Settings& settings, LaunchOptions& options) {
  options.per_node = settings.boolean("per_node");
  const std::string backend = options.legacy ? named_legacy_backend(settings, options) : "";
  if (!options.cluster.rank_table_file.empty() && options.mode == Mode::kCollective) {
    read_rank_table_devices(settings, options);
  } else {
    if (backend != "gloo") {
      options.devices = find_devices(options.environment, settings.list("devices"));
      if (!options.legacy || backend == "auto") fit_devices_to_paddle(settings, options);
    }
    options.nproc_per_node = read_process_count(settings, options.devices);
  }
  if (!options.legacy || options.mode != Mode::kCollective) return;

  const std::string& kind = options.devices.kind;
  const char* usual = kind == "cpu"   ? "gloo"
                      : kind == "gpu" ? "nccl"
                      : kind == "xpu" ? "bkcl"
                                      : "xccl";
  options.legacy_backend = backend == "auto" ? usual : backend;
  if (options.legacy_backend != "gloo") return;
  if (options.cluster.ips.size() > 1) {
    settings.reject("ips",
                    "the legacy launcher runs CPUONLY jobs on one node; leave out its flags");
  }
  log_warning("launching in CPUONLY mode");
}

// So that whatever is wrong with the nodes is found now.
void check_nodes(const Settings& settings, const LaunchOptions& options) {
  if (options.mode != Mode::kPs) process_count(options, local_device_shares(options).front());
  const bool listed = listed_cluster(options).has_value();
  const ClusterOptions& cluster = options.cluster;
  if (options.simulate_nodes > 0 &&
      (listed || meets_in_store(options) || options.mode != Mode::kCollective)) {
    settings.reject("simulate_nodes",
                    "it is for collective jobs on one machine, without --nnodes or --ips");
  }
  if (!listed && cluster.max_nodes > 1 && !cluster.sort_ip && cluster.rank >= cluster.max_nodes) {
    settings.reject("rank", fmt::format("with {} nodes, give 0 to {}", cluster.max_nodes,
                                        cluster.max_nodes - 1));
  }
}

// A table that only the environment names is a detected platform, which flags beat.
void drop_unwanted_rank_table(const Settings& settings, LaunchOptions& options) {
  ClusterOptions& cluster = options.cluster;
  if (cluster.rank_table_file.empty()) return;
  const bool unwanted =
      settings.is_flag("ips") ||
      (settings.is_flag("nnodes") && rank_table_node_count(options) != cluster.max_nodes);
  if (unwanted && !settings.is_flag("rank_table_file")) {
    log_info("the flags override RANK_TABLE_FILE");
    cluster.rank_table_file.clear();
  } else if (settings.has("ips")) {
    log_warning("the rank table overrules --ips");
  }
}

void say_source_of_nodes(const Settings& settings, const LaunchOptions& options) {
  const ClusterOptions& cluster = options.cluster;
  std::vector<std::string> sources;
  if (cluster.on_cloud) {
    sources = {"PaddleCloud (PADDLE_TRAINERS)"};
  } else if (!cluster.rank_table_file.empty()) {
    sources = {"the rank table " + cluster.rank_table_file};
  } else if (cluster.ips.size() > 1) {
    sources = {settings.source("ips")};
  } else if (meets_in_store(options)) {
    for (const char* name : {"nnodes", "master", "rank"}) {
      if (settings.has(name) && std::ranges::count(sources, settings.source(name)) == 0)
        sources.push_back(settings.source(name));
    }
  }
  if (!sources.empty()) log_info("the nodes come from " + join(sources, ", "));
}

void fit_to_worker_count(LaunchOptions& options) {
  int processes = 1;
  if (options.mode == Mode::kCollective) {
    const std::vector<std::vector<std::string>> shares = local_device_shares(options);
    processes = process_count(options, shares.front()) * std::ssize(shares);
    warn_of_too_few_cpus(options.environment, processes);
    warn_of_nested_launcher(options, worker_count(options, shares.front()));
  }
  const bool keeps_all_threads = (options.torchrun.in_use && processes == 1) ||
                                 options.torchrun.in_place_of == kLikePython ||
                                 options.torchrun.in_place_of == kLikeDeepspeed;
  if (!keeps_all_threads && !options.environment.contains("OMP_NUM_THREADS"))
    options.common_variables["OMP_NUM_THREADS"] = "1";
}

}  // namespace

std::optional<LaunchOptions> parse_launch_options(std::span<const std::string> args,
                                                  std::span<const ExtraFlag> extra_flags,
                                                  Environment environment) {
  ParsedWords parsed = parse_words(args, extra_flags);
  if (parsed.wants_help) {
    std::fputs(help_text(extra_flags).c_str(), stdout);
    return std::nullopt;
  }
  Settings settings;
  for (const auto& [name, value] : parsed.values) settings.set(name, value, "--" + name);
  apply_log_level(settings, environment);
  forget_outer_job(environment);

  LaunchOptions options{.pod_name = random_name(),
                        .words_for_any_node = std::move(parsed.for_any_node),
                        .plain_words = std::move(parsed.plain),
                        .extra = std::move(parsed.extra)};
  if (!settings.boolean("keep_proxy")) options.common_variables = move_proxies(environment);
  options.common_variables[kWorkerMark] = "1";
  options.environment = std::move(environment);

  options.legacy = choose_legacy(parsed, settings, options.environment);
  const bool as_torchrun = !options.legacy && translate_torchrun(settings, options.environment);
  options.torchrun = read_torchrun_options(settings, options.environment, as_torchrun);
  apply_overrides(settings, options.environment, options.legacy);
  options.mode = read_mode(settings, options.legacy);
  if (parsed.command.empty()) throw UsageError("no script is named; see `partune launch --help`");
  read_command(parsed, settings, options);
  options.python = settings.has("python")
                       ? settings.text("python")
                       : default_python(options.environment, framework_of(options));
  options.simulate_nodes = settings.integer("simulate_nodes", 1, kMostWorkers).value_or(0);

  const bool on_cloud = options.simulate_nodes == 0 &&
                        apply_platform(settings, options.environment, options.legacy, options.mode);
  if (!options.legacy && !apply_scheduler(settings, options.environment)) return std::nullopt;
  if (!on_cloud && options.legacy) warn_of_scheduler_in_legacy(settings, options.environment);
  if (as_torchrun) default_torchrun_master(settings);
  read_supervision(settings, options);
  options.ps = read_ps_options(settings, options.mode, options.legacy, on_cloud);
  options.cluster = read_cluster_options(settings, options);
  options.cluster.on_cloud = on_cloud;
  drop_unwanted_rank_table(settings, options);
  read_devices(settings, options);
  read_auto_parallel(settings, options);
  check_nodes(settings, options);
  say_source_of_nodes(settings, options);
  fit_to_worker_count(options);
  if (!options.dry_run) check_script(options);
  return options;
}

}  // namespace partune::launcher
