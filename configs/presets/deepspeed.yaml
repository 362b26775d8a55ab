description: >-
  Scripts that take DeepSpeed's JSON file as --deepspeed_config FILE or, as Hugging Face's Trainer
  does, as --deepspeed FILE; and DeepSpeed-Chat's, which take --zero_stage.

dp_degree: auto
constraints:
  - require: mp * pp * cp * ep == 1
    reason: DeepSpeed's file sets only data parallelism and sharding
  - require: dp == 1 or sharding == 1
    reason: ZeRO shards over all the workers or not at all
  - require: recompute implies granularity in ['full', null] and percent == 100
    reason: gradient_checkpointing recomputes every layer whole

metric_cfg:
  name: CurrSamplesPerSec
  OptimizationDirection: Maximize

output_dir_options: [output_dir, logging_dir, save_dir, save, tensorboard_path]
checkpoint_options: [output_dir, save_dir, save, load_dir, load, resume_from_checkpoint]

init:
  command: train.py --deepspeed_config ds_config.json ARGS...
  search:
    sharding_degree: auto
    sharding_stage: auto
    micro_batch_size: auto

_file: &file {file_from: deepspeed_config}

variants:
  own_loop:
    when: not ${deepspeed~\.json$|^\{}
    run_cmd:
      micro_batch_size:
        - {<<: *file, key: train_micro_batch_size_per_gpu}
        - {option: per_device_train_batch_size, when: "${option:per_device_train_batch_size}"}
      gradient_accumulation_steps:
        - {<<: *file, key: gradient_accumulation_steps}
        - {option: gradient_accumulation_steps, when: "${option:gradient_accumulation_steps}"}
      global_batch_size: {<<: *file, key: train_batch_size}
      # On one GPU, ZeRO serves only to offload, and stays as it is.
      sharding_stage:
        - {<<: *file, key: zero_optimization.stage, expr: stage if sharding > 1 else 0,
           when: data_parallel_size > 1}
        - {<<: *file, key: zero_optimization.stage3_gather_16bit_weights_on_model_save, value: true,
           when: "sharding > 1 and stage == 3 and ${zero_optimization.stage} != 3"}

      search_stage:
        logging:
          - {<<: *file, key: steps_per_print, value: 1}
          - {<<: *file, key: log_level, value: info}  # the speed and the settings are logged as INFO
          - {<<: *file, key: timers.throughput.enabled, value: true,
             when: "${deepspeed_config.timers}"}
        batch_ramp: {<<: *file, key: curriculum_learning, value: null}
        saving: {<<: *file, key: nebula, value: null}
        loading:
          - {option: load, value: null}
          - {option: load_dir, value: null}
        trackers:
          - {<<: *file, key: tensorboard, value: null}
          - {<<: *file, key: wandb, value: null}
          - {<<: *file, key: comet, value: null}
          - {<<: *file, key: csv_monitor, value: null}
        profiling: {<<: *file, key: flops_profiler, value: null}

    echo:
      micro_batch_size: {regex: '\strain_micro_batch_size_per_gpu \.* (\d+)', expr: mbs}
      gradient_accumulation_steps: {regex: '\sgradient_accumulation_steps \.+ (\d+)', expr: acc_steps}
      global_batch_size: {regex: '\strain_batch_size \.+ (\d+)', expr: global_batch_size}
      sharding_stage:
        regex: '\szero_optimization_stage \.+ (\d+)'
        expr: null if num_gpus == 1 else stage if sharding > 1 else 0

    offers:
      dp_overlap:
        values: [false, true]
        edits: {<<: *file, key: zero_optimization.overlap_comm}
        constraints: {require: dp_overlap implies sharding > 1, reason: only ZeRO has this overlap}

  saves_weights_itself:
    when: ${script~\.state_dict\(|save_pretrained} and ${zero_optimization.stage|zero_stage} != 3
    constraints:
      require: sharding > 1 implies stage < 3
      reason: at stage 3 no worker holds whole weights, so the script would save empty ones

  offloaded_optimizer:
    when: ${deepspeed_config.zero_optimization.offload_optimizer.device~^[cn][pv]} or ${offload}
    sharding_degree: auto
    constraints: {require: dp == 1, reason: DeepSpeed offloads the optimizer only with ZeRO}

  # Under the Trainer, accelerate keeps DeepSpeed from printing its speed.
  trainer:
    when: ${deepspeed~\.json$|^\{}
    framework: hf_trainer

  # These scripts make DeepSpeed's settings themselves, and print each worker's speed.
  chat:
    when: ${zero_stage} != null and not (${deepspeed_config} or ${deepspeed~\.json$})
    pass_local_rank: true
    metric_cfg: {name: Samples/sec, OptimizationDirection: Maximize}
    run_cmd:
      micro_batch_size: {flag: --per_device_train_batch_size}
      gradient_accumulation_steps: {flag: --gradient_accumulation_steps}
      sharding_stage:
        {flag: --zero_stage, expr: stage if sharding > 1 else 0, when: data_parallel_size > 1}
      use_recompute: {switch: --gradient_checkpointing}
    echo:
      micro_batch_size: {regex: 'Samples/sec: .* Batch Size: (\d+)', expr: mbs}
      gradient_accumulation_steps: null
      global_batch_size: null
      sharding_stage: null
    offers: {dp_overlap: null}

tune:
  title: DeepSpeed
  rank: 2
  sign: >-
    ((${deepspeed_config} and ${train_batch_size|train_micro_batch_size_per_gpu|per_device_train_batch_size})
    or (${deepspeed} == true and ${zero_stage} != null)) and not ${num-layers}
    and not ${script~hydra\.main}
  model_from: [model_name_or_path, model_name, model]
  reads:
    seq_length: ${max_seq_length|max_seq_len|seq_length}
    _accumulation: ${gradient_accumulation_steps:-1}
    micro_batch_size: >-
      ${train_micro_batch_size_per_gpu|per_device_train_batch_size}
      if ${train_micro_batch_size_per_gpu|per_device_train_batch_size}
      else ${train_batch_size} // (_accumulation * workers)
    global_batch_size: ${train_batch_size} if ${train_batch_size} else mbs * _accumulation * workers
    sharding_degree: workers if ${zero_optimization.stage|zero_stage} else 1
    sharding_stage: ${zero_optimization.stage|zero_stage} if ${zero_optimization.stage|zero_stage} else 1
    use_recompute: ${gradient_checkpointing}
