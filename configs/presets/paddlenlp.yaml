description: PaddleNLP's Trainer, with a JSON file or with flags.
framework: shared/paddle_trainer

variants:
  old_names:
    when: >-
      ${tensor_model_parallel_size|pipeline_model_parallel_size|sharding_parallel_size} == null
      and ${context_parallel_size|expert_model_parallel_size} == null
    framework: shared/paddle_degrees
  new_names:
    when: >-
      ${tensor_model_parallel_size|pipeline_model_parallel_size|sharding_parallel_size} != null
      or ${context_parallel_size|expert_model_parallel_size} != null
    framework: shared/paddle_sizes
  # The scripts in llm/ add these options, which TrainingArguments itself lacks.
  plain_arguments:
    when: >-
      ${script~PdArgumentParser} and ${recompute_granularity|virtual_pp_degree} == null
      and not ${script~recompute_granularity|llmmetaclass|LlmMetaConfig|[A-Z][A-Z]+Config}
    constraints:
      require: vpp == 1 and (recompute implies granularity in ['full', null])
      reason: the script takes neither virtual_pp_degree nor recompute_granularity
    run_cmd: {recompute_granularity: null}

init:
  command: run_pretrain.py ARGS.json
  search:
    mp_degree: auto
    pp_degree: auto
    vpp_degree: auto
    sharding_degree: auto
    sharding_stage: auto
    micro_batch_size: auto
    use_recompute: auto
    recompute_granularity: auto
  search_with_long_sequences:
    cp_degree: auto

tune:
  title: PaddleNLP
  rank: 3
  sign: ${per_device_train_batch_size} and (${script~paddlenlp} or ${tensor_parallel_degree|sharding_parallel_degree})
