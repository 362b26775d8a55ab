# What the names of settings usually mean. A name only proposes: the trials decide.
#
# `names` is an RE2 pattern for the end of a dotted name, in small letters with underscores. A name
# that starts with no_ or disable_ means the opposite of the rest. `values` run from the slowest, and
# are [false, true] unless given. `when`, `reversed`, `changes` and each of `needs` are formulas, which
# may use on_cpu, workers, has_layout, has_fp8, streams, has_batch_norm and waits_for_restarts. `suits` is an
# expression over the candidate. search/space/knob.h explains `part`, `chance`, `gain`, `doubt`, `risk`,
# `start_up_s` and `memory`.

not_of_training: '(^|[._])(val|valid|validation|eval|evaluation|test|predict|infer|teacher)([._]|$)|(^|\.)(rollout|ref)[._]|_rollout_(micro_)?batch'

# A setting may be tried as the micro batch or the accumulation just because it has the measured
# value. These are not, since most of them could take a trial to devices that are not the job's.
never_guessed: 'gpu|device|cuda|card|rank|node|proc|world|seed|epoch'

# The flag of a parser whose words KEY=VALUE overrule a Python config file.
takes_overrides: cfg_options

# The planned steps, where no trainer tells them. They price a search, and a rehearsal lowers them.
length: 'max_(train_)?(steps?|iters?|iterations?|updates?)|(total|(num_|total_)?train(ing)?)_(steps|iters|iterations)|^(num_|n_)?(iters|iterations)|^steps'

batch:
  micro: '(\w+_)?micro_?(train_)?(batch|bs|bsz)(_size)?(_per_(gpu|device))?|mbs'
  micro_or_total: '(per_(device|gpu)_|device_|local_)?(train_)?(batch(_?size)?|bsz?)(_per_\w+|_train(ing)?)?|samples_per_gpu'
  accumulation: '(num_|n_)?((grad|gradient)_?)?acc(u|um\w*)?(_grad)?(_(steps?|iters?|batches|counts|freq|every))?|gas|update_freq'
  total: '(global|total|effective|train|\w*mini)_(train_)?batch(_size)?|gbs'
  knob: {part: batch, chance: 0.9, gain: 0.2, doubt: 0.7, risk: 0.3, memory: 1, changes: "'batch_norm' if has_batch_norm else null"}

knobs:
  loader_workers:
    names: '(\w*loader_|data_|train_)?(num_|n_)?(data(loader)?_)?workers(_per_gpu|_\w*loader|_train(ing)?)?|worker_num'
    values: [0, 2, 4, 8, 16]
    reversed: waits_for_restarts
    part: data
    chance: 0.9
    doubt: 0.6
    risk: 0.05
    changes: "'order' if streams else null"  # each worker may get the whole stream
  prefetch:
    names: '(dataloader_)?prefetch_factor'
    values: [2, 4]
    part: data
    chance: 0.1
  pinning:
    names: '(dataloader_)?pin_mem(ory)?'
    when: not on_cpu
    gain: 0.03
    doubt: 0.7
    risk: 0.02
  recompute:
    names: '(use_|enable_)?((gradient|grad|activation|act)_(checkpointing|checkpoint|ckpt|cp)|recompute)|checkpoint_activations|use_checkpoint(ing)?|with_cp'
    when: not has_layout
    values: [true, false]
    chance: 0.95
    gain: 0.25
    doubt: 0.4
    risk: 0.4
    memory: 1
  token_budget:  # of a micro batch, where the script splits each batch by its tokens
    names: '(\w+_)?max_token_len_per_gpu'
    when: ${option:use_dynamic_bsz}
    values: [8192, 16384, 32768, 65536]
    chance: 0.8
    gain: 0.15
    doubt: 0.7
    risk: 0.3
    memory: 1
  attention:
    names: '_?(attn|attention)_(implementation|impl)'
    values: [eager, sdpa, flash_attention_2, flash_attention_3]
    unset: sdpa
    needs:
      flash_attention_2: not on_cpu and ${installed:flash_attn}
      flash_attention_3: has_fp8 and ${installed:flash_attn_3}
    chance: 0.8
    doubt: 0.7
    memory: -1
  flash_attention:
    names: '(use_|enable_)?flash(_attn|_attention)?_?2?'
    when: not on_cpu and (${installed:flash_attn} or ${installed:paddlepaddle_gpu})
    chance: 0.8
    doubt: 0.7
    gain: 0.15
    memory: -1
  xformers:
    names: '(use_|enable_)?xformers(_memory_efficient)?(_attention)?'
    when: not on_cpu and ${installed:xformers}
    chance: 0.3
    memory: -1
  liger:
    names: '(use_|enable_)liger(_kernel)?'
    when: not on_cpu and ${installed:liger_kernel}
    chance: 0.9
    doubt: 0.7
    gain: 0.15
    risk: 0.2
    memory: -1
  fused_loss:
    names: 'cross_entropy_loss_fusion|(use_)?(fused_(linear_)?|cut_)cross_entropy|liger_fused_linear_cross_entropy'
    when: not on_cpu
    gain: 0.05
    risk: 0.2
    memory: -1
  optimizer:
    names: 'optim(izer)?'
    when: &can_fuse ${installed:torch>=2.4} or (not on_cpu and ${installed:torch>=2.0})
    values: [adamw_torch, adamw_torch_fused]
    part: optimizer
    chance: 0.8
    doubt: 0.7
    gain: 0.03
    risk: 0.02
  fused_optimizer:
    names: '(use_)?fused(_adamw?|_optim(izer)?)?'
    when: *can_fuse
    part: optimizer
    chance: 0.8
    doubt: 0.7
    gain: 0.03
    risk: 0.02
  compile:
    names: '(use_)?(torch_?)?compile(_model|\.enabled?)?'
    when: ${installed:torch>=2.0}
    chance: 0.7
    gain: 0.15
    risk: 0.25
    start_up_s: 60
  channels_last:
    names: '(use_)?channels?_last'
    chance: 0.6
    gain: 0.15
  cudnn_benchmark:
    names: 'cudnn[._]benchmark'
    when: not on_cpu
  overlap_of_replicas:
    names: 'overlap_grad_reduce|overlap_comm'
    part: communication
    when: workers > 1 and not on_cpu
    chance: 0.7
    gain: 0.06
  overlap_of_tensors:
    names: 'tp_comm_overlap'
    part: communication
    when: not on_cpu and has_layout
    suits: mp > 1
    risk: 0.4
  expert_kernel:
    names: 'moe_grouped_gemm|moe_permute_fusion'
    when: not on_cpu and ${num_experts|model.num_moe_experts} > 0
    chance: 0.8
    doubt: 0.7
    risk: 0.2
  experts_implementation:
    names: 'experts_implementation'
    when: has_fp8
    values: [eager, grouped_mm]
    chance: 0.8
    doubt: 0.7
    gain: 0.2
  resharding:
    names: '(fsdp_)?reshard_after_forward'
    when: workers > 1 and not has_layout
    values: [true, false]
    risk: 0.3
    memory: 1
  zero_stage:
    names: 'zero_?stage'
    when: workers > 1 and not has_layout
    values: [1, 2, 3]
    reversed: 'true'
    chance: 0.8
    doubt: 0.7
    risk: 0.3
    memory: 1
  buckets:
    names: '(reduce|allgather)_bucket_size'
    when: workers > 1 and not on_cpu
    values: [50000000, 200000000, 500000000]
    chance: 0.3
    gain: 0.04
    memory: 1
  offload_device:
    names: 'offload_(optimizer|param)\.device'
    values: [cpu, none]
    when: not on_cpu
    chance: 0.95
    gain: 0.5
    doubt: 0.5
    risk: 0.5
    memory: 1
  offload:
    names: '(fsdp_|enable_)?(cpu|param|optimizer|activation)_offload(ing)?|(fsdp_)?offload_params|(adam_)?offload'
    values: [true, false]
    when: not on_cpu
    chance: 0.95
    gain: 0.4
    doubt: 0.5
    risk: 0.5
    memory: 1
  expandable_segments:
    variable: PYTORCH_CUDA_ALLOC_CONF
    when: not on_cpu and ${installed:torch>=2.1} and not (${PYTORCH_CUDA_ALLOC_CONF} or ${PYTORCH_ALLOC_CONF})
    values: [unset, "expandable_segments:True"]
    unset: unset
    part: memory
    memory: -1

  length_grouping: {names: 'group_by_length', part: padding, changes: "'order'"}
  sampling:
    names: 'train_sampling_strategy'
    values: [random, group_by_length]
    part: padding
    changes: "'order'"
  packing: {names: '(sample_|use_)?(packing|packed)', part: padding, changes: "'order'"}
  tf32: {names: '(allow_|use_)?tf32', when: "not on_cpu and not (${bf16} or ${fp16})", unset: false, changes: "'numerics'"}
  half_precision: {names: '(use_)?(bf16|amp)', when: "not on_cpu and not ${fp16}", changes: "'numerics'"}
  fp8:
    names: '(use_|enable_)?(fp8|float8_linear)'
    when: has_fp8 and (${installed:torchao} or ${installed:transformer_engine})
    changes: "'numerics'"
