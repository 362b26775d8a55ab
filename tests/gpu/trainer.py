"""A script for Hugging Face's Trainer, with a small Llama of random weights."""

import torch
import transformers

arguments, = transformers.HfArgumentParser(
    transformers.TrainingArguments).parse_args_into_dataclasses()
width, length = (32, 16) if arguments.use_cpu else (512, 256)
model = transformers.LlamaForCausalLM(transformers.LlamaConfig(
    vocab_size=1000, hidden_size=width, intermediate_size=4 * width, num_hidden_layers=4,
    num_attention_heads=4))
rows = [{"input_ids": row, "labels": row} for row in torch.randint(1000, (4096, length))]
trainer = transformers.Trainer(model, arguments, train_dataset=rows)
trainer.train()
trainer.save_model()
