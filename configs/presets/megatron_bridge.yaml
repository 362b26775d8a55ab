description: Megatron-Bridge's (NeMo's) scripts, such as run_recipe.py, which take KEY=VALUE overrides.

dp_degree: auto
sharding_degree: auto
rules:
  pads_vocab: true
  replicates_kv_heads: true
  uneven_pipeline: true
  interleaves_two_stages: true
constraints:
  # What depends on it is set in the recipe, where it cannot be seen.
  - require: dp == 1 and (sharding == 1 or stage == 1)
    reason: Megatron-Bridge's recipes use the distributed optimizer, which is stage 1 over all the replicas
  - require: recompute implies granularity != 'full_attn'
    reason: Megatron recomputes a whole layer or its core attention
  - require: modules in [null, 'attention']
    reason: the megatron_bridge preset does not pass recomputed_modules
  - require: num_experts > 0 and mp > 1 implies sp
    reason: Megatron needs sequence parallelism to combine experts with mp
  - require: sp implies seq_length % (mp * cp) == 0
    reason: sequence parallelism needs mp x cp to divide the sequence length
  - require: schedule in [null, '1f1b']
    reason: Megatron's only pipeline schedule is 1F1B, plain or interleaved

metric_cfg:
  name: elapsed time per iteration (ms)
  OptimizationDirection: Minimize

output_dir_options: [logger.wandb_save_dir]
checkpoint_options: [checkpoint.load, checkpoint.save, load_dir, save_dir]

# The recipe has a layout of its own, so every part is spelt out. The text "null" clears a setting.
# Some models only pass these keys on to an inner config, so that Hydra needs pluses to take them.
run_cmd:
  mp_degree:
    - {override: ++model.tensor_model_parallel_size}
    - {env: CUDA_DEVICE_MAX_CONNECTIONS, value: 1,
       when: "mp * cp > 1 and not (${ddp.use_megatron_fsdp} or ${dist.use_megatron_fsdp} or ${dist.use_torch_fsdp2})"}
  pp_degree:
    - {override: ++model.pipeline_model_parallel_size}
    - {override: ++model.pipeline_model_parallel_layout, value: "null"}
    - {override: ++model.account_for_embedding_in_pipeline_split, value: false}
    - {override: ++model.account_for_loss_in_pipeline_split, value: false}
    - {override: ++model.num_layers_in_first_pipeline_stage,
       expr: "first_stage_layers if num_layers % pp else 'null'"}
    - {override: ++model.num_layers_in_last_pipeline_stage,
       expr: "last_stage_layers if num_layers % pp else 'null'"}
  vpp_degree: {override: ++model.virtual_pipeline_model_parallel_size, expr: "vpp if vpp > 1 else 'null'"}
  micro_batch_size: {override: train.micro_batch_size}
  global_batch_size: {override: train.global_batch_size}
  sharding_degree: {override: optimizer.use_distributed_optimizer, value: true, when: sharding > 1}
  use_recompute:
    - {override: ++model.recompute_granularity, value: "null", when: recompute != null}
    - {override: ++model.recompute_method, value: "null", when: recompute != null}
    - {override: ++model.recompute_num_layers, value: "null", when: recompute != null}
  recompute_granularity:
    - {override: ++model.recompute_granularity, value: selective,
       when: &selective recompute and granularity == 'core_attn'}
    - {override: ++model.recompute_modules, value: "[core_attn]", when: *selective}
    - {override: ++model.recompute_granularity, value: full,
       when: &full recompute and granularity != 'core_attn'}
    - {override: ++model.recompute_method, expr: "'block' if percent < 100 else 'uniform'", when: *full}
    - {override: ++model.recompute_num_layers, expr: recomputed_layers if percent < 100 else 1, when: *full}
  sequence_parallel: {override: ++model.sequence_parallel, expr: sp == 1}
  cp_degree: {override: ++model.context_parallel_size}
  ep_degree:
    - {override: ++model.expert_model_parallel_size}
    - &ep_overlap
      override: comm_overlap.overlap_moe_expert_parallel_comm
      when: >-
        (ep == 1 or (pp > 1 and vpp == 1) or (recompute and granularity != 'core_attn')) and
        ${comm_overlap.overlap_moe_expert_parallel_comm}
      value: false
      because: it needs ep, interleaving in a pipeline, and no full recompute
    - {<<: *ep_overlap, override: comm_overlap.delay_wgrad_compute}
  etp_degree:
    {override: ++model.expert_tensor_parallel_size, expr: mp if etp == null else etp, when: num_experts > 0}

  search_stage:
    steps: {override: train.exit_interval, value: "{trial_steps}"}
    logging: {override: logger.log_interval, value: 1}
    batch_ramp: {override: train.rampup_batch_size, value: "null"}
    evaluation: {override: train.eval_iters, value: 0}
    saving:
      - {override: checkpoint.save, value: "null"}
      - {override: checkpoint.async_save, value: false}
      - {override: checkpoint.non_persistent_ckpt_type, value: "null"}
      - {override: checkpoint.non_persistent_save_interval, value: "null"}
      - {override: logger.save_config_filepath, value: "null"}
      - {override: logger.log_progress, value: false}
      # It raises without checkpoint.save.
      - {override: ft.enable_ft_package, value: false, when: "${ft.enable_ft_package}"}
    loading:  # pretrained_checkpoint, which is only read, stays
      - {override: checkpoint.load, value: "null"}
      - {override: checkpoint.ckpt_step, value: "null"}
      - {override: checkpoint.exit_on_missing_checkpoint, value: false}
    trackers:
      - {override: logger.tensorboard_dir, value: "null"}
      - {override: logger.wandb_project, value: "null"}
      - {override: logger.mlflow_experiment, value: "null"}
      - {override: logger.comet_project, value: "null"}
    profiling:
      - {override: ++profiling.use_nsys_profiler, value: false}
      - {override: ++profiling.use_pytorch_profiler, value: false}
      - {override: ++profiling.record_memory_history, value: false}

echo:
  global_batch_size: {regex: '\| global batch size: +(\d+)', expr: global_batch_size}

offers:
  moe_dispatcher:
    values: [alltoall, flex]
    edits: {override: ++model.moe_token_dispatcher_type}
    constraints:
      {require: moe_dispatcher == 'flex' implies ep > 1, reason: the flex dispatcher needs ep}
  cuda_graphs:
    values: [false, true]
    edits:
      - {override: ++model.cuda_graph_impl, map: {false: none, true: transformer_engine}}
      - {override: ++model.cuda_graph_scope, value: "null"}  # its old name, refused beside the new
      - {override: ++model.cuda_graph_modules, map: {false: "[]", true: "[attn]"}}
      - {override: rng.te_rng_tracker, value: true, when: cuda_graphs}
      - {env: NCCL_GRAPH_REGISTER, value: 0, when: cuda_graphs}
    constraints:
      require: cuda_graphs and recompute implies granularity == 'core_attn'
      reason: Megatron does not capture layers that are recomputed whole

init:
  command: run_recipe.py --recipe RECIPE --mode pretrain OVERRIDES...
  search:
    mp_degree: auto
    pp_degree: auto
    vpp_degree: auto
    micro_batch_size: auto
    use_recompute: auto
    recompute_granularity: [full, core_attn]
  search_with_experts:
    ep_degree: auto
    etp_degree: auto
  search_with_long_sequences:
    cp_degree: auto

# The recipe is Python, so `tune` asks for whatever only the recipe says.
tune:
  title: Megatron-Bridge
  rank: 4
  sign: ${script~megatron\.bridge|Megatron Bridge}
  model_from: [hf_path, hf_model_path]
  reads:
    seq_length: ${dataset.seq_length|model.seq_length|seq_length|sl}
    lora: ${mode|peft~lora|dora}
    mp_degree: ${model.tensor_model_parallel_size|tensor_model_parallel_size|tp}
    pp_degree: ${model.pipeline_model_parallel_size|pipeline_model_parallel_size|pp}
    vpp_degree: >-
      ${model.virtual_pipeline_model_parallel_size|virtual_pipeline_model_parallel_size|vp:-1}
    cp_degree: ${model.context_parallel_size|context_parallel_size|cp}
    ep_degree: ${model.expert_model_parallel_size|expert_model_parallel_size|ep}
    etp_degree: ${model.expert_tensor_parallel_size|expert_tensor_parallel_size|etp}
    sharding_degree: workers // (mp * pp * cp)
    micro_batch_size: ${train.micro_batch_size|micro_batch_size|mb}
    global_batch_size: ${train.global_batch_size|global_batch_size|gb}
    use_recompute: true if ${model.recompute_granularity} else null
    recompute_granularity: >-
      'full' if ${model.recompute_granularity} == 'full' else 'core_attn' if recompute else null
    planned_steps: ${train.train_iters|max_steps|ms}
