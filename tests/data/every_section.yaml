# One of each kind of object that a tuner file can hold.
mp_degree: {min: 1, max: 2}
custom_search_dim:
  kernel: {value: [flash, eager], prune: true}
constraints:
  - {require: mp <= 2, reason: no more}
model_cfg: {global_batch_size: auto, num_layers: 4}
metric_cfg: {name: ips, OptimizationDirection: Maximize}
search_algo:
  name: dp_estimation
  estimated_num_gpus: 64
  conversion: {step_time: interval_runtime, comm_bw: [50, 200], model_size_b: 13.7, amp: true}
  sharding_overlap:
    sharding_mp: [args.yaml, overlap, 1, 0]
run_cmd:
  mp_degree: {flag: --mp}
echo:
  mp: {regex: 'mp=(\d+)', expr: mp}
