description: The names that PaddleFormers gives the degrees, which are those of Megatron.

constraints:
  - require: cp * ep > 1 implies dp == 1
    reason: PaddleFormers takes the ranks of cp and ep from those of sharding
  - require: ep > 1 implies etp in [null, 1] and ep % mp == 0 and sharding * cp * mp % ep == 0
    reason: PaddleFormers does not split experts, and needs mp to divide ep

run_cmd:
  mp_degree:
    - {option: tensor_parallel_degree, value: null}
    - {option: tensor_model_parallel_size}
  pp_degree:
    - {option: pipeline_parallel_degree, value: null}
    - {option: pipeline_model_parallel_size}
  vpp_degree:
    - {option: virtual_pp_degree, value: null}
    - {option: virtual_pipeline_model_parallel_size, value: null}
    - {option: virtual_pipeline_model_parallel_size, when: vpp > 1}
  sharding_degree:
    - {option: sharding_degree, value: null}
    - {option: sharding_parallel_degree, value: null}
    - {option: sharding_parallel_size, expr: sharding * cp}
  sharding_stage:
    - {option: sharding, value: null, when: sharding * cp == 1}
    - {option: sharding, prefix: stage, expr: stage if sharding > 1 else 1, when: sharding * cp > 1}
  cp_degree:
    - {option: context_parallel_degree, value: null}
    - {option: context_parallel_size, value: null}
    - {option: context_parallel_size, when: cp > 1}
  ep_degree:
    - {option: expert_model_parallel_size, value: null}
    - {option: use_expert_parallel, value: null, when: ep == 1}
    - {option: expert_model_parallel_size, when: ep > 1}
    - {option: use_expert_parallel, value: true, when: ep > 1}

# A degree of 1 may be printed as -1.
echo:
  mp_degree: {regex: ' - tensor_model_parallel_size *: (\d+)', expr: mp if mp > 1 else null}
  pp_degree: {regex: ' - pipeline_model_parallel_size *: (\d+)', expr: pp if pp > 1 else null}
  sharding_degree: {regex: ' - sharding_parallel_size *: (\d+)', expr: sharding * cp if sharding * cp > 1 else null}

offers:
  dp_overlap:
    values: [false, true]
    edits: {option: stage1_overlap}
    constraints:
      require: dp_overlap implies sharding > 1 and stage == 1 and pp == 1
      reason: this overlap is for stage 1 without a pipeline
  tp_overlap:
    values: [false, true]
    edits: {option: mp_async_allreduce}
    constraints: {require: tp_overlap implies mp > 1, reason: there is no tensor parallelism to overlap}

variants:
  # The switch `recompute` went a little later than the old names of the degrees.
  recompute_by_granularity:
    when: ${recompute} == null
    constraints:
      require: recompute implies granularity in ['full', null]
      reason: PaddleFormers recomputes whole layers, or modules that each model names
    run_cmd:
      use_recompute:
        - {option: recompute_granularity, value: null, when: recompute != null}
        - {option: recompute_method, value: null, when: recompute != null}
        - {option: recompute_num_layers, value: null, when: recompute != null}
        - {option: recompute_modules, value: null, when: recompute != null}
      recompute_granularity:
        - {option: recompute_granularity, value: full, when: recompute}
        - {option: recompute_method, value: uniform, when: recompute}
        - {option: recompute_num_layers, value: 1, when: recompute}
      refined_recompute: null
  experts_in_parts:
    when: ${moe_subbatch_token_num_before_dispatch} > 0
    constraints:
      require: not recompute
      reason: PaddleFormers refuses full recompute with moe_subbatch_token_num_before_dispatch
  fused_experts:
    when: ${moe_expert_fusion}
    constraints:
      require: num_gpus == 1 or sharding * cp > 1
      reason: PaddleFormers refuses moe_expert_fusion without sharding
