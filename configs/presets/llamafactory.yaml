description: LLaMA-Factory's launcher.py or train.py, with a YAML file and overrides, or with flags.
framework: hf_trainer

output_dir_options: [output_dir, logging_dir, profiler_output_dir]

run_cmd:
  # It recomputes unless told not to, whatever gradient_checkpointing says.
  use_recompute:
    - {option: gradient_checkpointing, value: null, when: recompute != null}
    - {option: disable_gradient_checkpointing, expr: not recompute, when: recompute != null}
  search_stage:
    afterwards:
      - {option: plot_loss, value: null}
      - {option: early_stopping_steps, value: null}
      - {option: predict_with_generate, value: null}
    profiling:
      - {option: enable_torch_profiler, value: null}
      - {option: profile_modules, value: null}

variants:
  replicas_only:
    when: >-
      ${script} and not (${deepspeed} or ${fsdp} or ${ACCELERATE_USE_DEEPSPEED} or ${ACCELERATE_USE_FSDP})
    constraints:
      require: sharding == 1
      reason: LLaMA-Factory shards through a deepspeed file, and the command names none
  fsdp_recompute:
    when: ${fsdp_config.activation_checkpointing} or ${fsdp_config.fsdp_activation_checkpointing}
    run_cmd:
      fsdp_recompute:
        - {file_from: fsdp_config, key: activation_checkpointing, value: null, when: recompute != null}
        - {file_from: fsdp_config, key: fsdp_activation_checkpointing, value: null,
           when: recompute != null}
  without_zero_3:
    when: ${pure_bf16} or ${use_unsloth} or ${use_kt} or ${pissa_init} or ${predict_with_generate}
    variants:
      deepspeed:
        when: ${deepspeed}
        constraints:
          require: sharding > 1 implies stage < 3
          reason: >-
            LLaMA-Factory refuses ZeRO-3 with pure_bf16, use_unsloth, use_kt, pissa_init and
            predict_with_generate
  unsloth:
    when: ${use_unsloth}
    constraints: {require: recompute != false, reason: Unsloth always recomputes}
  badam:
    when: ${use_badam}
    sharding_degree: auto
    constraints:
      require: num_gpus == 1 or (sharding > 1 and stage == 3)
      reason: on several GPUs, BAdam needs ZeRO-3

init:
  command: src/llamafactory/launcher.py RECIPE.yaml
  search:
    sharding_degree: auto
    micro_batch_size: auto
    use_recompute: auto

tune:
  title: LLaMA-Factory
  rank: 4
  sign: ${script~llamafactory} and ${model_name_or_path}
  reads:
    seq_length: ${cutoff_len:-2048}
    lora: ${finetuning_type:-lora} == 'lora'
    use_recompute: ${use_unsloth} == true or not ${disable_gradient_checkpointing}
