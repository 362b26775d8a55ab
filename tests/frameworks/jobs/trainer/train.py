"""An ordinary script for Hugging Face's Trainer."""

import os
import sys
from dataclasses import dataclass

import torch
import transformers


@dataclass
class ModelArguments:
    model_name_or_path: str


parser = transformers.HfArgumentParser((ModelArguments, transformers.TrainingArguments))
options, arguments = parser.parse_args_into_dataclasses()
model = transformers.AutoModelForCausalLM.from_pretrained(options.model_name_or_path)
rows = [{"input_ids": row, "labels": row} for row in torch.randint(300, (2048, 16))]
trainer = transformers.Trainer(model, arguments, train_dataset=rows, eval_dataset=rows[:16])
trainer.train()
trainer.save_model()
trainer.accelerator.wait_for_everyone()
sys.stdout.flush()
os._exit(0)  # gloo's threads sometimes abort while the interpreter shuts down
