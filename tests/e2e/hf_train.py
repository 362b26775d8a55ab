"""An ordinary script for Hugging Face's Trainer: a tiny model from a config, on random tokens."""

import sys

import torch
import transformers

parser = transformers.HfArgumentParser(transformers.TrainingArguments)
if sys.argv[1].endswith(".json"):
    arguments, = parser.parse_json_file(sys.argv[1])
else:
    arguments, = parser.parse_args_into_dataclasses()

config = transformers.AutoConfig.from_pretrained("model")
rows = torch.randint(config.vocab_size, (256, 16))
trainer = transformers.Trainer(
    model=transformers.AutoModelForCausalLM.from_config(config), args=arguments,
    train_dataset=[{"input_ids": row, "attention_mask": torch.ones_like(row), "labels": row}
                   for row in rows])
trainer.train(resume_from_checkpoint=arguments.resume_from_checkpoint)
trainer.save_model()
