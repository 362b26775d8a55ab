description: What the trainers of PaddleNLP and PaddleFormers have in common.

dp_degree: auto
constraints:
  - require: sp implies seq_length % (mp * cp) == 0
    reason: sequence parallelism needs mp x cp to divide the sequence length
  - require: schedule in [null, '1f1b'] and (recompute implies percent == 100 and modules == null)
    reason: the preset does not pass pp_schedule, recomputed_percent or recomputed_modules
  - require: ${eval_with_do_generation} implies pp == 1
    reason: a pipeline cannot generate text, which eval_with_do_generation asks for

metric_cfg:
  name: interval_samples_per_second
  OptimizationDirection: Maximize

output_dir_options: [output_dir, logging_dir, output_signal_dir]
checkpoint_options: [output_dir, resume_from_checkpoint]

run_cmd:
  micro_batch_size: {option: per_device_train_batch_size}
  gradient_accumulation_steps: {option: gradient_accumulation_steps}
  use_recompute: {option: recompute}
  recompute_granularity: {option: recompute_granularity, when: recompute}
  refined_recompute: {option: refined_recompute}
  segment_parallel:
    - &no_segments {option: sep_parallel_degree, value: null,
                    because: the candidates use all the GPUs without it}
    - {<<: *no_segments, option: sep_parallel_size}
  sequence_parallel:
    - {option: sequence_parallel, value: null}
    - {option: sequence_parallel, value: true, when: sp}

  search_stage:
    steps:
      - {option: max_steps, value: "{trial_steps}"}
      - {option: autotuner_benchmark, value: null}  # it would stop after five
    output: {option: output_dir, value: "{trial_dir}", when: "not ${option:output_dir}"}
    logging:
      - {option: logging_strategy, value: steps}
      - {option: logging_steps, value: 1}
      - {option: disable_tqdm, value: true}
      - {option: skip_memory_metrics, value: false}
    evaluation:
      - {option: evaluation_strategy, value: "no"}
      - {option: eval_steps, value: 1000000}  # run_pretrain.py divides by it regardless
      - {option: do_eval, value: null}
      - {option: do_predict, value: null}
      - {option: load_best_model_at_end, value: null}
    saving:
      - {option: save_strategy, value: "no"}
      - {option: save_hf_steps, value: null}
      - {option: flash_device_save_steps, value: null}
      - {env: test_ci_no_save_model, value: 1}  # run_pretrain.py's save at the end
    uploads: {option: save_to_aistudio, value: null}
    loading:
      - {option: resume_from_checkpoint, value: null}
      - {env: PDC_FC_INIT_STEP, value: 0}  # any other step is resumed from
    trackers: {option: report_to, value: none, takes_list: true}

echo:
  micro_batch_size: {regex: ' - per_device_train_batch_size *: (\d+)', expr: mbs}
  global_batch_size: {regex: 'Total train batch size \(.*\) = ([\d,]+)', expr: global_batch_size}

variants:
  told_to_use_cpus:
    when: ${device} == 'cpu'
    constraints:
      require: mp * pp == 1 and (sharding == 1 or stage == 1)
      reason: on CPUs, Paddle has only data parallelism and stage 1
  offloaded_optimizer:
    when: ${tensorwise_offload_optimizer}
    constraints: {require: dp == 1, reason: Paddle offloads the optimizer only without plain replicas}
  adamw_mini:
    when: ${optim} == 'adamw_mini'
    constraints: {require: mp == 1, reason: Paddle's AdamW Mini has no tensor parallelism}
  muon:
    when: ${optim} == 'muon'
    constraints: {require: dp < num_gpus, reason: Paddle's Muon does not run on plain replicas alone}
  overlap_of_stage_2:
    when: ${stage2_overlap} or ${sharding_parallel_config~enable_stage2_overlap}
    constraints:
      require: sharding * cp == 1 or (sharding > 1 and stage == 2)
      reason: the command's stage2_overlap needs sharding at stage 2
  options_of_stage_1:
    when: >-
      ${stage1_broadcast_overlap} or ${stage1_allgather_overlap} or ${stage1_reduce_avg} == false or
      ${sharding_parallel_config~stage1_broadcast_overlap|stage1_allgather_overlap|disable_stage1_reduce_avg}
    constraints:
      require: sharding > 1 implies stage == 1
      reason: the command has sharding options that Paddle allows only at stage 1
  # Paddle refuses these overlaps if every step is logged.
  logs_every_other_step:
    when: ${stage2_overlap} or ${sharding_parallel_config~enable_stage2_overlap|stage1_broadcast_overlap}
    run_cmd:
      search_stage:
        slower_logging: {option: logging_steps, value: 2}
  pipeline_overlap:
    when: >-
      ${dp_comm_overlap} or ${pp_sharding_comm_overlap} or
      ${pipeline_parallel_config~dp_comm_overlap|sharding_comm_overlap}
    constraints:
      require: pp > 1 implies dp == 1
      reason: in a pipeline, Paddle overlaps communication only without plain replicas
  zero_cost_checkpoints:
    when: ${enable_zero_cost_checkpoint}
    constraints: {require: sharding > 1, reason: Paddle's zero-cost checkpoints need sharding}

tune:
  model_from: [model_name_or_path]
  reads:
    seq_length: ${max_seq_length|max_seq_len|max_length}
    lora: ${lora} or ${fine_tuning~(?i)lora}
    _mp: ${tensor_model_parallel_size|tensor_parallel_degree}
    _pp: ${pipeline_model_parallel_size|pipeline_parallel_degree}
    _vpp: ${virtual_pipeline_model_parallel_size|virtual_pp_degree}
    _cp: ${context_parallel_size|context_parallel_degree}
    mp_degree: _mp if _mp > 1 else 1
    pp_degree: _pp if _pp > 1 else 1
    vpp_degree: _vpp if pp > 1 and _vpp > 1 else 1
    cp_degree: _cp if _cp > 1 else null
    ep_degree: ${expert_model_parallel_size} if ${expert_model_parallel_size} > 1 else null
    _replicas: workers // (mp * pp * cp)
    _shards: ${sharding~stage}
    sharding_degree: >-
      1 if not _shards else ${sharding_parallel_size} // cp if ${sharding_parallel_size} > 0
      else ${sharding_parallel_degree} if ${sharding_parallel_degree} > 0 else _replicas
    sharding_stage: 3 if ${sharding~stage3} else 2 if ${sharding~stage2} else 1
    micro_batch_size: ${per_device_train_batch_size:-8}
    global_batch_size: mbs * ${gradient_accumulation_steps:-1} * _replicas
    sequence_parallel: mp > 1 and ${sequence_parallel:-false}
    use_recompute: ${recompute} == true or (${recompute} == null and ${recompute_method} != null)
    recompute_granularity: >-
      null if not recompute else 'core_attn' if ${recompute_granularity} == 'selective'
      else ${recompute_granularity:-full}
    planned_steps: ${max_steps}
  refuses:
    - when: ${sep_parallel_size|sep_parallel_degree} > 1
      reason: >-
        partune does not search Paddle's segment parallelism, and cannot run it as the baseline.
        Remove sep_parallel_degree or sep_parallel_size, or pass --framework none
  search:
    sequence_parallel: [true]
