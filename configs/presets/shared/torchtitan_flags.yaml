description: The versions of torchtitan before 0.5, which take every setting as a flag.

output_dir_options: [dump_folder]
checkpoint_options: [dump_folder, checkpoint.initial_load_path]

# The settings may be in Python, which is not edited, so each is spelt out as a flag.
run_cmd:
  dp_degree: {flag: --parallelism.data_parallel_replicate_degree}
  sharding_degree: {flag: --parallelism.data_parallel_shard_degree}
  sharding_stage:
    {flag: --parallelism.fsdp_reshard_after_forward, map: {2: never, 3: always}, when: sharding > 1}
  mp_degree: {flag: --parallelism.tensor_parallel_degree}
  pp_degree: {flag: --parallelism.pipeline_parallel_degree}
  vpp_degree:
    - {flag: --parallelism.pipeline_parallel_schedule, map: {1: 1F1B, 2: Interleaved1F1B}, when: pp > 1}
    - {flag: --parallelism.pipeline_parallel_layers_per_stage, value: None, when: pp > 1}
  pp_schedule:
    - {flag: --parallelism.pipeline_parallel_schedule, expr: vpp, map: {1: GPipe, 2: LoopedBFS},
       when: pp > 1 and schedule == 'gpipe'}
    - {flag: --parallelism.pipeline_parallel_schedule,
       map: {zero_bubble: InterleavedZeroBubble, zero_bubble_v: ZBVZeroBubble},
       when: "pp > 1 and schedule in ['zero_bubble', 'zero_bubble_v']"}
  cp_degree: {flag: --parallelism.context_parallel_degree}
  ep_degree: {flag: --parallelism.expert_parallel_degree}

  search_stage:
    steps: {flag: --training.steps, value: "{trial_steps}"}
    logging: {flag: --metrics.log_freq, value: 1}
    saving:  # and loading
      - {switch: --checkpoint.enable, value: false}
      - {switch: --checkpoint.no_enable, value: true}
    trackers:
      - {switch: --metrics.enable_tensorboard, value: false}
      - {switch: --metrics.no_enable_tensorboard, value: true}
      - {switch: --metrics.enable_wandb, value: false}
      - {switch: --metrics.no_enable_wandb, value: true}

offers:
  torch_compile:
    values: [false, true]
    edits:
      - {switch: --compile.enable}
      - {switch: --compile.no_enable, expr: not torch_compile}

variants:
  toml:
    when: ${word:--job\..*}
    constraints:
      - require: dp > 1 and sharding * cp == 1 implies mp * pp == 1
        reason: torchtitan combines plain replicas with other kinds of parallelism only through FSDP
      - require: ep > 1 implies ep % cp == 0 and sharding * cp % ep == 0
        reason: torchtitan needs cp to divide ep, and ep to divide sharding x cp
      - require: etp in [null, mp]
        reason: the preset splits experts by mp in versions with TOML files
    output_dir_options: [job.dump_folder]
    checkpoint_options: [job.dump_folder, checkpoint.initial_load_path]
    run_cmd:
      etp_degree: {flag: --parallelism.expert_tensor_parallel_degree, expr: mp, when: ep > 1}
      search_stage:
        output: {flag: --job.dump_folder, value: "{trial_dir}", when: "not ${job.dump_folder}"}
        evaluation:
          - {switch: --validation.enable, value: false}
          - {switch: --validation.no_enable, value: true}
        profiling:
          - {switch: --profiling.enable_profiling, value: false}
          - {switch: --profiling.no_enable_profiling, value: true}
          - {switch: --profiling.enable_memory_snapshot, value: false}
          - {switch: --profiling.no_enable_memory_snapshot, value: true}

  python:
    when: not ${word:--job\..*}
    constraints:
      - require: sharding * cp * mp % ep == 0
        reason: torchtitan needs ep to divide sharding x cp x mp
      - require: etp in [null, 1 if ep > 1 else mp]
        reason: with ep, torchtitan does not split an expert
    run_cmd:
      search_stage:
        output: {flag: --dump_folder, value: "{trial_dir}", when: "not ${option:dump_folder}"}
        evaluation:
          - {switch: --validator.enable, value: false}
          - {switch: --validator.no_enable, value: true}
        profiling:
          - {switch: --profiler.enable_profiling, value: false}
          - {switch: --profiler.no_enable_profiling, value: true}
          - {switch: --profiler.enable_memory_snapshot, value: false}
          - {switch: --profiler.no_enable_memory_snapshot, value: true}

  batch_in_sequences:
    when: >-
      ${word:--job\..*} or ${training.local_batch_size} or ${training.global_batch_size} or
      ${training.seq_len} or ${activation_checkpoint.mode} != null
    run_cmd:
      micro_batch_size:
        # A pipeline cuts the local batch into micro batches; without one, local batches accumulate.
        - {flag: --training.local_batch_size, expr: local_batch_size if pp > 1 else mbs}
        - {flag: --parallelism.pipeline_parallel_microbatch_size, when: pp > 1}
      global_batch_size: {flag: --training.global_batch_size}
  batch_in_tokens:
    when: >-
      not (${word:--job\..*} or ${training.local_batch_size} or ${training.global_batch_size} or
      ${training.seq_len} or ${activation_checkpoint.mode} != null)
    constraints:
      - {require: seq_length > 0, reason: "torchtitan counts tokens, so it needs model_cfg.seq_length or --seq_length"}
      - require: mbs * seq_length % mp == 0
        reason: torchtitan needs mp to divide the tokens of a micro batch
    run_cmd:
      micro_batch_size:
        - {flag: --training.num_tokens_per_microbatch_per_dp_rank, expr: mbs * seq_length}
        - {flag: --parallelism.num_pp_microbatches, expr: acc_steps if pp > 1 else 1}
      global_batch_size:
        {flag: --training.num_tokens_per_train_step, expr: global_batch_size * seq_length}
      # They are on unless switched off, and refused with a pipeline and with most dispatchers.
      needs_no_graphs: {switch: --training.disable_cuda_graphs, value: true, when: pp * ep > 1}
    echo:
      global_batch_size: {regex: ' (\d+) tokens per train step', expr: global_batch_size * seq_length}
    offers:
      cuda_graphs:
        values: [false, true]
        edits:
          - {switch: --training.disable_cuda_graphs, expr: not cuda_graphs}
          - {switch: --training.no_disable_cuda_graphs}
        constraints:
          require: cuda_graphs implies pp * ep == 1
          reason: torchtitan captures no graphs of a pipeline or of expert parallelism

  recompute_by_flags:
    when: ${word:--job\..*} or ${activation_checkpoint.mode} != null
    run_cmd:
      use_recompute: {flag: --activation_checkpoint.mode, map: {false: none, true: full}}
      recompute_granularity:
        - {flag: --activation_checkpoint.mode, value: selective,
           when: &selective recompute and granularity == 'core_attn'}
        - {flag: --activation_checkpoint.selective_ac_option, value: op,
           when: "recompute and granularity == 'core_attn' and ${word:--job\\..*}"}
  recompute_by_subcommand:
    when: not (${word:--job\..*} or ${activation_checkpoint.mode} != null)
    run_cmd:
      use_recompute: {subcommand: activation-checkpoint, map: {false: none, true: full}}
      recompute_granularity: {subcommand: activation-checkpoint, value: selective, when: *selective}
