"""Fine-tunes a small Llama with Hugging Face's Trainer, on texts of very different lengths."""

import random
from dataclasses import dataclass

import torch
import transformers


@dataclass
class ModelArguments:
    attn_implementation: str = "eager"
    lora_r: int = 0


class Counter(transformers.TrainerCallback):
    def on_step_end(self, args, state, control, **others):
        print(f"step {state.global_step}", flush=True)


def pad(rows):
    ids = torch.nn.utils.rnn.pad_sequence([torch.tensor(row["input_ids"]) for row in rows], True)
    return {"input_ids": ids, "attention_mask": (ids != 0).long(),
            "labels": ids.masked_fill(ids == 0, -100)}


parser = transformers.HfArgumentParser((ModelArguments, transformers.TrainingArguments))
options, arguments = parser.parse_args_into_dataclasses()
transformers.set_seed(0)
model = transformers.LlamaForCausalLM(transformers.LlamaConfig(
    vocab_size=500, hidden_size=64, intermediate_size=192, num_hidden_layers=2,
    num_attention_heads=4, attn_implementation=options.attn_implementation))
if options.lora_r:
    import peft
    model.enable_input_require_grads()
    model = peft.get_peft_model(model, peft.LoraConfig(r=options.lora_r, task_type="CAUSAL_LM"))
lengths = [min(160, 4 + int(random.lognormvariate(3, 0.8))) for _ in range(320)]
rows = [{"input_ids": random.choices(range(1, 500), k=length)} for length in lengths]
trainer = transformers.Trainer(model, arguments, pad, rows, callbacks=[Counter()])
trainer.train()
trainer.save_model()
