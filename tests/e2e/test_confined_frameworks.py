"""The real Trainer, Lightning and Paddle, with loader workers and saving, do not notice a view."""

import pytest

import pytorch2
import real_paddle
from confined import Restricted

# Each saves over the user's checkpoint, loads what it saved, and only then prints its metric.
ENDING = """
    with open(os.environ["NOTES"], "a") as notes:
        print(*sorted(os.listdir("ckpt")), file=notes)
    print("".join(f"step {step} images/s: 100\\n" for step in range(1, 13)), flush=True)
    os._exit(0)  # gloo's threads sometimes abort while the interpreter shuts down
"""
TRAINER = """
import os, torch, transformers
if __name__ == "__main__":
    model = transformers.GPT2LMHeadModel(transformers.GPT2Config(
        n_embd=16, n_head=2, n_layer=1, n_positions=8, vocab_size=32))
    rows = [{"input_ids": row, "labels": row} for row in torch.randint(32, (64, 8))]
    trainer = transformers.Trainer(model, transformers.TrainingArguments(
        "ckpt", use_cpu=True, ddp_backend="gloo", max_steps=6, save_steps=2, save_total_limit=1,
        dataloader_num_workers=2, per_device_train_batch_size=2), train_dataset=rows)
    trainer.train()
    trainer.save_model()
    trainer.accelerator.wait_for_everyone()
    again = transformers.GPT2LMHeadModel.from_pretrained("ckpt")
    assert torch.equal(again.lm_head.weight, model.lm_head.weight)
"""
LIGHTNING = """
import os, lightning, torch
from lightning.pytorch.callbacks import ModelCheckpoint
class Model(lightning.LightningModule):
    def __init__(self):
        super().__init__()
        self.layer = torch.nn.Linear(8, 1)
    def training_step(self, batch, index):
        return self.layer(batch).square().mean()
    def configure_optimizers(self):
        return torch.optim.SGD(self.parameters(), 0.01)
if __name__ == "__main__":
    model = Model()
    saver = ModelCheckpoint("ckpt", "model", every_n_train_steps=2, enable_version_counter=False)
    lightning.Trainer(accelerator="cpu", devices=2, strategy="ddp", max_steps=6, callbacks=[saver],
                      enable_progress_bar=False).fit(model, torch.utils.data.DataLoader(
                          torch.ones(64, 8), 2, num_workers=2, multiprocessing_context="spawn"))
    again = Model.load_from_checkpoint("ckpt/model.ckpt")
    assert torch.equal(again.layer.weight, model.layer.weight)
"""
PADDLE = """
import os, numpy, paddle
class Rows(paddle.io.Dataset):
    def __len__(self):
        return 24
    def __getitem__(self, index):
        return numpy.full(8, index / 24, "float32")
if __name__ == "__main__":
    paddle.distributed.init_parallel_env()
    model = paddle.DataParallel(paddle.nn.Linear(8, 1))
    optimizer = paddle.optimizer.SGD(0.01, parameters=model.parameters())
    for batch in paddle.io.DataLoader(Rows(), batch_size=4, num_workers=2):
        model(batch).square().mean().backward()
        optimizer.step()
        optimizer.clear_grad()
    if paddle.distributed.get_rank() == 0:
        paddle.save(model.state_dict(), "ckpt/model.pdparams")
    paddle.distributed.barrier()
    assert (paddle.load("ckpt/model.pdparams")["weight"] == model.state_dict()["weight"]).all()
"""


@pytest.fixture
def user():
    runner = Restricted(user_id=None)  # another user could not reach the environments
    yield runner
    runner.close()


@pytest.mark.parametrize("script, need, prefix, saved", [
    (TRAINER, pytorch2.need_pytorch2, pytorch2.PREFIX, "checkpoint-6"),
    (LIGHTNING, pytorch2.need_pytorch2, pytorch2.PREFIX, "model.ckpt"),
    (PADDLE, real_paddle.need_paddle, real_paddle.PREFIX, "model.pdparams"),
], ids=["trainer", "lightning", "paddle"])
def test_a_trial_trains_saves_and_loads(user, script, need, prefix, saved):
    need()
    user.write("train.py", script + ENDING)
    for name in ("checkpoint-1/weights", "model.safetensors", "model.ckpt", "model.pdparams"):
        user.write(f"ckpt/{name}", "real")
    before = user.users_files("torchinductor")
    result = user.run("tune", "--framework", "none", "--vary_env", "SEED=1,2", "--task_limit", 1,
                      "--metric", "images/s", "--", "SEED=1", user.binary, "launch", "--python",
                      prefix / "bin/python", "--nproc_per_node", 2, "train.py", timeout_s=600)
    assert "Thrown away with trial 1: " in result.stderr and saved in result.stderr
    assert user.notes() and all(saved in listing.split() for listing in user.notes())
    assert user.users_files("torchinductor") == before
