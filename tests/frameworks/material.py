"""A tiny Llama with its tokenizer, and conversations to train it on. Run it in the job's folder."""

import importlib.util
import json
import random
from pathlib import Path

WORDS = "red green blue cat dog bird runs sleeps sings near under over the a".split()
CONFIG = {"model_type": "llama", "architectures": ["LlamaForCausalLM"], "hidden_size": 32,
          "intermediate_size": 64, "num_hidden_layers": 2, "num_attention_heads": 2,
          "num_key_value_heads": 2, "vocab_size": 320, "max_position_embeddings": 128,
          "bos_token_id": 0, "eos_token_id": 1, "pad_token_id": 2, "fuse_rms_norm": False}
TEMPLATE = ("{% for each in messages %}<|im_start|>{{ each.role }}\n{{ each.content }}<|im_end|>\n"
            "{% endfor %}{% if add_generation_prompt %}<|im_start|>assistant\n{% endif %}")


def write_conversations():
    chance = random.Random(1)
    with open("data/train.jsonl", "w") as file:
        for _ in range(2048):
            messages = [{"role": role, "content": " ".join(chance.choices(WORDS, k=6))}
                        for role in ("user", "assistant")]
            print(json.dumps({"messages": messages}), file=file)


def write_tokenizer():
    import tokenizers
    tokenizer = tokenizers.ByteLevelBPETokenizer()
    tokenizer.train_from_iterator([" ".join(WORDS)] * 2, vocab_size=CONFIG["vocab_size"],
                                  special_tokens=["<|im_start|>", "<|im_end|>", "<pad>"])
    tokenizer.save("model/tokenizer.json")
    Path("model/tokenizer_config.json").write_text(json.dumps({
        "tokenizer_class": "PreTrainedTokenizerFast", "bos_token": "<|im_start|>",
        "eos_token": "<|im_end|>", "pad_token": "<pad>", "chat_template": TEMPLATE}))


def write_weights():
    import transformers
    config = transformers.AutoConfig.from_pretrained("model")
    transformers.AutoModelForCausalLM.from_config(config).save_pretrained("model")


Path("data").mkdir(exist_ok=True)
Path("model").mkdir()
Path("model/config.json").write_text(json.dumps(CONFIG))
write_conversations()
if importlib.util.find_spec("tokenizers"):
    write_tokenizer()
if importlib.util.find_spec("torch") and importlib.util.find_spec("transformers"):
    write_weights()
