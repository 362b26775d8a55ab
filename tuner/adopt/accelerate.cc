// What `accelerate launch` does with its flags and its config file. Checked against
// accelerate 1.13.
#include <fmt/core.h>

#include <algorithm>

#include "launcher/confine/job_sight.h"
#include "launcher/cpus.h"
#include "launcher/devices/devices.h"
#include "tuner/adopt/launcher_flags.h"
#include "tuner/text/document.h"
#include "tuner/text/errors.h"
#include "tuner/text/spelling.h"

namespace partune::tuner {
namespace {

using launcher::Environment;

constexpr std::string_view kAccelerateSwitches =
    "quiet,cpu,multi_gpu,tpu,enable_cpu_affinity,dynamo_use_fullgraph,dynamo_use_dynamic,"
    "dynamo_use_regional_compilation,use_deepspeed,use_fsdp,use_parallelism_config,use_megatron_lm,"
    "same_network,module,no_python,tpu_cluster,no_tpu_cluster,tpu_use_sudo,downcast_bf16,"
    "fp8_use_autocast_during_eval,debug";

// A variable that takes the value of a setting. Without either value, it is not set.
struct Passed {
  const char* setting;
  const char* otherwise = "";
  const char* variable = nullptr;  // if it is not the prefix and the setting in capitals
};

constexpr Passed kAlwaysPassed[] = {
    {"mixed_precision", "no"},       {"dynamo_backend", "no"},
    {"dynamo_mode", "default"},      {"dynamo_use_fullgraph", "False"},
    {"dynamo_use_dynamic", "False"}, {"dynamo_use_regional_compilation", "False"}};

constexpr Passed kPassedToFsdp[] = {
    {"fsdp_version", "1"},
    {"fsdp_sharding_strategy", "FULL_SHARD"},
    {"fsdp_reshard_after_forward", "true"},
    {"fsdp_offload_params", "false"},
    {"fsdp_min_num_params", "100000000"},
    {"fsdp_auto_wrap_policy"},
    {"fsdp_transformer_layer_cls_to_wrap", "", "FSDP_TRANSFORMER_CLS_TO_WRAP"},
    {"fsdp_backward_prefetch"},
    {"fsdp_state_dict_type"},
    {"fsdp_forward_prefetch", "false"},
    {"fsdp_use_orig_params", "true"},
    {"fsdp_cpu_ram_efficient_loading", "true"},
    {"fsdp_sync_module_states", "true"},
    {"fsdp_activation_checkpointing", "false"},
    {"fsdp_ignored_modules"}};

constexpr Passed kPassedToParallelism[] = {
    {"parallelism_config_dp_replicate_size", "1"}, {"parallelism_config_dp_shard_size", "1"},
    {"parallelism_config_tp_size", "1"},           {"parallelism_config_cp_size", "1"},
    {"parallelism_config_cp_backend", "torch"},    {"parallelism_config_cp_comm_strategy"},
    {"parallelism_config_sp_size", "1"},           {"parallelism_config_sp_backend", "deepspeed"},
    {"parallelism_config_sp_seq_length"},          {"parallelism_config_sp_seq_length_is_variable"},
    {"parallelism_config_sp_attn_implementation"}};

constexpr Passed kPassedToDeepspeed[] = {
    {"mixed_precision", "no", "ACCELERATE_MIXED_PRECISION"},
    {"zero_stage"},
    {"gradient_accumulation_steps", "", "ACCELERATE_GRADIENT_ACCUMULATION_STEPS"},
    {"gradient_clipping", "", "ACCELERATE_GRADIENT_CLIPPING"},
    {"offload_optimizer_device"},
    {"offload_param_device"},
    {"zero3_init_flag", "", "ACCELERATE_DEEPSPEED_ZERO3_INIT"},
    {"zero3_save_16bit_model"},
    {"deepspeed_config_file", "", "ACCELERATE_DEEPSPEED_CONFIG_FILE"},
    {"deepspeed_moe_layer_cls_names", "", "ACCELERATE_DEEPSPEED_MOE_LAYER_CLS_NAMES"}};

void pass_on(std::span<const Passed> table, const std::string& prefix,
             const LauncherFlags& settings, Environment& variables) {
  for (const auto& [setting, otherwise, variable] : table) {
    const std::string value = settings.text(setting, otherwise);
    if (!value.empty())
      variables[variable ? variable : prefix + launcher::to_upper(setting)] = value;
  }
}

// Adds what the config file says where the flags are silent. Returns the keys of its
// deepspeed_config, of which the workers are told.
Words add_config_file(const std::filesystem::path& path, LauncherFlags& settings) {
  const Node root = load_document(path).root;
  if (!root.is_object())
    throw InputError(path.string() +
                     " must hold accelerate's settings, as `accelerate config` writes them");
  const bool names_precision = settings.has("mixed_precision");
  Words deepspeed_keys;
  const auto add = [&](const std::string& name, const Node& value) {
    if (!value.is_null())
      settings.values.emplace(name, value.is_scalar() ? value.text : to_compact_json(value));
  };
  for (const Node& member : root.children) {
    if (!member.is_object()) {
      add(member.key, member);
      continue;
    }
    const std::string prefix = member.key == "fsdp_config"  ? "fsdp_"
                               : member.key == "fp8_config" ? "fp8_"
                                                            : "";
    for (const Node& inner : member.children) {
      add(inner.key.starts_with(prefix) ? inner.key : prefix + inner.key, inner);
      if (member.key == "deepspeed_config") deepspeed_keys.push_back(inner.key);
      if (member.key == "parallelism_config") settings.values["use_parallelism_config"] = "true";
    }
  }
  if (!names_precision && settings.has("mixed_precision"))
    deepspeed_keys.emplace_back("mixed_precision");
  return deepspeed_keys;
}

// "MULTI_GPU", "FSDP", "DEEPSPEED", "NO" and so on.
std::string distributed_type(const LauncherFlags& settings) {
  if (settings.is_on("cpu")) return "NO";
  for (const auto& [flag, type] : {std::pair{"use_deepspeed", "DEEPSPEED"},
                                   {"use_fsdp", "FSDP"},
                                   {"use_megatron_lm", "MEGATRON_LM"},
                                   {"multi_gpu", "MULTI_GPU"},
                                   {"tpu", "XLA"}}) {
    if (settings.is_on(flag)) return type;
  }
  const std::string type = launcher::to_upper(settings.text("distributed_type", "NO"));
  return type == "FALSE" ? "NO" : type;  // as YAML may read it
}

void refuse_what_we_cannot_start(const std::string& type, const LauncherFlags& settings) {
  std::string problem;
  if (type == "XLA" || type == "MEGATRON_LM") problem = "distributed_type " + type;
  if (settings.has("mpirun_hostfile")) problem = "an mpirun_hostfile";
  if (settings.text("mixed_precision") == "fp8") problem = "mixed_precision fp8";
  if (settings.text("compute_environment") == "AMAZON_SAGEMAKER") problem = "SageMaker";
  if (problem.empty()) return;
  throw InputError(
      fmt::format("partune cannot stand in for `accelerate launch` with {}. Pass --as_is to have "
                  "every trial run accelerate itself",
                  problem));
}

void start_as_torchrun(const LauncherFlags& settings, int processes, JobCommand& job) {
  const int machines = std::max(1, settings.count("num_machines").value_or(1));
  Words& flags = job.flags;
  flags.insert(flags.end(),
               {"--role", settings.text("role", "default"), "--nnodes", std::to_string(machines),
                "--nproc_per_node", std::to_string(std::max(1, processes / machines))});
  if (machines == 1) return;
  flags.insert(flags.end(), {"--rdzv_backend", settings.text("rdzv_backend", "static")});
  if (settings.has("machine_rank"))
    flags.insert(flags.end(), {"--node_rank", settings.text("machine_rank")});
  if (!settings.text("main_process_ip").empty()) {
    flags.insert(flags.end(), {"--rdzv_endpoint", settings.text("main_process_ip") + ":" +
                                                      settings.text("main_process_port", "29500")});
  }
}

void start_as_one_process(const LauncherFlags& settings, int processes, JobCommand& job) {
  Environment& variables = job.launcher_variables;
  const bool on_cpu = settings.is_on("cpu") || settings.is_on("use_cpu");
  variables["ACCELERATE_USE_CPU"] = on_cpu ? "True" : "False";
  if (on_cpu)
    launcher::overlay(variables,
                      {{"KMP_AFFINITY", "granularity=fine,compact,1,0"}, {"KMP_BLOCKTIME", "1"}});
  if (processes > 1) {
    launcher::overlay(variables, {{"MASTER_ADDR", settings.text("main_process_ip", "127.0.0.1")},
                                  {"MASTER_PORT", settings.text("main_process_port", "29500")}});
  }
  if (on_cpu && processes > 0 && !settings.has("num_cpu_threads_per_process") &&
      !job.environment.contains("OMP_NUM_THREADS"))
    variables["OMP_NUM_THREADS"] =
        std::to_string(std::max(1, launcher::usable_cpu_count() / processes));
  start_as_plain_program(job);
}

void add_variables_of(const std::string& type, const LauncherFlags& settings,
                      const Words& deepspeed_keys, JobCommand& job) {
  Environment& variables = job.launcher_variables;
  variables["OMP_NUM_THREADS"] =
      settings.text("num_cpu_threads_per_process",
                    launcher::lookup(job.environment, "OMP_NUM_THREADS").value_or("1"));
  if (settings.is_on("debug")) variables["ACCELERATE_DEBUG_MODE"] = "true";
  if (settings.is_on("enable_cpu_affinity")) variables["ACCELERATE_CPU_AFFINITY"] = "1";
  if (type == "DEEPSPEED") {
    const std::string modules = launcher::lookup(job.environment, "PYTHONPATH").value_or("");
    launcher::overlay(
        variables, {{"ACCELERATE_USE_DEEPSPEED", "true"},
                    {"ACCELERATE_CONFIG_DS_FIELDS", join(deepspeed_keys)},
                    {"PYTHONPATH", (modules.empty() ? "" : modules + ":") + job.folder.string()}});
    pass_on(kPassedToDeepspeed, "ACCELERATE_DEEPSPEED_", settings, variables);
  } else {
    pass_on(kAlwaysPassed, "ACCELERATE_", settings, variables);
    for (auto& [name, value] : variables) {
      if (name == "ACCELERATE_DYNAMO_BACKEND")
        value = value == "false" ? "NO" : launcher::to_upper(value);
      if (name.starts_with("ACCELERATE_DYNAMO_USE_"))
        value = to_bool(value) == true ? "True" : "False";
    }
  }
  if (type == "FSDP") {
    variables["ACCELERATE_USE_FSDP"] = "true";
    pass_on(kPassedToFsdp, "", settings, variables);
    variables["FSDP_RESHARD_AFTER_FORWARD"] = to_lower(variables["FSDP_RESHARD_AFTER_FORWARD"]);
  }
  if (settings.is_on("use_parallelism_config")) {
    variables["ACCELERATE_USE_PARALLELISM_CONFIG"] = "true";
    pass_on(kPassedToParallelism, "", settings, variables);
  }
}

}  // namespace

Words adopt_accelerate(std::span<const std::string> arguments, JobCommand& job) {
  LauncherFlags settings =
      read_launcher_flags(arguments, kAccelerateSwitches, "q=quiet,m=module,t=tee");
  std::filesystem::path config = job.folder / settings.text("config_file");
  if (!settings.has("config_file"))
    config = hugging_face_home(job.environment) / "accelerate/default_config.yaml";
  const bool has_config =
      settings.has("config_file") || (!settings.is_on("cpu") && launcher::job_sees_file(config));
  const Words deepspeed_keys = has_config ? add_config_file(config, settings) : Words{};
  if (settings.text("mixed_precision") == "false") settings.values["mixed_precision"] = "no";

  const launcher::Devices devices = launcher::find_devices(job.environment, {});
  const int processes =
      settings.count("num_processes").value_or(has_config ? 1 : std::ssize(devices.visible));
  std::string type = distributed_type(settings);
  if (type == "NO" && !has_config && !settings.is_on("cpu") && processes > 1 &&
      devices.visible.size() > 1)
    type = "MULTI_GPU";
  refuse_what_we_cannot_start(type, settings);

  add_variables_of(type, settings, deepspeed_keys, job);
  if (settings.text("gpu_ids", "all") != "all") {
    job.launcher_variables[devices.kind == "cpu" ? "CUDA_VISIBLE_DEVICES"
                                                 : devices.visible_variable] =
        settings.text("gpu_ids");
  }
  // Without mpirun, accelerate starts one process on CPUs, whatever num_processes says.
  (type == "NO" || type == "MULTI_CPU" ? start_as_one_process : start_as_torchrun)(settings,
                                                                                   processes, job);
  job.flags.emplace_back(settings.is_on("module")      ? "-m"
                         : settings.is_on("no_python") ? "--no_python"
                                                       : "--run_path");
  return settings.command;
}

}  // namespace partune::tuner
