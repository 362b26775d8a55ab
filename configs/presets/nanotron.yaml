description: nanotron's run_train.py --config-file FILE.

dp_degree: auto
rules:
  uneven_pipeline: true
constraints:
  - require: sharding == 1 or (dp == 1 and stage == 1)
    reason: nanotron's ZeRO is stage 1 over all the replicas
  - require: vpp == 1
    reason: nanotron does not interleave pipelines
  - require: ep == 1
    reason: nanotron's expert parallelism takes GPUs of its own, unlike ep_degree
  - require: recompute implies granularity in ['full', null] and percent == 100
    reason: nanotron recomputes every layer whole
  - require: schedule in [null, '1f1b', 'gpipe']
    reason: nanotron has no zero-bubble schedules
  - require: sp implies seq_length % (mp * cp) == 0
    reason: sequence parallelism needs mp x cp to divide the sequence length

metric_cfg:
  name: tokens_per_sec
  OptimizationDirection: Maximize

output_dir_options: [checkpoints.checkpoints_path]
checkpoint_options: [checkpoints.checkpoints_path, checkpoints.resume_checkpoint_path]

_config: &config {file_from: config-file}

run_cmd:
  dp_degree: {<<: *config, key: parallelism.dp, expr: dp * sharding}
  sharding_degree: {<<: *config, key: optimizer.zero_stage, expr: 1 if sharding > 1 else 0}
  mp_degree:
    - {<<: *config, key: parallelism.tp}
    - {env: CUDA_DEVICE_MAX_CONNECTIONS, value: 1, when: "mp > 1 and ${config-file}"}
  pp_degree: {<<: *config, key: parallelism.pp}
  pp_schedule: {<<: *config, key: parallelism.pp_engine, map: {1f1b: 1f1b, gpipe: afab}, when: pp > 1}
  ep_degree: {<<: *config, key: parallelism.expert_parallel_size, when: "${parallelism.expert_parallel_size}"}
  micro_batch_size: {<<: *config, key: tokens.micro_batch_size}
  gradient_accumulation_steps: {<<: *config, key: tokens.batch_accumulation_per_replica}
  use_recompute: {<<: *config, key: parallelism.recompute_layer,
                  when: "recompute or ${parallelism.recompute_layer}"}
  sequence_parallel:
    - {<<: *config, key: parallelism.tp_mode, map: {0: ALL_REDUCE, 1: REDUCE_SCATTER}, when: mp > 1}
    - {<<: *config, key: parallelism.tp_linear_async_communication, value: false,
       when: mp > 1 and not sp, because: it needs sequence parallelism}
  cp_degree:
    - {<<: *config, key: parallelism.context_parallel_size, value: null}
    - {<<: *config, key: parallelism.context_parallel_size, when: cp > 1}

  search_stage:
    steps: {<<: *config, key: tokens.train_steps, value: "{trial_steps}"}
    logging:
      - {<<: *config, key: logging.iteration_step_info_interval, value: 1}
      - {<<: *config, key: logging.log_level, value: info}
    evaluation:
      - {<<: *config, key: tokens.val_check_interval, value: -1}
      - {<<: *config, key: lighteval, value: null}
    saving:
      - {<<: *config, key: checkpoints.checkpoint_interval, value: 1000000}
      - {<<: *config, key: checkpoints.save_initial_state, value: false}
      - {<<: *config, key: checkpoints.save_final_state, value: false, when: "${checkpoints.save_final_state}"}
    uploads: {<<: *config, key: s3_upload, value: null}
    loading: {<<: *config, key: checkpoints.resume_checkpoint_path, value: null}
    trackers: {<<: *config, key: general.benchmark_csv_path, value: null}
    profiling: {<<: *config, key: profiler, value: null}

echo:
  micro_batch_size: {regex: 'mbs: (\d+) \| grad_accum:', expr: mbs}
  gradient_accumulation_steps: {regex: '\| grad_accum: (\d+)', expr: acc_steps}
  global_batch_size: {regex: '\| grad_accum: .*\| global_batch_size: (\d+)', expr: global_batch_size}

offers:
  tp_overlap:
    values: [false, true]
    edits: {<<: *config, key: parallelism.tp_linear_async_communication}
    constraints: {require: tp_overlap implies sp, reason: this overlap needs sequence parallelism}

variants:
  release_on_pypi:
    when: ${data.seed} != null and not ${data_stages}
    constraints: {require: not recompute, reason: nanotron 0.4 cannot recompute}
  gradients_in_fp32:
    when: ${optimizer.accumulate_grad_in_fp32}
    constraints:
      require: sharding == 1
      reason: nanotron has not implemented ZeRO-1 with accumulate_grad_in_fp32
  without_ring_attention:
    when: not ${model.model_config._attn_implementation~ring}
    constraints:
      require: cp == 1
      reason: nanotron splits a sequence only with ring attention (_attn_implementation)

init:
  command: run_train.py --config-file CONFIG.yaml
  search:
    mp_degree: auto
    pp_degree: auto
    sharding_degree: auto
    micro_batch_size: auto
    use_recompute: auto
  search_with_long_sequences:
    cp_degree: auto

tune:
  title: nanotron
  rank: 3
  sign: ${parallelism.dp} and ${tokens.micro_batch_size}
  reads:
    num_layers: ${model.model_config.num_hidden_layers}
    hidden_size: ${model.model_config.hidden_size}
    intermediate_size: ${model.model_config.intermediate_size}
    num_attention_heads: ${model.model_config.num_attention_heads}
    num_key_value_heads: ${model.model_config.num_key_value_heads}
    vocab_size: ${model.model_config.vocab_size}
    tied_embeddings: ${model.model_config.tie_word_embeddings}
    seq_length: ${tokens.sequence_length}
    mp_degree: ${parallelism.tp:-1}
    pp_degree: ${parallelism.pp:-1}
    cp_degree: ${parallelism.context_parallel_size}
    sharding_degree: ${parallelism.dp} if ${optimizer.zero_stage} else 1
    micro_batch_size: ${tokens.micro_batch_size}
    global_batch_size: mbs * ${tokens.batch_accumulation_per_replica:-1} * ${parallelism.dp}
    sequence_parallel: mp > 1 and ${parallelism.tp_mode} == 'REDUCE_SCATTER'
    use_recompute: ${parallelism.recompute_layer:-false}
    planned_steps: ${tokens.train_steps}
  search:
    sequence_parallel: [true]
