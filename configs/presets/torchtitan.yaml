description: >-
  torchtitan's -m torchtitan.train, with --module and --config or, in older versions, with a TOML file.

dp_degree: auto
sharding_stage: [2, 3]  # without and with resharding after the forward pass
use_sequence_parallel: true
rules:
  uneven_pipeline: true
  interleaves_two_stages: true
  pipeline_any_stage: true
constraints:
  - require: sharding > 1 implies stage > 1
    reason: FSDP has no stage 1
  - require: vpp <= 2 and (schedule == 'zero_bubble' implies vpp == 2)
    reason: torchtitan's interleaved schedules have two stages a rank
  - require: acc_steps >= pp
    reason: PyTorch's pipeline schedules need a micro batch for every stage
  - require: mp > 1 implies sp
    reason: torchtitan's tensor parallelism is sequence parallel
  - require: seq_length % (mp * 2 * cp) == 0 or cp == 1
    reason: torchtitan needs mp x 2 x cp to divide the sequence length
  - require: recompute implies granularity != 'full_attn' and percent == 100 and modules == null
    reason: torchtitan recomputes all layers, whole or by operator

metric_cfg:
  name: tps
  OptimizationDirection: Maximize

echo:
  pp_degree: {regex: 'device mesh with parallelism: pp=(\d+)', expr: pp}
  dp_degree: {regex: 'device mesh with parallelism: .*dp_replicate=(\d+)', expr: dp}
  sharding_degree: {regex: 'device mesh with parallelism: .*dp_shard=(\d+)', expr: sharding}
  cp_degree: {regex: 'device mesh with parallelism: .* cp=(\d+)', expr: cp}
  mp_degree: {regex: 'device mesh with parallelism: .* tp=(\d+)', expr: mp}
  ep_degree: {regex: 'device mesh with parallelism: .* ep=(\d+)', expr: ep}

variants:
  flags:
    when: not (${script~ConfigLoader} or (${installed:torchtitan>=0.5} and not ${script~ConfigManager}))
    framework: shared/torchtitan_flags
  config_function:
    when: ${script~ConfigLoader} or (${installed:torchtitan>=0.5} and not ${script~ConfigManager})
    output_dir_options: [output-dir]
    checkpoint_options: [output-dir]
    constraints:
      - {require: seq_length > 0, reason: "torchtitan counts tokens, so it needs model_cfg.seq_length or --seq_length"}
    run_cmd:
      dp_degree: {assign: parallelism.data_parallel_replicate_degree}
      sharding_degree: {assign: parallelism.data_parallel_shard_degree}
      sharding_stage:
        {assign: parallelism.fsdp_reshard_after_forward, map: {2: '"never"', 3: '"always"'}, when: sharding > 1}
      micro_batch_size:
        # Recipes size it for their own micro batch, and a smaller one would leave tokens unused.
        - assign: dataloader.max_num_documents
          expr: >-
            'config.dataloader.max_num_documents and -(-config.dataloader.max_num_documents * '
            + (mbs * seq_length) + ' // config.training.num_tokens_per_microbatch_per_dp_rank)'
        - {assign: training.num_tokens_per_microbatch_per_dp_rank, expr: mbs * seq_length}
        - {assign: parallelism.num_pp_microbatches, expr: acc_steps, when: pp > 1}
      global_batch_size: {assign: training.num_tokens_per_train_step, expr: global_batch_size * seq_length}
      use_recompute: {assign: activation_remat, value: None, when: recompute == false}
      recompute_granularity:
        assign: activation_remat
        when: recompute
        map:
          full: torchtitan.distributed.activation_remat.FullActivationRematConfig()
          core_attn: torchtitan.distributed.activation_remat.DefaultActivationRematConfig()
      search_stage:
        steps: {assign: training.steps, value: "{trial_steps}"}
        logging: {assign: metrics.log_freq, value: 1}
        saving: {assign: checkpointer, value: None, when: "${resume-step} == null"}
        evaluation: {assign: validator, value: None}
        trackers: {assign: metrics.loggers, value: "[]"}
    echo:
      global_batch_size: {regex: ' (\d+) tokens per train step', expr: global_batch_size * seq_length}

init:
  command: -m torchtitan.train --module MODULE --config CONFIG
  search:
    mp_degree: auto
    pp_degree: auto
    vpp_degree: auto
    sharding_degree: auto
    micro_batch_size: auto
    use_recompute: auto
    recompute_granularity: [full, core_attn]
  search_with_experts:
    ep_degree: auto
  search_with_long_sequences:
    cp_degree: auto

# A TOML file is read, with the defaults that it leaves open. Python is not, so `tune` asks for whatever
# only a config function says.
tune:
  title: torchtitan
  rank: 3
  sign: ${job.config_file} or (${module} and ${config} and ${script~torchtitan})
  model_from: [hf_assets_path, model.hf_assets_path]
  reads:
    _toml: ${job.config_file} != null
    seq_length: >-
      ${training.seq_len:-2048} if _toml else ${training.seq_len|training.max_context_length}
    mp_degree: ${parallelism.tensor_parallel_degree:-1} if _toml else ${parallelism.tensor_parallel_degree}
    pp_degree: >-
      ${parallelism.pipeline_parallel_degree:-1} if _toml else ${parallelism.pipeline_parallel_degree}
    vpp_degree: 2 if pp > 1 and ${parallelism.pipeline_parallel_schedule~Interleaved|Looped|ZBV} else 1
    cp_degree: ${parallelism.context_parallel_degree}
    ep_degree: ${parallelism.expert_parallel_degree}
    _replicas: workers // (mp * pp * cp)
    sharding_degree: _replicas // ${parallelism.data_parallel_replicate_degree:-1}
    # By default, a pipeline keeps its parameters gathered.
    sharding_stage: >-
      2 if ${parallelism.fsdp_reshard_after_forward} == 'never'
      or (pp > 1 and ${parallelism.fsdp_reshard_after_forward} != 'always') else 3
    _local: ${training.local_batch_size:-8} if _toml else ${training.local_batch_size}
    micro_batch_size: >-
      ${training.num_tokens_per_microbatch_per_dp_rank} // seq_length if not _local
      else ${parallelism.pipeline_parallel_microbatch_size:-1} if pp > 1 else _local
    global_batch_size: >-
      ${training.global_batch_size} if ${training.global_batch_size} > 0
      else ${training.num_tokens_per_train_step} // seq_length if ${training.num_tokens_per_train_step} > 0
      else _local * _replicas if _toml else null
    _mode: ${activation_checkpoint.mode:-selective} if _toml else ${activation_checkpoint.mode}
    use_recompute: _mode != 'none' if _mode else null
    recompute_granularity: "'full' if _mode == 'full' else 'core_attn' if recompute else null"
    planned_steps: ${training.steps}
  keeps:
    - dimensions: [mp_degree, pp_degree, vpp_degree, cp_degree, ep_degree]
      when: ${script~ConfigLoader} or (${installed:torchtitan>=0.5} and not ${script~ConfigManager})
      reason: the config function builds the model for its own mp, pp, cp and ep, so they are not searched
