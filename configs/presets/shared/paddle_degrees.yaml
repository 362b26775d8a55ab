description: The names that PaddleNLP and the first releases of PaddleFormers give the degrees.

constraints:
  - require: ep == 1
    reason: the paddlenlp preset does not pass ep_degree

run_cmd:
  mp_degree: {option: tensor_parallel_degree}
  pp_degree: {option: pipeline_parallel_degree}
  vpp_degree:
    - {option: virtual_pp_degree, value: null}
    - {option: virtual_pp_degree, when: vpp > 1}
  sharding_degree:
    - {option: sharding_parallel_degree}
    - {option: sharding_degree, value: null}  # an old name, of which the larger would count
  sharding_stage:
    - {option: sharding, value: null, when: sharding == 1}
    - {option: sharding, prefix: stage, when: sharding > 1}
  cp_degree:
    - {option: context_parallel_degree, value: null}
    - {option: context_parallel_degree, when: cp > 1}

# A degree of 1 may be printed as -1.
echo:
  mp_degree: {regex: ' - tensor_parallel_degree *: (\d+)', expr: mp if mp > 1 else null}
  pp_degree: {regex: ' - pipeline_parallel_degree *: (\d+)', expr: pp if pp > 1 else null}
  sharding_degree: {regex: ' - sharding_parallel_degree *: (\d+)', expr: sharding if sharding > 1 else null}

variants:
  own_experts:
    when: ${expert_parallel_degree} > 1
    constraints:
      require: "dp == 1 and num_gpus % (pp * ${expert_parallel_degree}) == 0 and (sharding == 1
                or sharding * pp * ${expert_parallel_degree} % num_gpus == 0)"
      reason: the command's expert_parallel_degree needs sharding that it divides, and no plain replicas
