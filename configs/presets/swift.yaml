description: ms-swift's swift/cli/sft.py, pt.py and rlhf.py, which take flags.
framework: shared/trainer

constraints:
  - require: mp == 1
    reason: the swift preset does not search tensor parallelism
  - require: dp == 1 or sharding == 1
    reason: the Trainer shards over all the workers or not at all

run_cmd:
  mp_degree:
    {option: deepspeed_autotp_size, value: null, because: the candidates have no tensor parallelism}
  cp_degree:
    - {option: sequence_parallel_size, value: null}
    - {option: sequence_parallel_size, when: cp > 1}
  search_stage:
    afterwards:
      - {option: early_stop_interval, value: null}
      - {option: eval_use_evalscope, value: null}
      - {option: use_flash_ckpt, value: null}
      - {option: resume_only_model, value: null}

variants:
  named_zero:
    when: ${deepspeed~^zero[0-3]$}
    run_cmd:
      sharding_stage:
        {option: deepspeed, prefix: zero, expr: stage if sharding > 1 else 0,
         when: data_parallel_size > 1}
  named_offload:
    when: ${deepspeed~^zero[23]_offload$}
    constraints:
      {require: sharding > 1 implies stage > 1, reason: ms-swift has no zero1_offload}
    run_cmd:
      sharding_stage:
        {option: deepspeed, map: {2: zero2_offload, 3: zero3_offload}, when: sharding > 1}
  # --fsdp holds the settings. The ones named fsdp2 always recompute, so they are spelt out.
  fsdp:
    when: not (${deepspeed} or ${ACCELERATE_USE_DEEPSPEED} or ${ACCELERATE_USE_FSDP})
    run_cmd:
      sharding_degree: {option: fsdp, value: null, when: sharding == 1}
      sharding_stage:
        - option: fsdp
          when: sharding > 1 and not ${fsdp.fsdp_config}
          map:
            2: {fsdp: full_shard auto_wrap,
                fsdp_config: {fsdp_version: 2, reshard_after_forward: false}}
            3: {fsdp: full_shard auto_wrap,
                fsdp_config: {fsdp_version: 2, reshard_after_forward: true}}
    variants:
      own_settings:
        when: ${fsdp.fsdp_config}
        run_cmd:
          fsdp_settings:
            - {file_from: fsdp, key: fsdp_config.reshard_after_forward, expr: stage == 3,
               when: sharding > 1}
            - {file_from: fsdp, key: fsdp_config.activation_checkpointing, value: false,
               when: sharding > 1 and recompute == false}

echo:
  global_batch_size:
    {regex: 'Total train batch size \(.*\) = ([\d,]+)', expr: global_batch_size if cp == 1 else null}

init:
  command: -m swift.cli.sft ARGS...
  search:
    sharding_degree: auto
    micro_batch_size: auto
    use_recompute: auto
  search_with_long_sequences:
    cp_degree: auto

tune:
  title: ms-swift
  rank: 4
  sign: ${script~swift[./]cli[./](sft|pt|rlhf)\b}
  model_from: [model]
  reads:
    lora: ${tuner_type|train_type:-lora} == 'lora'
    precision: "'fp16' if ${fp16} or ${torch_dtype} == 'float16' else null"
    micro_batch_size: ${per_device_train_batch_size:-1}
    # Left to itself, it accumulates up to 16 samples, but not for GRPO.
    global_batch_size: >-
      mbs * workers // ${sequence_parallel_size:-1} * (${gradient_accumulation_steps}
      if ${gradient_accumulation_steps} else 1 if ${rlhf_type} == 'grpo'
      else (15 + mbs * workers) // (mbs * workers))
    _zero: >-
      3 if ${deepspeed~^zero3(_offload)?$} else 2 if ${deepspeed~^zero2(_offload)?$}
      else 1 if ${deepspeed} == 'zero1' else
      ${zero_optimization.stage|ACCELERATE_DEEPSPEED_CONFIG_FILE.zero_optimization.stage|ACCELERATE_DEEPSPEED_ZERO_STAGE:-0}
    sharding_degree: workers // ${sequence_parallel_size:-1} if _zero or _fsdp else 1
    use_recompute: ${gradient_checkpointing:-true} == true or ${fsdp} == 'fsdp2'
    cp_degree: ${sequence_parallel_size}
