description: >-
  Scripts that fill Hugging Face's TrainingArguments from flags or from a file, TRL's among them.
framework: shared/trainer

constraints:
  - require: mp * cp == 1
    reason: the hf_trainer preset searches only data parallelism and sharding
  - require: dp == 1 or sharding == 1
    reason: the Trainer shards over all the workers or not at all

variants:
  new_name_of_recompute:
    when: >-
      ${option:activation_checkpointing} != null
      or (${installed:transformers>=5.23} and ${gradient_checkpointing} == null)
    run_cmd:
      use_recompute: {option: activation_checkpointing}

  fsdp:
    when: not (${deepspeed} or ${ACCELERATE_USE_DEEPSPEED} or ${ACCELERATE_USE_FSDP})
    variants:
      # Your own FSDP keeps its version.
      version_2:
        when: >-
          not ${fsdp} or ${fsdp_config.version|fsdp_config.fsdp_version} == 2
          or (${fsdp_config.version|fsdp_config.fsdp_version} == null and ${installed:transformers>=5.17})
        run_cmd:
          sharding_stage:
            - option: fsdp_config
              when: sharding > 1 and not ${fsdp_config}
              map:
                2: {version: 2, reshard_after_forward: false}
                3: {version: 2, reshard_after_forward: true}
            - &fsdp_file {file_from: fsdp_config, when: sharding > 1, key: version, value: 2}
            - {<<: *fsdp_file, key: fsdp_version, value: null}
            - {<<: *fsdp_file, key: fsdp_reshard_after_forward, value: null}
            - {file_from: fsdp_config, when: sharding > 1, key: reshard_after_forward,
               map: {2: false, 3: true}}
            # Or some releases save no final model.
            - env: FSDP_STATE_DICT_TYPE
              value: FULL_STATE_DICT
              when: >-
                sharding > 1 and not (${fsdp} or ${FSDP_STATE_DICT_TYPE} or ${installed:transformers>=5.17})
      version_1:
        when: ${fsdp} and ${fsdp_config.version|fsdp_config.fsdp_version} == 1
        run_cmd:
          sharding_stage:
            file_from: fsdp_config
            key: reshard_after_forward
            map: {2: shard_grad_op, 3: full_shard}
            when: sharding > 1 and (${fsdp} == true or ${installed:transformers>=5.17})
      # Older releases need the words, and 5.20 is to refuse them.
      as_a_switch:
        when: ${fsdp} == true or ${installed:transformers>=5.17}
        run_cmd:
          sharding_degree:
            - &no_words {option: fsdp, value: null, takes_list: true}
            - {switch: fsdp, expr: sharding > 1}
      in_words:
        when: not (${fsdp} == true or ${installed:transformers>=5.17})
        run_cmd:
          sharding_degree:
            - *no_words
            - {option: fsdp, expr: stage, when: sharding > 1,
               map: {2: shard_grad_op auto_wrap, 3: full_shard auto_wrap}}
      # FSDP's own recompute acts only with sharding, and the Trainer refuses it beside its own.
      own_recompute:
        when: ${fsdp_config.activation_checkpointing} or ${fsdp_config.fsdp_activation_checkpointing}
        run_cmd:
          use_recompute:
            - {option: gradient_checkpointing, expr: recompute != false and sharding == 1}
            - {<<: *fsdp_file, key: fsdp_activation_checkpointing, value: null}
            - {file_from: fsdp_config, when: sharding > 1, key: activation_checkpointing,
               expr: recompute != false}

  # per_device_train_batch_size is then the batch of all the workers together, although the Trainer
  # still counts it as each worker's in its log and in DeepSpeed's settings.
  split_batches:
    when: ${accelerator_config.split_batches} or ${split_batches}
    run_cmd:
      micro_batch_size: {option: per_device_train_batch_size, expr: mbs * data_parallel_size}
      deepspeed_batch:
        - {file_from: deepspeed, key: train_micro_batch_size_per_gpu, value: auto}
        - {file_from: deepspeed, key: gradient_accumulation_steps, expr: acc_steps}
        - {file_from: deepspeed, key: train_batch_size, value: auto}
    echo:
      micro_batch_size:
        {regex: 'Instantaneous batch size per device = ([\d,]+)', expr: mbs * data_parallel_size}
      global_batch_size: null

tune:
  title: Hugging Face Trainer
  rank: 1
  # A script that declares the flag itself is no Trainer's, and would refuse the others. So would
  # Hydra, and one that fills the Trainer's arguments in code.
  sign: >-
    (${per_device_train_batch_size} or ${script~HfArgumentParser|TrlParser})
    and not ${script~add_argument\(\s*.--per_device_train_batch_size|hydra\.main}
    and not (${script~(TrainingArguments|SFTConfig|DPOConfig)\(\s*(\w+\s*=|\*\*)}
    and not ${script~Parser\([^)]*(TrainingArguments|SFTConfig|DPOConfig)})
  reads:
    micro_batch_size: >-
      ${per_device_train_batch_size:-8}
      // (workers if ${split_batches|accelerator_config.split_batches} else 1)
