general: {project: check, run: tiny, seed: 1}
checkpoints: {checkpoints_path: out, checkpoint_interval: 100}
parallelism: {dp: 4, pp: 1, tp: 2, tp_mode: REDUCE_SCATTER}
model:
  init_method: {std: 0.02}
  model_config:
    is_llama_config: true
    num_hidden_layers: 8
    hidden_size: 512
    intermediate_size: 2048
    num_attention_heads: 8
    num_key_value_heads: 8
    vocab_size: 1024
tokenizer: {tokenizer_name_or_path: model}
logging: {iteration_step_info_interval: 10}
tokens: {sequence_length: 256, train_steps: 1000, micro_batch_size: 1, batch_accumulation_per_replica: 8}
optimizer:
  zero_stage: 0
  weight_decay: 0.0
  clip_grad: 1.0
  accumulate_grad_in_fp32: false
  adam_eps: 1.0e-8
  adam_beta1: 0.9
  adam_beta2: 0.95
  torch_adam_is_fused: true
  learning_rate_scheduler:
    {learning_rate: 0.0003, lr_warmup_steps: 10, lr_warmup_style: linear, lr_decay_style: cosine}
data: {dataset: null, seed: 1}
