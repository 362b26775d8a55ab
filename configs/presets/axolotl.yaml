description: axolotl's -m axolotl.cli.train CONFIG.yml.
framework: shared/trainer

output_dir_options: [output_dir]

constraints:
  - require: dp > 1 and mp * cp > 1 implies sharding > 1
    reason: accelerate combines replicas with tensor or context parallelism only through FSDP

run_cmd:
  micro_batch_size:
    - {option: micro_batch_size}
    - {option: batch_size, value: null}  # refused beside gradient_accumulation_steps
  mp_degree:
    - {option: tensor_parallel_size, value: null}
    - {option: tensor_parallel_size, when: mp > 1}
  cp_degree:
    - {option: sequence_parallel_degree, value: null}  # its old name
    - {option: context_parallel_size, value: null}
    - {option: context_parallel_size, when: cp > 1}
  needs_recompute:
    - &needs_recompute {option: activation_offloading, value: null, when: recompute == false,
                        because: axolotl allows it only with recompute}
    - {<<: *needs_recompute, option: selective_checkpointing}

  search_stage:
    logging: {option: logging_steps, value: 1}
    evaluation:
      - {option: eval_strategy, value: null}  # even "no" evaluates at the start
      - {option: evaluation_strategy, value: null}
      - {option: eval_steps, value: null}
      - {option: evals_per_epoch, value: null}
      - {option: do_bench_eval, value: null}
      - {option: do_causal_lm_eval, value: null}
      - {option: generate_samples, value: null}
      - {option: early_stopping_patience, value: null}
      - {option: load_best_model_at_end, value: null}
      - {option: lm_eval_post_train, value: false, when: "${lm_eval_tasks}"}
    saving:
      - {option: save_strategy, value: "no"}
      - {option: save_steps, value: null}
      - {option: saves_per_epoch, value: null}
      - {option: save_first_step, value: null}
      - {option: dynamic_checkpoint, value: null}
    uploads:
      - {option: hub_model_id, value: null}
      - {option: push_dataset_to_hub, value: null}
    loading:
      - {option: resume_from_checkpoint, value: null}
      - {option: auto_resume_from_checkpoints, value: null}
    trackers:
      - {option: wandb_project, value: null}
      - {option: wandb_mode, value: null}  # it would replace WANDB_MODE
      - {option: use_otel_metrics, value: null}
      - {env: AXOLOTL_DO_NOT_TRACK, value: 1}
    profiling: {option: profiler_steps, value: null}

echo:
  micro_batch_size: {regex: '^  "micro_batch_size": (\d+)', expr: mbs}
  gradient_accumulation_steps: {regex: '^  "gradient_accumulation_steps": (\d+)', expr: acc_steps}
  global_batch_size: null

offers:
  torch_compile: {values: [false, true], edits: {option: torch_compile}}

variants:
  deepspeed:
    when: ${deepspeed} or ${ACCELERATE_USE_DEEPSPEED} or ${ACCELERATE_USE_FSDP}
    constraints:
      require: mp * cp == 1
      reason: the axolotl preset searches tensor and context parallelism only with axolotl's own FSDP
  fsdp:
    when: not (${deepspeed} or ${ACCELERATE_USE_DEEPSPEED} or ${ACCELERATE_USE_FSDP})
    run_cmd:
      sharding_degree:
        - {option: dp_shard_size, value: null}
        - {option: dp_replicate_size, value: null}
        - {option: dp_shard_size, when: &mesh sharding > 1 and dp * mp * cp > 1}
        - {option: dp_replicate_size, expr: dp, when: *mesh}
      # Last, so that nothing brings a part of fsdp_config back, which would turn FSDP on.
      unsharded:
        - {option: fsdp, value: null, when: sharding == 1}
        - {option: fsdp_config, value: null, when: sharding == 1}
        - {option: fsdp_version, value: null, when: sharding == 1}
        - {option: fp8_enable_fsdp_float8_all_gather, value: null, when: sharding == 1,
           because: it needs FSDP}
    variants:
      version_1:
        when: >-
          (${fsdp} or ${fsdp_config}) and not (${fsdp_version} == 2 or ${fsdp_config.fsdp_version} == 2 or
          ${fsdp_config.version} == 2)
        constraints:
          require: mp * cp == 1 and (sharding == 1 or (dp == 1 and stage == 3))
          reason: without fsdp_version 2, FSDP is either as your file has it or off
      version_2:
        when: ${fsdp_version} == 2 or ${fsdp_config.fsdp_version} == 2 or ${fsdp_config.version} == 2
        run_cmd:
          sharding_stage:
            - {option: fsdp_config.fsdp_reshard_after_forward, value: null, when: sharding > 1}
            - &stage {option: fsdp_config.reshard_after_forward, expr: stage == 3, when: sharding > 1}
      new:
        when: not (${fsdp} or ${fsdp_config} or ${fsdp_version} == 2)
        run_cmd:
          sharding_stage:
            - {option: fsdp_version, value: 2, when: sharding > 1}
            - {option: fsdp_config.auto_wrap_policy, value: TRANSFORMER_BASED_WRAP, when: sharding > 1}
            - *stage
        variants:
          unshardable:
            when: ${load_in_4bit} or ${load_in_8bit} or ${gptq} or ${optimizer~8bit} or ${relora}
            constraints:
              require: sharding == 1
              reason: quantised weights, 8-bit optimizers and ReLoRA shard only if your file sets that up
      own_recompute:
        when: ${fsdp_config.activation_checkpointing} or ${fsdp_config.fsdp_activation_checkpointing}
        run_cmd:
          use_recompute:
            - {option: gradient_checkpointing, expr: recompute != false and sharding == 1}
            - {option: fsdp_config.fsdp_activation_checkpointing, value: null, when: sharding > 1}
            - {option: fsdp_config.activation_checkpointing, expr: recompute != false,
               when: sharding > 1}
  without_flash_attention:
    when: not (${flash_attention} or ${attn_implementation~flash})
    constraints: {require: cp == 1, reason: axolotl's context parallelism needs flash attention}
  packing:
    when: ${sample_packing}
    constraints:
      require: cp > 1 implies mbs == 1
      reason: with sample_packing, axolotl's context parallelism needs a micro batch of 1
  optimizer_in_8_bits:
    when: ${optimizer} in ['adamw_8bit', 'adamw_bnb_8bit', 'paged_adamw_8bit']
    constraints: {require: mp == 1, reason: axolotl refuses tensor parallelism with this optimizer}

init:
  command: -m axolotl.cli.train CONFIG.yml
  search:
    sharding_degree: auto
    micro_batch_size: auto
    use_recompute: auto
  search_with_long_sequences:
    cp_degree: auto

tune:
  title: axolotl
  rank: 4
  sign: ${script~axolotl[./]cli} and ${base_model}
  model_from: [base_model_config, base_model]
  reads:
    seq_length: ${sequence_len:-512}
    lora: ${adapter~lora}
    micro_batch_size: ${micro_batch_size:-1}
    global_batch_size: >-
      workers // (${tensor_parallel_size:-1} * ${context_parallel_size|sequence_parallel_degree:-1})
      * (${batch_size} if ${batch_size} else mbs * ${gradient_accumulation_steps:-1})
    _fsdp: ${fsdp|fsdp_config|ACCELERATE_USE_FSDP} and not on_cpu
    sharding_degree: >-
      ${dp_shard_size} if ${dp_shard_size} else 1 if not (_zero or _fsdp) else workers // (${dp_replicate_size:-1}
      * ${tensor_parallel_size:-1} * ${context_parallel_size|sequence_parallel_degree:-1})
    sharding_stage: >-
      _zero if _zero else 1 if not _fsdp
      else 2 if ${fsdp_config.reshard_after_forward|fsdp_config.fsdp_reshard_after_forward} == false else 3
    use_recompute: >-
      ${gradient_checkpointing:-false} != false
      or ${fsdp_config.activation_checkpointing|fsdp_config.fsdp_activation_checkpointing} == true
    mp_degree: ${tensor_parallel_size:-1}
    cp_degree: ${context_parallel_size|sequence_parallel_degree}
