description: What the presets for Hugging Face's Trainer and the tools built on it have in common.

dp_degree: auto
sharding_stage: auto
constraints:
  - require: pp * ep == 1
    reason: the Trainer has no pipeline or expert parallelism
  - require: recompute implies granularity in ['full', null] and percent == 100
    reason: the Trainer recomputes every layer whole

# The progress bar's rate. The Trainer's count of tokens includes padding, which grows with the micro
# batch and would pass for speed.
metric_cfg:
  name: it/s
  OptimizationDirection: Maximize

output_dir_options: [output_dir, logging_dir]
checkpoint_options: [output_dir, resume_from_checkpoint]

run_cmd:
  micro_batch_size: {option: per_device_train_batch_size}
  gradient_accumulation_steps: {option: gradient_accumulation_steps}
  fixed_batch: {option: auto_find_batch_size, value: null, because: it would change the micro batch}
  use_recompute: {option: gradient_checkpointing}

  search_stage:
    steps: {option: max_steps, value: "{trial_steps}"}
    output:
      - {option: output_dir, value: "{trial_dir}", when: "not ${option:output_dir}"}
      - {option: auto_find_batch_size, value: null}
    logging:
      - {option: logging_strategy, value: steps}
      - {option: logging_steps, value: 1}
      - {option: disable_tqdm, value: false}
      - {option: log_level, value: info}
    progress_bar:
      - {env: TQDM_MININTERVAL, value: 0}
      - {env: TQDM_SMOOTHING, value: 0}  # a plain average, from which each step can be recovered
    evaluation:
      - {option: eval_strategy, value: "no",
         when: "${evaluation_strategy} == null and ${installed:transformers>=4.41} != false"}
      - {option: evaluation_strategy, value: null}  # its name before that release
      - {option: eval_on_start, value: null}
      - {option: do_eval, value: null}
      - {option: do_predict, value: null}
      - {option: load_best_model_at_end, value: null}
    saving:
      - {option: save_strategy, value: "no"}
      - {option: enable_jit_checkpoint, value: null}
    uploads: {option: push_to_hub, value: null}
    loading: {option: resume_from_checkpoint, value: null}
    trackers: {option: report_to, value: none, takes_list: true}

echo:
  micro_batch_size: {regex: 'Instantaneous batch size per device = ([\d,]+)', expr: mbs}
  gradient_accumulation_steps: {regex: 'Gradient Accumulation steps = ([\d,]+)', expr: acc_steps}
  global_batch_size: {regex: 'Total train batch size \(.*\) = ([\d,]+)', expr: global_batch_size}

offers:
  torch_compile:
    values: [false, true]
    edits:
      - {option: torch_compile}
      # Either of these would switch it on again.
      - {option: torch_compile_backend, value: null, when: not torch_compile}
      - {option: torch_compile_mode, value: null, when: not torch_compile}

variants:
  deepspeed_file:
    when: ${deepspeed} and not ${deepspeed~^zero[0-3]$|^zero[23]_offload$}  # ms-swift's own files
    run_cmd:
      deepspeed_batch:
        - {file_from: deepspeed, key: train_micro_batch_size_per_gpu, expr: mbs,
           when: "not ${deepspeed.train_micro_batch_size_per_gpu~^auto$}"}
        - {file_from: deepspeed, key: gradient_accumulation_steps, expr: acc_steps,
           when: "not ${deepspeed.gradient_accumulation_steps~^auto$}"}
        - {file_from: deepspeed, key: train_batch_size, expr: global_batch_size,
           when: "${deepspeed.train_batch_size}"}
      # On one GPU, ZeRO serves only to offload, and stays as it is.
      sharding_stage:
        - {file_from: deepspeed, key: zero_optimization.stage, expr: stage if sharding > 1 else 0,
           when: data_parallel_size > 1}
        # Or no weights are saved that can be loaded without DeepSpeed.
        - {file_from: deepspeed, key: zero_optimization.stage3_gather_16bit_weights_on_model_save,
           value: true, when: "sharding > 1 and stage == 3 and ${deepspeed.zero_optimization.stage} != 3"}
      search_stage:
        deepspeed:
          - {file_from: deepspeed, key: tensorboard, value: null}
          - {file_from: deepspeed, key: wandb, value: null}
          - {file_from: deepspeed, key: comet, value: null}
          - {file_from: deepspeed, key: csv_monitor, value: null}
          - {file_from: deepspeed, key: nebula, value: null}
          - {file_from: deepspeed, key: flops_profiler, value: null}
    offers:
      dp_overlap:
        values: [false, true]
        edits: {file_from: deepspeed, key: zero_optimization.overlap_comm}
        constraints: {require: dp_overlap implies sharding > 1, reason: only ZeRO has this overlap}
  deepspeed:
    when: ${deepspeed}
    constraints: &all_or_none
      {require: dp == 1 or sharding == 1, reason: ZeRO shards over all the workers or not at all}
  offloaded_optimizer:
    when: ${deepspeed.zero_optimization.offload_optimizer.device~^[cn][pv]} or ${deepspeed~^zero._offload$}
    sharding_degree: auto
    constraints: {require: dp == 1, reason: DeepSpeed offloads the optimizer only with ZeRO}

  fsdp:
    when: not (${deepspeed} or ${ACCELERATE_USE_DEEPSPEED})
    constraints:
      - {require: sharding > 1 implies stage > 1, reason: FSDP has no stage 1}
      - require: on_cpu implies sharding == 1
        reason: &no_fsdp on CPUs, the Trainer ignores FSDP and runs plain replicas
    variants:
      told_to_use_cpus:
        when: ${use_cpu} or ${no_cuda}
        constraints: {require: sharding == 1, reason: *no_fsdp}
      best_model:
        when: ${save_only_model} and ${load_best_model_at_end}
        constraints:
          require: sharding == 1
          reason: the Trainer refuses FSDP with both save_only_model and load_best_model_at_end

  generation:
    when: ${steps_per_generation}
    constraints:
      require: "mbs == ${per_device_train_batch_size:-8}"
      reason: >-
        with steps_per_generation, the micro batch sets how much is generated at once. Give
        generation_batch_size instead to search it

  # What the file of `accelerate launch` decides wins over the script's arguments, so it is not searched.
  accelerate_fsdp:
    when: ${ACCELERATE_USE_FSDP}
    sharding_degree: auto
    constraints:
      {require: dp == 1 or on_cpu, reason: accelerate's settings turn FSDP on for every candidate}
    variants:
      stage_2:
        when: >-
          ${FSDP_RESHARD_AFTER_FORWARD~(?i)^(false|shard_grad_op)$}
          or ${FSDP_SHARDING_STRATEGY~(?i)^(2|shard_grad_op)$}
        constraints: {require: sharding > 1 implies stage == 2, reason: accelerate's settings fix the stage}
      stage_3:
        when: >-
          not (${FSDP_RESHARD_AFTER_FORWARD~(?i)^(false|shard_grad_op)$}
          or ${FSDP_SHARDING_STRATEGY~(?i)^(2|shard_grad_op)$})
        constraints: {require: sharding > 1 implies stage == 3, reason: accelerate's settings fix the stage}
      recompute:
        when: ${FSDP_ACTIVATION_CHECKPOINTING}
        constraints:
          {require: recompute != false or on_cpu, reason: accelerate's settings turn recompute on}
        run_cmd:
          use_recompute: {option: gradient_checkpointing, expr: recompute and sharding == 1}
  accelerate_deepspeed:
    when: ${ACCELERATE_USE_DEEPSPEED} and not ${deepspeed}
    sharding_degree: auto
    constraints:
      - *all_or_none
      - require: >-
          num_gpus == 1 or (stage if sharding > 1 else 0) ==
          ${ACCELERATE_DEEPSPEED_CONFIG_FILE.zero_optimization.stage|ACCELERATE_DEEPSPEED_ZERO_STAGE:-2}
        reason: accelerate's settings fix ZeRO's stage. Give the script a deepspeed file to search it
    variants:
      accumulation:
        when: ${ACCELERATE_GRADIENT_ACCUMULATION_STEPS} > 0
        constraints:
          require: acc_steps == ${ACCELERATE_GRADIENT_ACCUMULATION_STEPS}
          reason: accelerate's settings fix gradient_accumulation_steps. Write auto there to search it

init:
  command: train.py ARGS...
  search:
    sharding_degree: auto
    micro_batch_size: auto
    use_recompute: auto

tune:
  model_from: [config_name, model_name_or_path, model_name, model_id, model]
  reads:
    seq_length: ${max_seq_length|max_length|block_size|model_max_length|cutoff_len}
    lora: ${use_peft|use_lora|lora_enable|use_peft_lora|lora} or (${lora_r|lora_rank} and ${use_peft|use_lora|lora_enable} == null)
    precision: >-
      'bf16' if ${bf16} or ${ACCELERATE_MIXED_PRECISION} == 'bf16'
      else 'fp16' if ${fp16} or ${ACCELERATE_MIXED_PRECISION} == 'fp16' else null
    micro_batch_size: ${per_device_train_batch_size:-8}
    global_batch_size: mbs * workers * ${gradient_accumulation_steps:-1}
    _zero: >-
      ${ACCELERATE_DEEPSPEED_CONFIG_FILE.zero_optimization.stage|ACCELERATE_DEEPSPEED_ZERO_STAGE:-2}
      if ${ACCELERATE_USE_DEEPSPEED} and not ${deepspeed} else ${zero_optimization.stage:-0}
    _fsdp: ${fsdp|ACCELERATE_USE_FSDP} and not on_cpu
    sharding_degree: workers if _zero or _fsdp else 1
    sharding_stage: >-
      _zero if _zero else 2
      if ${fsdp|FSDP_SHARDING_STRATEGY~(?i)shard_grad_op}
      or ${reshard_after_forward|fsdp_config.reshard_after_forward|FSDP_RESHARD_AFTER_FORWARD} == false
      else 3 if _fsdp else 1
    # The new name overrules the old, and TRL recomputes unless it is told not to.
    use_recompute: >-
      true if _fsdp and (${fsdp_config.activation_checkpointing}
      or ${fsdp_activation_checkpointing|FSDP_ACTIVATION_CHECKPOINTING})
      else ${option:activation_checkpointing} == true if ${option:activation_checkpointing} != null
      else ${gradient_checkpointing} == true if ${gradient_checkpointing} != null
      else ${script~TrlParser|SFTConfig|DPOConfig} and ${installed:trl>=0.22} != false
    planned_steps: ${max_steps}
  keeps:
    - dimensions: [sharding_degree, sharding_stage]
      when: ${ACCELERATE_USE_FSDP|ACCELERATE_USE_DEEPSPEED}
      reason: accelerate's config decides the sharding, so that is not searched
    - dimensions: [sharding_degree, sharding_stage]
      when: on_cpu and not ${deepspeed}  # where the Trainer ignores --fsdp
