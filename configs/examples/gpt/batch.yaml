# Four sweeps of the example GPT: two depths, each at two sequence lengths.
#   partune batch configs/examples/gpt/batch.yaml --sweep_dir gpt_sweeps
tuner: tuner.json
command: train.py --num_layers {{num_layers}} --seq_length {{seq_length}}
launch:
  nproc_per_node: 2
  python: /usr/bin/python3
set:
  task_limit: 4
matrix:
  model:
    - {name: shallow, model_cfg.num_layers: 2}
    - {name: deep, model_cfg.num_layers: 4}
  seq_length: [96, 192]

# With these lines, each sweep is a Slurm job on two nodes.
# nodes: 2
# slurm:
#   partition: batch
#   time: "0:20:00"
#   cpus_per_task: 2
#   max_jobs: 2
