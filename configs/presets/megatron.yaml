description: Megatron-LM's pretrain_*.py.

dp_degree: auto
rules:
  pads_vocab: true
  uneven_pipeline: true
  uneven_interleaving: true
  interleaves_two_stages: true
constraints:
  - require: dp == 1 or sharding == 1
    reason: Megatron shards over all the replicas or not at all
  - require: recompute implies granularity != 'full_attn'
    reason: Megatron recomputes a whole layer or its core attention
  - require: num_experts > 0 and mp > 1 implies sp
    reason: Megatron needs sequence parallelism to combine experts with mp
  - require: sp implies seq_length % (mp * cp) == 0
    reason: sequence parallelism needs mp x cp to divide the sequence length
  - require: schedule in [null, '1f1b']
    reason: Megatron's only pipeline schedule is 1F1B, plain or interleaved

metric_cfg:
  name: elapsed time per iteration (ms)
  OptimizationDirection: Minimize

output_dir_options: [save, wandb_save_dir, config_logger_dir, logits_save_dir,
                     moe_routing_trace_path, rl_rollout_bank_dir, rl_profile_dir]
checkpoint_options: [load, save]

run_cmd:
  mp_degree:
    - flag: --tensor-model-parallel-size
    - {env: CUDA_DEVICE_MAX_CONNECTIONS, value: 1,
       when: "mp * cp > 1 and not (${use-megatron-fsdp} or ${use-torch-fsdp2} or ${CUDA_DEVICE_MAX_CONNECTIONS})"}
    - {switch: --use-mp-args-from-checkpoint-args, value: false, because: it would undo the layout}
  pp_degree:
    - flag: --pipeline-model-parallel-size
    # The variants below bring these back for the depth that they were written for.
    - {flag: --pipeline-model-parallel-layout, value: null}
    - {switch: --account-for-embedding-in-pipeline-split, value: false}
    - {switch: --account-for-loss-in-pipeline-split, value: false}
    - {flag: --decoder-first-pipeline-num-layers, value: null}
    - {flag: --decoder-last-pipeline-num-layers, value: null}
    - {flag: --decoder-first-pipeline-num-layers, expr: first_stage_layers,
       when: &uneven vpp == 1 and num_layers % pp}
    - {flag: --decoder-last-pipeline-num-layers, expr: last_stage_layers, when: *uneven}
  vpp_degree:
    - {flag: --num-virtual-stages-per-pipeline-rank, value: null}
    - {flag: --num-layers-per-virtual-pipeline-stage, value: null}
    - {flag: --num-layers-per-virtual-pipeline-stage, expr: num_layers // (pp * vpp),
       when: vpp > 1 and num_layers % (pp * vpp) == 0}
    - {flag: --pipeline-model-parallel-layout, expr: pipeline_layout,
       when: &uneven_chunks vpp > 1 and num_layers % (pp * vpp)}
    - {switch: --overlap-param-gather-with-optimizer-step, value: false, when: vpp == 1 or dp > 1,
       because: it needs interleaving and the distributed optimizer}
  micro_batch_size: {flag: --micro-batch-size}
  global_batch_size: {flag: --global-batch-size}
  sharding_degree:
    - {switch: --use-distributed-optimizer, expr: sharding > 1, when: data_parallel_size > 1}
    - &needs_sharding {switch: --overlap-param-gather, value: false, when: dp > 1,
                       because: it needs the distributed optimizer}
    - {<<: *needs_sharding, switch: --fp8-param-gather}
    - {<<: *needs_sharding, switch: --fp4-param-gather}
    - {<<: *needs_sharding, switch: --reuse-grad-buf-for-mxfp8-param-ag}
  use_recompute:
    - {switch: --recompute-activations, value: false, when: recompute != null}
    - {flag: --recompute-granularity, value: null, when: recompute != null}
    - {flag: --recompute-method, value: null, when: recompute != null}
    - {flag: --recompute-num-layers, value: null, when: recompute != null}
  recompute_granularity:
    - {flag: --recompute-granularity, value: selective, when: recompute and granularity == 'core_attn'}
    - {flag: --recompute-granularity, value: full, when: &full recompute and granularity != 'core_attn'}
    - {flag: --recompute-method, value: uniform, when: *full}
    - {flag: --recompute-num-layers, value: 1, when: *full}
  recomputed_percent:
    - {flag: --recompute-method, value: block, when: &some_layers recompute and percent < 100}
    - {flag: --recompute-num-layers, expr: recomputed_layers, when: *some_layers}
  recomputed_modules:
    - {flag: --recompute-modules, value: null, takes_list: true, when: modules != null}
    - {flag: --recompute-modules, value: [layernorm], when: modules == 'cheap'}
    - {flag: --recompute-modules, value: [layernorm, moe_act],
       when: "modules == 'cheap' and ${moe-grouped-gemm}"}
    - {flag: --recompute-modules, value: [layernorm, mla_up_proj],
       when: modules == 'cheap' and kv_lora_rank > 0}
    - {flag: --recompute-modules, value: [layernorm, mla_up_proj, moe_act],
       when: "modules == 'cheap' and kv_lora_rank > 0 and ${moe-grouped-gemm}"}
    - {flag: --recompute-modules, value: [mlp], when: modules == 'mlp'}
    - {flag: --recompute-modules, value: [mlp, moe], when: modules == 'mlp' and num_experts > 0}
  sequence_parallel:
    - switch: --sequence-parallel
    - {switch: --tp-comm-overlap, value: false, when: not sp, because: it needs sequence parallelism}
  cp_degree:
    - {flag: --context-parallel-size, value: null}
    - {flag: --context-parallel-size, when: cp > 1}
  ep_degree:
    - {flag: --expert-model-parallel-size, value: null}
    - {flag: --expert-model-parallel-size, when: ep > 1}
  etp_degree: {flag: --expert-tensor-parallel-size, when: etp != null and num_experts > 0}
  dependent_flags:
    - &ep_overlap
      switch: --overlap-moe-expert-parallel-comm
      value: false
      when: ep == 1 or (pp > 1 and vpp == 1) or (recompute and (granularity != 'core_attn' or modules == 'mlp'))
      because: it needs ep, interleaving in a pipeline, and no recompute of the experts
    - {<<: *ep_overlap, switch: --delay-wgrad-compute}
    - {<<: *ep_overlap, switch: --ep-overlap-early-attn-memory-release}
    - {switch: --defer-embedding-wgrad-compute, value: false, when: pp == 1, because: it needs a pipeline}
    - {switch: --distribute-saved-activations, value: false,
       when: mp == 1 or sp or recompute == false or granularity == 'core_attn',
       because: it needs mp and full recompute without sequence parallelism}

  search_stage:
    steps: {flag: --exit-interval, value: "{trial_steps}"}
    logging: {flag: --log-interval, value: 1}
    batch_ramp: {flag: --rampup-batch-size, value: null, takes_list: true}
    evaluation: {flag: --eval-iters, value: 0}
    saving:
      - {flag: --save, value: null, when: "not ${moe-use-upcycling}"}
      - {flag: --save-params-interval, value: null}
      - {flag: --save-activations-interval, value: null}
      - {flag: --save-tokens-per-expert-interval, value: null}
      - {flag: --save-wgrads-interval, value: null}
      - {flag: --save-dgrads-interval, value: null}
      - {flag: --non-persistent-save-interval, value: null}
      - {flag: --non-persistent-ckpt-type, value: null}
      - {flag: --non-persistent-global-ckpt-dir, value: null}
      - {flag: --non-persistent-local-ckpt-dir, value: null}
      - {flag: --save-retain-interval, value: null}
      - {flag: --result-rejected-tracker-filename, value: null}
      - {switch: --replication, value: false}
      - {switch: --log-progress, value: false}
      - {switch: --ckpt-pg-tensors-cache-create, value: false}
      - {switch: --enable-ft-package, value: false}  # it raises without --save
      - {switch: --adlr-autoresume, value: false}
      # Logits are written by the worker that saves checkpoints.
      - {switch: --async-save, value: false, when: "not ${logits-save-dir}"}
      - {switch: --use-persistent-ckpt-worker, value: false, when: "not ${logits-save-dir}"}
    loading:
      # A command that takes the model's shape from its checkpoint has to keep it.
      - {flag: --load, value: null, when: &starts_anew "not ${use-checkpoint-args|moe-use-upcycling}"}
      - {switch: --finetune, value: true, when: "${use-checkpoint-args|moe-use-upcycling}"}
      - {switch: --exit-on-missing-checkpoint, value: false, when: *starts_anew}
      - {switch: --no-initialization, value: false, when: *starts_anew}
      - {flag: --override-ckpt-iteration, value: null}
      - {flag: --ckpt-step, value: null, when: *starts_anew}
    trackers:
      - {flag: --tensorboard-dir, value: null}
      - {flag: --wandb-project, value: null}
    profiling:
      - {switch: --profile, value: false}
      - {switch: --record-memory-history, value: false}

echo:
  mp_degree: {regex: '^\s*tensor_model_parallel_size \.+ (\d+)', expr: mp}
  pp_degree: {regex: '^\s*pipeline_model_parallel_size \.+ (\d+)', expr: pp}
  cp_degree: {regex: '^\s*context_parallel_size \.+ (\d+)', expr: cp}
  ep_degree: {regex: '^\s*expert_model_parallel_size \.+ (\d+)', expr: ep}
  etp_degree: {regex: '^\s*expert_tensor_parallel_size \.+ (\d+)',
               expr: etp if num_experts > 0 else null}
  micro_batch_size: {regex: '^\s*micro_batch_size \.+ (\d+)', expr: mbs}
  global_batch_size: {regex: '^\s*global_batch_size \.+ (\d+)', expr: global_batch_size}

offers:
  dp_overlap:
    values: [false, true]
    edits:
      - {switch: --overlap-grad-reduce}
      - {switch: --overlap-param-gather, expr: dp_overlap and sharding > 1, when: "not ${use-torch-fsdp2}"}
      - {switch: --overlap-param-gather-with-optimizer-step, value: false, when: not dp_overlap}
    constraints:
      {require: dp_overlap implies data_parallel_size > 1, reason: there are no replicas to overlap}
  tp_overlap:
    values: [false, true]
    edits: {switch: --tp-comm-overlap}
    constraints: {require: tp_overlap implies sp, reason: this overlap needs sequence parallelism}
  ep_overlap: &ep_overlap_knob
    values: [false, true]
    edits:
      - {switch: --overlap-moe-expert-parallel-comm}
      - {switch: --delay-wgrad-compute, value: false, when: not ep_overlap}
      - {switch: --ep-overlap-early-attn-memory-release, value: false, when: not ep_overlap}
      - {switch: --moe-shared-expert-overlap, value: false, when: ep_overlap}
      - {flag: --moe-token-dispatcher-type, value: alltoall,
         when: "ep_overlap and ${moe-token-dispatcher-type} != 'flex'"}
    constraints:
      require: ep_overlap implies ep > 1 and (pp == 1 or vpp > 1) and
        (recompute implies granularity == 'core_attn' and modules != 'mlp')
      reason: this overlap needs ep, interleaving in a pipeline, and no recompute of the experts
  moe_dispatcher:
    values: [alltoall, flex]
    edits: {flag: --moe-token-dispatcher-type, when: num_experts > 0}
    constraints:
      {require: moe_dispatcher == 'flex' implies ep > 1, reason: the flex dispatcher needs ep}
  cuda_graphs:
    values: [false, true]
    edits:
      - {switch: --enable-cuda-graph, value: false}
      - {switch: --external-cuda-graph, value: false}
      - {flag: --cuda-graph-scope, value: null, takes_list: true}
      - {flag: --cuda-graph-impl, map: {false: null, true: transformer_engine}}
      - {flag: --cuda-graph-modules, map: {false: null, true: [attn]}, takes_list: true}
      - {env: NCCL_GRAPH_REGISTER, value: 0, when: cuda_graphs}
    constraints:
      require: cuda_graphs and recompute implies granularity == 'core_attn'
      reason: Megatron does not capture layers that are recomputed whole
  fp8: &fp8_knob
    auto: false  # it changes the numerics
    values: [false, true]
    edits:
      - {flag: --fp8-format, value: null, when: not fp8}
      - {switch: --fp8-param-gather, value: false, when: not fp8}
      - {flag: --fp8-format, value: hybrid, when: "fp8 and not ${fp8-format}"}

variants:
  few_key_value_heads:
    when: ${installed:megatron_core>=0.16}
    rules: {replicates_kv_heads: true}
  distributed_optimizer:
    when: not (${use-torch-fsdp2} or ${use-megatron-fsdp})
    constraints:
      {require: sharding > 1 implies stage == 1, reason: Megatron's distributed optimizer is stage 1}
  needs_distributed_optimizer:
    when: >-
      ${use-precision-aware-optimizer} or ${optimizer-cpu-offload} or ${use-torch-fsdp2} or
      ${use-megatron-fsdp} or ${num-distributed-optimizer-instances} > 1
    sharding_degree: auto
    constraints: {require: dp == 1, reason: the command's optimizer or FSDP flags need sharding}
  torch_fsdp:
    when: ${use-torch-fsdp2}
    sharding_stage: auto
    constraints:
      - {require: sharding > 1 implies stage > 1, reason: FSDP has no stage 1}
      - {require: pp * ep == 1, reason: --use-torch-fsdp2 has no pipeline or expert parallelism}
    run_cmd:
      sharding_degree: {switch: --torch-fsdp2-no-reshard-after-forward, expr: sharding > 1 and stage == 2}
  megatron_fsdp:
    when: ${use-megatron-fsdp}
    sharding_stage: auto
    run_cmd:
      sharding_degree:
        {flag: --data-parallel-sharding-strategy, expr: stage, when: sharding > 1,
         map: {1: optim, 2: optim_grads, 3: optim_grads_params}}

  # The real job keeps its ramp, beside which a schedule allows no --global-batch-size.
  batch_schedule:
    when: ${step-batch-size-schedule}
    constraints:
      require: "${batch_unit:step-batch-size-schedule} % (data_parallel_size * mbs) == 0"
      reason: &ramp the replicas' micro batches must divide the smaller batches of the ramp too
    run_cmd:
      global_batch_size: {flag: --global-batch-size, value: null, when: global_batch_size > 0}
      search_stage:
        batch_ramp:
          - {flag: --step-batch-size-schedule, value: null}
          - {flag: --global-batch-size, expr: global_batch_size}
  batch_ramp:
    when: ${rampup-batch-size} and not ${decrease-batch-size-if-needed}
    constraints: {require: "${rampup-batch-size} % (data_parallel_size * mbs) == 0", reason: *ramp}

  multi_token_prediction:
    when: ${mtp-num-layers}
    run_cmd:
      mtp_layers: {flag: --pipeline-model-parallel-layout, when: *uneven_chunks,
                   expr: "pipeline_layout_without_loss + 'm*' + ${mtp-num-layers} + 'L'"}
  several_mtp_layers:
    when: ${mtp-num-layers} > 1
    offers:
      ep_overlap:
        <<: *ep_overlap_knob
        constraints: {require: not ep_overlap, reason: this overlap allows at most one MTP layer}
  own_layout:
    when: ${pipeline-model-parallel-layout}
    run_cmd:
      own_split:
        - {flag: --pipeline-model-parallel-layout, expr: "${pipeline-model-parallel-layout}",
           when: &same_stages "pp * vpp == ${stages:pipeline-model-parallel-layout} and pp > 1"}
        - {flag: --num-layers-per-virtual-pipeline-stage, value: null, when: *same_stages}
        - {flag: --decoder-first-pipeline-num-layers, value: null, when: *same_stages}
        - {flag: --decoder-last-pipeline-num-layers, value: null, when: *same_stages}
  own_ends:
    when: ${decoder-first-pipeline-num-layers} or ${decoder-last-pipeline-num-layers}
    run_cmd:
      own_split:
        - {flag: --decoder-first-pipeline-num-layers, value: null,
           when: &same_depth "vpp == 1 and pp == ${pipeline-model-parallel-size}"}
        - {flag: --decoder-last-pipeline-num-layers, value: null, when: *same_depth}
        - {flag: --decoder-first-pipeline-num-layers, expr: "${decoder-first-pipeline-num-layers}",
           when: *same_depth}
        - {flag: --decoder-last-pipeline-num-layers, expr: "${decoder-last-pipeline-num-layers}",
           when: *same_depth}
  ends_count_as_layers:
    when: ${account-for-embedding-in-pipeline-split} or ${account-for-loss-in-pipeline-split}
    run_cmd:
      own_split:
        - &evenly
          flag: --pipeline-model-parallel-layout
          value: null
          when: &divides "pp > 1 and (num_layers + (${account-for-embedding-in-pipeline-split} == true) +
                 (${account-for-loss-in-pipeline-split} == true)) % (pp * vpp) == 0"
        - {<<: *evenly, flag: --decoder-first-pipeline-num-layers}
        - {<<: *evenly, flag: --decoder-last-pipeline-num-layers}
        - {<<: *evenly, flag: --num-layers-per-virtual-pipeline-stage}
        - {flag: --num-virtual-stages-per-pipeline-rank, expr: vpp, when: *divides}
        - {switch: --account-for-embedding-in-pipeline-split,
           expr: "${account-for-embedding-in-pipeline-split}", when: *divides}
        - {switch: --account-for-loss-in-pipeline-split, expr: "${account-for-loss-in-pipeline-split}",
           when: *divides}
  hybrid_layers:
    when: (${hybrid-layer-pattern} or ${hybrid-override-pattern}) and not ${hybrid-layer-pattern~\|}
    constraints: {require: vpp == 1, reason: a hybrid model interleaves only as its pattern says}
  hybrid_stages:
    when: ${hybrid-layer-pattern~\|}
    constraints:
      require: pp * vpp == ${stages:hybrid-layer-pattern}
      reason: the bars in --hybrid-layer-pattern fix the number of stages
    run_cmd:
      pp_degree: {flag: --pipeline-model-parallel-size}
      vpp_degree: {flag: --num-layers-per-virtual-pipeline-stage, value: null, when: vpp > 0}

  own_expert_tensors:
    when: ${expert-tensor-parallel-size}
    etp_degree: ${expert-tensor-parallel-size}
    constraints:
      require: (etp == null or num_experts == 0) implies num_gpus % (${expert-tensor-parallel-size} * ep * pp) == 0
      reason: with the command's --expert-tensor-parallel-size, the experts' GPUs do not come out even
  delayed_scaling:
    # Only a command can tell the recipe, so `plan` keeps these candidates.
    when: ${script} and ${fp8-recipe} not in ['tensorwise', 'blockwise', 'mxfp8', 'custom']
    offers:
      fp8:
        <<: *fp8_knob
        constraints:
          require: fp8 and recompute implies modules != 'cheap'
          reason: &delayed with FP8's delayed scaling, Megatron does not recompute norms or expert activations
    variants:
      own_fp8:
        when: ${fp8-format}
        constraints: {require: recompute implies modules != 'cheap', reason: *delayed}
  expert_biases:
    when: ${num-experts} and not (${disable-bias-linear} or ${use-checkpoint-args})
    constraints:
      require: num_experts > 0 implies (etp if etp != null else mp) == 1
      reason: Megatron does not split experts that have biases
  flex_dispatcher:
    when: ${moe-token-dispatcher-type} == 'flex'
    constraints:
      require: ep * (etp if etp != null else mp) > 1
      reason: the command's flex dispatcher needs experts on several GPUs
  layered_context:
    when: ${hierarchical-context-parallel-sizes}
    constraints:
      require: cp == ${context-parallel-size}
      reason: --hierarchical-context-parallel-sizes fixes cp
  blocking_pipeline:
    when: ${no-overlap-p2p-communication}
    constraints:
      require: vpp > 1 implies pp > 2
      reason: with --no-overlap-p2p-communication, interleaving needs more than two stages
  no_pipeline:
    when: ${cpu-offloading-num-layers} or ${hybrid-context-parallel} or ${ckpt-format} == 'torch_dcp'
    constraints:
      require: pp == 1
      reason: CPU offloading, hybrid context parallelism and torch_dcp checkpoints allow no pipeline
  offloaded_activations:
    when: ${cpu-offloading-num-layers}
    constraints: {require: not recompute, reason: Megatron does not both offload and recompute}

init:
  command: pretrain_gpt.py ARGS...
  search:
    mp_degree: auto
    pp_degree: auto
    vpp_degree: auto
    sharding_degree: auto
    micro_batch_size: auto
    use_recompute: auto
    recompute_granularity: [full, core_attn]
    recomputed_percent: auto
  search_with_experts:
    ep_degree: auto
    etp_degree: 1
    recomputed_modules: [cheap, mlp]
  search_with_long_sequences:
    cp_degree: auto

tune:
  title: Megatron-LM
  rank: 2
  sign: >-
    ${micro-batch-size} and (${num-layers|use-checkpoint-args} or ${script~megatron})
    and not ${script~swift.cli|hydra\.main}
  reads:
    num_layers: ${num-layers|encoder-num-layers}
    hidden_size: ${hidden-size}
    intermediate_size: ${ffn-hidden-size}
    num_attention_heads: ${num-attention-heads}
    num_key_value_heads: ${num-query-groups} if ${group-query-attention} else null
    vocab_size: ${vocab-size|padded-vocab-size}
    seq_length: ${seq-length|encoder-seq-length}
    num_experts: ${num-experts}
    experts_per_token: ${moe-router-topk:-2} if ${num-experts} else null
    expert_intermediate_size: ${moe-ffn-hidden-size}
    dense_layers: >-
      null if not ${num-experts} or not ${moe-layer-freq} else ${zeros:moe-layer-freq}
      if ${moe-layer-freq~\[} else num_layers - 1 - (num_layers - 1) // ${moe-layer-freq}
    shared_expert_intermediate_size: ${moe-shared-expert-intermediate-size}
    kv_lora_rank: ${kv-lora-rank:-32} if ${multi-latent-attention} else null
    q_lora_rank: ${q-lora-rank} if ${multi-latent-attention} else null
    qk_rope_head_dim: ${qk-pos-emb-head-dim:-64} if ${multi-latent-attention} else null
    v_head_dim: ${v-head-dim:-128} if ${multi-latent-attention} else null
    head_dim: ${qk-head-dim:-128} if ${multi-latent-attention} else ${kv-channels}
    # A checkpoint may switch on what the command does not.
    gated_mlp: ${swiglu|quick-geglu} if ${use-checkpoint-args} else ${swiglu|quick-geglu:-false}
    tied_embeddings: >-
      false if ${untie-embeddings-and-output-weights} else null if ${use-checkpoint-args} else true
    precision: "'nvfp4' if ${fp4-format} else 'mxfp8' if ${fp8-recipe} == 'mxfp8' and ${fp8-format} else 'fp8' if ${fp8-format} else 'fp16' if ${fp16} else 'bf16' if ${bf16} else null"
    _layout_is_saved: ${use-checkpoint-args} and ${use-mp-args-from-checkpoint-args}
    mp_degree: null if _layout_is_saved else ${tensor-model-parallel-size:-1}
    pp_degree: null if _layout_is_saved else ${pipeline-model-parallel-size:-1}
    cp_degree: ${context-parallel-size}
    ep_degree: ${expert-model-parallel-size}
    etp_degree: ${expert-tensor-parallel-size}
    _layers: num_layers + (${account-for-embedding-in-pipeline-split:-0}) + (${account-for-loss-in-pipeline-split:-0})
    vpp_degree: >-
      ${stages:pipeline-model-parallel-layout} // pp if ${pipeline-model-parallel-layout}
      else _layers // (pp * ${num-layers-per-virtual-pipeline-stage})
      if ${num-layers-per-virtual-pipeline-stage} else ${num-virtual-stages-per-pipeline-rank:-1}
    _replicas: workers // (mp * pp * cp)
    sharding_degree: >-
      _replicas if ${use-distributed-optimizer|use-torch-fsdp2|use-megatron-fsdp} and _replicas else 1
    sharding_stage: >-
      (2 if ${torch-fsdp2-no-reshard-after-forward} else 3) if ${use-torch-fsdp2}
      else 1 if not ${use-megatron-fsdp} else 1 if ${data-parallel-sharding-strategy} == 'optim'
      else 2 if ${data-parallel-sharding-strategy} == 'optim_grads' else 3
    micro_batch_size: ${micro-batch-size}
    global_batch_size: >-
      ${global-batch-size} if ${global-batch-size} or ${step-batch-size-schedule} else mbs * _replicas
    sequence_parallel: mp > 1 and ${sequence-parallel:-false}
    use_recompute: ${recompute-granularity|recompute-activations} != null
    recompute_granularity: "'full' if ${recompute-granularity} == 'full' else 'core_attn' if recompute else null"
    _percent: 100 * ${recompute-num-layers} * pp * vpp // num_layers
    recomputed_percent: _percent if ${recompute-method} == 'block' and _percent >= 1 and _percent < 100 else null
    planned_steps: ${train-iters} if ${train-iters} else ${train-samples} // global_batch_size
  notes:
    - when: not ${global-batch-size|step-batch-size-schedule} and global_batch_size == mbs * _replicas
      reason: >-
        the command has no --global-batch-size, and Megatron never takes one from a checkpoint. It
        then uses one micro batch for each replica, so every candidate gets that global batch. If
        you meant another, add --global-batch-size to the command
  search:
    sequence_parallel: [true]
