description: PaddleFormers' cli/launcher.py train CONFIG.yaml, with overrides.
framework: shared/paddle_trainer

variants:
  old_names:
    when: ${tensor_parallel_degree|pipeline_parallel_degree|sharding_parallel_degree} != null
    framework: shared/paddle_degrees
  new_names:
    when: ${tensor_parallel_degree|pipeline_parallel_degree|sharding_parallel_degree} == null
    framework: shared/paddle_sizes
  evaluation:
    when: "${do_eval} or ${evaluation_strategy~steps|epoch}"
    run_cmd:
      # Its pipelines, and all of PaddleFleet's models, evaluate at the micro batch or not at all.
      evaluation_batch:
        {option: per_device_eval_batch_size, expr: mbs, when: "pp > 1 or ${installed:paddlefleet>=0}"}

init:
  command: paddleformers/cli/launcher.py train CONFIG.yaml
  search:
    mp_degree: auto
    pp_degree: auto
    vpp_degree: auto
    sharding_degree: auto
    sharding_stage: auto
    micro_batch_size: auto
    use_recompute: auto
  search_with_experts:
    ep_degree: auto
  search_with_long_sequences:
    cp_degree: auto

tune:
  title: PaddleFormers
  rank: 4
  sign: ${per_device_train_batch_size} and ${script~paddleformers}
  reads:
    _shards: ${sharding~stage} or (${sharding} == null and ${installed:paddleformers>=1.2} != false)
