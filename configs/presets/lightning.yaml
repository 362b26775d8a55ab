description: PyTorch Lightning, through LightningCLI, Hydra's overrides or a script's own flags.

dp_degree: auto
constraints:
  - require: mp * pp * cp * ep == 1
    reason: the lightning preset searches only data parallelism and sharding
  - require: dp == 1 or sharding == 1
    reason: Lightning's strategies shard over all the workers or not at all
  - require: not recompute
    reason: Lightning has no setting for recompute. Search your model's own in custom_search_dim

output_dir_options: [default_root_dir, output_dir, save_dir, dirpath]
checkpoint_options: [ckpt_path, default_root_dir, dirpath]

run_cmd:
  micro_batch_size:
    - {option: batch_size, when: "${option:batch_size}"}
    - {option: data.batch_size, when: "${option:data.batch_size}"}
    - {option: data.init_args.batch_size, when: "${option:data.init_args.batch_size}"}
    - {option: model.batch_size, when: "${option:model.batch_size}"}
    - {option: model.init_args.batch_size, when: "${option:model.init_args.batch_size}"}
  gradient_accumulation_steps: {option: accumulate_grad_batches}

variants:
  command_line:
    when: ${word:fit|-c|--config(=.*)?}
    run_cmd:
      gradient_accumulation_steps: {flag: --trainer.accumulate_grad_batches}
      usual_batch_key:
        flag: --data.batch_size
        expr: mbs
        when: >-
          not ${option:batch_size|data.batch_size|data.init_args.batch_size|model.batch_size|model.init_args.batch_size}
      search_stage:
        loading: {option: ckpt_path, value: null}
  hydra:
    when: not ${word:fit|-c|--.*}
    framework: shared/lightning_hydra
  hydra_with_its_flags:
    when: ${word:(--config-(name|path|dir)|-c[npd])(=.*)?}
    framework: shared/lightning_hydra

  replicas:
    when: not ${trainer.strategy~(?i)deepspeed|fsdp}
    constraints:
      require: sharding == 1
      reason: sharding is searched only if trainer.strategy is one of DeepSpeed's stages
  zero:
    when: ${trainer.strategy~(?i)^deepspeed_stage_[123]$}
    sharding_stage: auto
    run_cmd:
      sharding_stage: {option: trainer.strategy, prefix: deepspeed_stage_, when: sharding > 1}
  sharded:
    when: ${trainer.strategy~(?i)deepspeed|fsdp}
    sharding_degree: auto
    constraints: {require: dp == 1, reason: trainer.strategy shards}
    variants:
      fixed:
        when: not ${trainer.strategy~(?i)^deepspeed_stage_[123]$}
        sharding_stage: 3
      fixed_at_2:
        when: ${trainer.strategy~(?i)^deepspeed$|^deepspeed_stage_2_}
        sharding_stage: 2

init:
  command: train.py fit --config CONFIG.yaml
  search:
    micro_batch_size: auto

tune:
  title: Lightning
  rank: 0
  sign: >-
    ${script~(import|from) [\w, ]*lightning\b} and not ${script~\bFabric\b}
    and ${data.batch_size|data.init_args.batch_size|model.batch_size|model.init_args.batch_size|batch_size}
  # The probe then finds the batch, and Lightning starts its own workers.
  steps_aside: not _accumulation or _starts_workers
  reads:
    micro_batch_size: >-
      ${data.batch_size|data.init_args.batch_size|model.batch_size|model.init_args.batch_size|batch_size}
    # Only a Trainer that is made from settings is known not to accumulate unless they say so.
    _accumulation: >-
      ${trainer.accumulate_grad_batches|accumulate_grad_batches:-1} if ${script~LightningCLI}
      or ${trainer._target_} else ${trainer.accumulate_grad_batches|accumulate_grad_batches}
    global_batch_size: mbs * _accumulation * workers
    sharding_degree: workers if ${trainer.strategy~(?i)deepspeed|fsdp} else 1
    sharding_stage: >-
      1 if sharding == 1 or ${trainer.strategy~stage_1}
      else 2 if ${trainer.strategy~stage_2|^deepspeed$} else 3
    _starts_workers: workers == 1 and ${trainer.devices|devices~^([2-9]|[1-9]\d|-1|.*\d, ?\d)}
    planned_steps: ${trainer.max_steps|max_steps}
  refuses:
    - when: _starts_workers
      reason: >-
        this command has Lightning start a process for each device, and partune must start those
        itself. Write `torchrun --nproc_per_node DEVICES` in place of `python`, and keep the rest
