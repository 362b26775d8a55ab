"""The lightning preset against real Lightning, on two CPU workers."""

from pytorch2 import PREFIX, need_pytorch2
from tuner_files import tuner_file

# Everything harmful is in the code, where no argument can reach it.
SCRIPT = """
import argparse, os, pathlib, time, lightning, torch
from lightning.pytorch.callbacks import LearningRateMonitor, ModelCheckpoint
from lightning.pytorch.loggers import CSVLogger
import on_my_path

parser = argparse.ArgumentParser()
parser.add_argument("--batch_size", type=int)
parser.add_argument("--accumulate_grad_batches", type=int)
args = parser.parse_args()

class Model(lightning.LightningModule):
    def __init__(self):
        super().__init__()
        torch.manual_seed(0)
        self.layer = torch.nn.Linear(8, 1)
    def training_step(self, batch, index):
        time.sleep(0.02)
        if args.batch_size == 4:
            raise RuntimeError("DefaultCPUAllocator: can't allocate memory")
        self.log("loss", loss := self.layer(batch).square().mean())
        return loss
    def configure_optimizers(self):
        return torch.optim.SGD(self.parameters(), 0.01)
    def on_train_end(self):
        pathlib.Path("real/pushed").touch()

logger = CSVLogger("real")
logger.log_hyperparams(vars(args))
logger.save()
trainer = lightning.Trainer(
    accelerator="cpu", devices=2, strategy="ddp", max_epochs=1, default_root_dir="real",
    accumulate_grad_batches=args.accumulate_grad_batches, log_every_n_steps=1,
    logger=logger,
    callbacks=[ModelCheckpoint("real", every_n_train_steps=1), LearningRateMonitor()])
try:
    trainer.fit(Model(), torch.utils.data.DataLoader(torch.ones(320, 8), args.batch_size))
finally:
    pathlib.Path("real/uploaded").touch()
"""


def test_trials_time_whole_steps_and_leave_the_real_output_alone(partune):
    need_pytorch2()
    partune.writable = []
    partune.write("fit.py", SCRIPT)
    partune.write("library/on_my_path.py", "")
    partune.write("library/sitecustomize.py", "print(\"the user's sitecustomize\")")
    checkpoint = partune.write("real/last.ckpt", "not to be replaced")
    partune.write("tuner.json", tuner_file(
        framework="lightning", micro_batch_size=[2, 4, 8], early_stop=False, long_trial_steps=20,
        search_algo={"name": "random", "run_off": False}))
    result = partune.run("launch", "--python", PREFIX / "bin" / "python", "--nproc_per_node", 2,
                         "--auto_tuner_json", "tuner.json", "fit.py", "--batch_size", 4,
                         "--accumulate_grad_batches", 2, env={"PYTHONPATH": "library"},
                         timeout_s=600)
    assert "warning" not in result.stderr
    assert list(checkpoint.parent.iterdir()) == [checkpoint]
    report = partune.json("report", "tuner.db", "--format", "json")
    assert sorted(trial["outcome"] for trial in report["trials"]) == ["ok", "ok", "oom"]
    assert checkpoint.read_text() == "not to be replaced"
    seen = {trial["config"]["micro_batch_size"]: trial for trial in report["trials"]}
    assert seen[2]["probe"]["samples_per_step"] == seen[8]["probe"]["samples_per_step"] == 16
    assert seen[2]["score"] <= 16 / (4 * 0.02) and seen[2]["score"] < seen[8]["score"] <= 16 / 0.02
    assert report["best"]["config"]["micro_batch_size"] == 8
    logs = [(partune.folder / trial["log_dir"] / "workerlog.0").read_text()
            for trial in report["trials"] if trial["score"]]
    assert all("the user's sitecustomize" in log for log in logs)
