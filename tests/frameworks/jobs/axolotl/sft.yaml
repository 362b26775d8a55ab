base_model: model
datasets:
  - {path: data/train.jsonl, ds_type: json, type: chat_template}
dataset_num_proc: 1
sequence_len: 128
output_dir: out
micro_batch_size: 1
gradient_accumulation_steps: 8
gradient_checkpointing: true
max_steps: 6
learning_rate: 1.0e-4
optimizer: adamw_torch
bf16: false
