"""An ordinary script for PaddleNLP's Trainer, with its plain TrainingArguments."""

from dataclasses import dataclass

import numpy
from paddlenlp.trainer import PdArgumentParser, Trainer, TrainingArguments
from paddlenlp.transformers import LlamaConfig, LlamaForCausalLM


@dataclass
class ModelArguments:
    model_name_or_path: str


parser = PdArgumentParser((ModelArguments, TrainingArguments))
options, arguments = parser.parse_args_into_dataclasses()
config = LlamaConfig.from_pretrained(options.model_name_or_path)
config.recompute, config.use_cache = arguments.recompute, False
rows = [{"input_ids": row, "labels": row} for row in numpy.random.randint(300, size=(2048, 16))]
trainer = Trainer(LlamaForCausalLM(config), args=arguments, train_dataset=rows)
trainer.train()
trainer.save_model()
