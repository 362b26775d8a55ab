description: ms-swift's `megatron sft`, `pt` and `rlhf`, which spell Megatron's flags their own way.

dp_degree: auto
rules:
  pads_vocab: true
constraints:
  - require: dp == 1 or sharding == 1
    reason: Megatron shards over all the replicas or not at all
  - require: sharding > 1 implies stage == 1
    reason: Megatron's distributed optimizer is stage 1
  - require: vpp == 1 and (recompute implies granularity != 'full_attn' and percent == 100)
    reason: the swift_megatron preset searches neither interleaving nor partial recompute
  - require: num_experts > 0 and mp > 1 implies sp
    reason: Megatron needs sequence parallelism to combine experts with mp

metric_cfg:
  name: elapsed time per iteration (ms)
  OptimizationDirection: Minimize

output_dir_options: [save, output_dir, tensorboard_dir, wandb_save_dir]
checkpoint_options: [load, mcore_model, save, output_dir]

run_cmd:
  mp_degree: {flag: --tensor_model_parallel_size}
  pp_degree: {flag: --pipeline_model_parallel_size}
  cp_degree: {flag: --context_parallel_size, when: "cp > 1 or ${context_parallel_size}"}
  ep_degree: {flag: --expert_model_parallel_size, when: "ep > 1 or ${expert_model_parallel_size}"}
  sequence_parallel: {flag: --sequence_parallel, expr: sp == 1}
  micro_batch_size: {flag: --micro_batch_size}
  global_batch_size: {flag: --global_batch_size}
  sharding_degree:
    {flag: --use_distributed_optimizer, expr: sharding > 1,
     when: "data_parallel_size > 1 and (sharding == 1 or ${use_distributed_optimizer} != null)"}
  use_recompute: {flag: --recompute_granularity, value: none, when: recompute == false}
  recompute_granularity:
    - {flag: --recompute_granularity, value: selective, when: recompute and granularity == 'core_attn'}
    - {flag: --recompute_method, value: null, when: &not_full not recompute or granularity == 'core_attn'}
    - {flag: --recompute_num_layers, value: null, when: *not_full}
    - {flag: --recompute_granularity, value: full, when: &full recompute and granularity != 'core_attn'}
    - {flag: --recompute_method, value: uniform, when: *full}
    - {flag: --recompute_num_layers, value: 1, when: *full}

init:
  command: -m swift.cli._megatron.sft ARGS...
  search:
    mp_degree: auto
    pp_degree: auto
    sharding_degree: auto
    micro_batch_size: auto
    use_recompute: [true]  # releases before 3.12.3 cannot do without
    recompute_granularity: [full, core_attn]
  search_with_experts:
    ep_degree: auto

tune:
  title: Megatron-SWIFT
  rank: 5
  sign: ${script~swift[./]cli[./]_megatron[./]}
  model_from: [model]
  reads:
    lora: ${tuner_type|train_type} == 'lora'
    seq_length: ${seq_length|max_length}
    mp_degree: ${tensor_model_parallel_size:-1}
    pp_degree: ${pipeline_model_parallel_size:-1}
    cp_degree: ${context_parallel_size}
    ep_degree: ${expert_model_parallel_size}
    _replicas: workers // (mp * pp * cp)
    sharding_degree: _replicas if ${use_distributed_optimizer:-true} and _replicas else 1
    micro_batch_size: ${micro_batch_size:-1}
    global_batch_size: ${global_batch_size:-16}
    sequence_parallel: mp > 1 and ${sequence_parallel:-false}
    use_recompute: not ${recompute_granularity~^none$}
    recompute_granularity: "'full' if ${recompute_granularity} == 'full' else 'core_attn' if recompute else null"
    planned_steps: ${train_iters}
  keeps:
    - dimensions: [pp_degree]
      when: >-
        ${pipeline_model_parallel_layout|virtual_pipeline_model_parallel_size} or
        ${num_layers_per_virtual_pipeline_stage|num_virtual_stages_per_pipeline_rank} or
        ${decoder_first_pipeline_num_layers|decoder_last_pipeline_num_layers}
      reason: the command says how the layers are split, so the number of stages stays
  search:
    sequence_parallel: [true]
