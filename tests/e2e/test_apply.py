"""`partune apply`: the patched files are compared whole, and the patched job is run."""

import json
import os
import re
import shutil
import subprocess

import pytest

from pytorch2 import PREFIX, need_pytorch2

DB = "sweep/tune.db"
FASTER = "--vary workers=2,8"


class Project:
    def __init__(self, tuning):
        self.tuning = tuning
        self.folder = tuning.folder
        self.write = tuning.partune.write
        declaration = '# add_argument("--amp", action="store_true")\n'
        self.write("train.py", self.read("train.py") + declaration)

    def tune(self, flags=FASTER, command="bash go.sh", **options):
        self.tuning.run(f"--metric images/s {flags} -- {command}", **options)

    def apply(self, *flags, **options):
        return self.tuning.partune.run("apply", DB, *flags, **options)

    def read(self, name="go.sh"):
        return (self.folder / name).read_bytes().decode()

    def patched(self, script, flags=FASTER, command="bash go.sh"):
        """The script after --write, which must then have nothing left to do."""
        self.write("go.sh", script)
        self.tune(flags, command)
        self.said = self.apply("--write").stderr
        assert self.apply().stdout == ""
        return self.read()

    def argv_of(self, line):
        self.tuning.shell(line)
        return self.tuning.runs()[-1]["argv"]


@pytest.fixture
def project(tuning):
    return Project(tuning)


def marked(text):
    """Before and after, from a text with «old|new» in it."""
    return [re.sub(r"«([^|»]*)\|([^»]*)»", side, text) for side in [r"\1", r"\2"]]


SCRIPTS = {
    "variable": "# W=2 was slow\nN=2\nW=«2|8»  # loaders\npython3 train.py --workers $W --n $N\n",
    "default": 'W=${W:-«2|8»}\nX="$W"\nexport X\npython3 train.py --workers="${X}"',
    "array": 'ARGS=(\n  --workers «2|8»  # ours\n)\npython3 train.py "${ARGS[@]}"\n',
    "branch": "if [ $BIG ]; then W=2; else W=«2|8»; fi\npython3 train.py --workers $W\n"
              "python3 evaluate.py --workers 2\n",
    "shared": "W=2\npython3 train.py --workers «$W|8» --lr 0.$W\n",
    "computed": "W=«$((1 + 1))|8»\npython3 train.py --workers $W\n",
    "dated": "W=«2|8»\nexport PORT=$RANDOM$RANDOM\n"
             "python3 train.py --workers $W --tag $(date +%s%N)\n",
}


@pytest.mark.parametrize("name", SCRIPTS)
def test_a_value_changes_where_the_script_gives_it(project, name):
    before, after = marked(SCRIPTS[name])
    assert project.patched(before) == after


SWITCHES = {
    "continued": "python3 train.py \\\n    --workers 2« | \\\n    --amp »| cat\n",
    "array": 'A=(\n  --workers 2  # ours\n)\npython3 train.py «|--amp »"${A[@]}"\n',
    "condition": 'AMP=«false|true»\nif $AMP; then\n  A=--amp\nfi\npython3 train.py $A\n',
}


def test_a_script_that_makes_its_folder_is_checked_in_a_view_of_its_own(project):
    (project.folder / "runs").mkdir()
    script = "set -e\nmkdir -p runs/a\npython3 train.py --workers {}\n"
    assert project.patched(script.format(2)) == script.format(8)


@pytest.mark.parametrize("name", SWITCHES)
def test_a_switch_is_added(project, name):
    before, after = marked(SWITCHES[name])
    assert project.patched(before, "--vary amp=true,false") == after


@pytest.mark.parametrize("text", ["python3 train.py \\\n«  --amp \\\n|»  --workers 2\n",
                                  "python3 train.py --workers 2« \\\n  --amp|»\necho done\n",
                                  'A=(--workers 2« "--amp"|»)\npython3 train.py "${A[@]}"\n'])
def test_a_switch_is_removed(project, text):
    before, after = marked(text)
    project.write("train.py", project.read("train.py").replace("1.5 if", "0.5 if"))
    assert project.patched(before, "--vary amp=true,false") == after


def test_the_last_lines_of_a_command_go_without_leaving_a_backslash(project):
    before, after = marked("python3 train.py \\\n  --workers 2« \\\n  --amp \\\n  --zero|»\n\n")
    code = project.read("train.py").replace("1.5 if", "0.5 if")
    project.write("train.py", code.replace("for step", "speed /= 1 + ('zero' in settings)\n"
                                           "for step"))
    assert project.patched(before, "--vary amp=true,false --vary zero=true,false") == after


def test_a_tool_or_wrapper_keeps_its_line(project):
    project.write("a.json", '{"loader": {"workers": 2}}')
    project.tune("--vary loader.workers=2,8 --vary_env BOOST=1,3", "nice python3 train.py a.json")
    assert project.apply("--write").stderr.endswith("  BOOST=3 nice python3 train.py a.json\n")
    assert project.read("a.json") == '{"loader": {"workers": 8}}'


def test_a_variable_is_exported_below_the_schedulers_lines(project):
    before, after = marked("#!/bin/bash\n#SBATCH --nodes 1\n«|export BOOST=3\n»true &&\n"
                           "  python3 train.py\n")
    assert project.patched(before, "--vary_env BOOST=0.5,3") == after


PRESET = """
dp_degree: auto
micro_batch_size: [2, 8]
run_cmd:
  micro_batch_size: {flag: --workers}
  gradient_accumulation_steps: {flag: --acc}
"""


@pytest.mark.parametrize("lines", ["GLOBAL=8\nMICRO=«2|8»\nACC=$((GLOBAL / MICRO))",
                                   "MICRO=«2|8»\nACC=«4|1»\nGLOBAL=$((MICRO * ACC))"])
def test_the_scripts_own_arithmetic_stays(project, lines):
    project.write("lab.yaml", PRESET)
    before, after = marked(f"{lines}\npython3 train.py --workers $MICRO --acc $ACC --all $GLOBAL "
                           "--output_dir out/mb$MICRO\n")
    assert project.patched(before, "--framework lab.yaml --global_batch_size 8") == after
    assert "--output_dir out/mb2 -> out/mb8" in project.said


def test_a_file_that_the_script_writes_changes_through_the_script(project):
    before, after = marked('W=«2|8»\nF=$(mktemp --suffix .json)\ncat > $F <<EOF\n{"loader": {\n'
                           '  «|"amp": true,\n  »"workers": $W\n}}\nEOF\n'
                           "python3 train.py --config $F\n")
    flags = "--vary loader.workers=2,8 --vary loader.amp=false,true"
    assert project.patched(before, flags) == after


@pytest.mark.parametrize("name, text, command", [
    ("env/vars.sh", "W=«2|8»\n", "bash go.sh"),
    ("Makefile", "W ?= «2|8»\nall:\n\tpython3 train.py --workers $(W)\n", "make")])
def test_other_files_on_the_way_to_the_job_are_followed(project, name, text, command):
    before, after = marked(text)
    project.write(name, before)
    script = ". env/vars.sh\npython3 train.py --workers $W\n"
    assert project.patched(script, command=command) == script
    assert project.read(name) == after


@pytest.mark.parametrize("command", ["W=«2|8» bash go.sh", "bash go.sh «2|8»",
                                     "python3 train.py --workers «2|8»"])
def test_what_is_typed_is_printed_anew(project, command):
    before, after = marked(command)
    script = "python3 train.py --workers ${W:-$1}\n"
    assert project.patched(script, command=before) == script
    assert project.said.endswith(f"from now on run:\n  {after}\n")


def test_the_diff_applies_and_nothing_else_is_touched(project):
    project.write("keep/model.pt", "old")
    before, after = marked('\ufeff{\r\n  // ours\r\n  "loader": {\r\n'
                           '    "workers": «2|8»\r\n  }\r\n}')
    project.write("my conf.json", before)
    project.write("train.py", project.read("train.py").replace('endswith(".json")', "isspace()"))
    project.write("go.sh", "rm -r keep\necho ran >>notes\n" + "\n" * 9 +
                  "export BOOST=1\npython3 train.py --config 'my conf.json'")
    project.tuning.partune.writable = []
    project.tune("--vary loader.workers=2,8 --vary_env BOOST=1,2")
    project.tuning.partune.writable = [project.folder]
    trial = next(each["id"] for each in project.tuning.report()["trials"]
                 if {8, 2} == {int(value) for value in each["config"].values()}
                 and each["config"]["loader.workers"] == 8)
    names = set(project.folder.rglob("*"))
    project.apply("--trial", trial, stdout=(project.folder / "diff").open("w"))
    assert set(project.folder.rglob("*")) == names | {project.folder / "diff"}
    assert project.read("my conf.json") == before
    subprocess.run(["git", "apply", "diff"], cwd=project.folder, check=True)
    assert project.read("my conf.json") == after and "BOOST=2\n" in project.read()
    subprocess.run(["patch", "--binary", "-Rp1", "-i", "diff"], cwd=project.folder, check=True)
    assert project.read("my conf.json") == before


def test_modes_and_links_are_kept(project):
    script = project.write("real/go.sh", "python3 train.py --config a.json --workers 2\n")
    script.chmod(0o750)
    (project.folder / "go.sh").symlink_to("real/go.sh")
    os.link(project.write("a.json", '{"loader": {"amp": false}}'), project.folder / "b.json")
    project.tune(f"{FASTER} --vary loader.amp=false,true")
    script.chmod(0o550)
    assert "real/go.sh is read-only" in project.apply("--write", expect=2).stderr
    assert "false" in project.read("a.json")
    script.chmod(0o750)
    project.apply("--write")
    assert (project.folder / "go.sh").is_symlink() and script.stat().st_mode & 0o777 == 0o750
    assert project.argv_of("./go.sh")[-1] == "8" and "true" in project.read("b.json")
    assert not list(project.folder.glob("a.json.*"))


def test_later_changes_stay_unless_they_touch_the_winners_settings(project):
    project.write("go.sh", "W=2\npython3 train.py --workers $W --lr 1\n")
    project.tune()
    project.write("go.sh", "W=4\npython3 train.py --workers $W --lr 1\n")
    assert "was 2 for the sweep and is 4 now" in project.apply("--write", expect=2).stderr
    before, after = marked("# new\nW=«2|8»\npython3 train.py --lr 3 --workers $W\n")
    project.write("go.sh", before)
    assert "--lr 1 -> 3" in project.apply("--write").stderr
    assert project.read() == after


def test_what_cannot_be_checked_is_not_written(project):
    script = "for w in 2 4; do python3 train.py --workers $w; done\n"
    project.write("go.sh", script)
    project.tune()
    result = project.apply("--write", expect=1)
    assert "--workers 2 -> 8" in result.stderr and result.stdout == ""
    assert project.read() == script


def test_a_copy_of_the_project_does_not_change_the_original(project, tmp_path_factory):
    project.write("go.sh", "python3 train.py --workers 2\n")
    project.tune()
    copy = shutil.copytree(project.folder, tmp_path_factory.mktemp("copy") / "project")
    assert "--working_dir" in project.apply("--write", cwd=copy, expect=2).stderr
    project.apply("--write", "--working_dir", ".", cwd=copy)
    assert "--workers 8" in (copy / "go.sh").read_text() and "--workers 2" in project.read()


def test_the_diff_shows_no_credential(project):
    project.write("go.sh", "export HF_TOKEN=hf_DUMMYx8Kq2Lm9Zt4\n\nW=2\n"
                           "python3 train.py --workers $W\n")
    project.tune()
    result = project.apply()
    assert "+W=8\n" in result.stdout and "DUMMY" not in result.stdout + result.stderr
    subprocess.run(["git", "apply"], input=result.stdout.encode(), cwd=project.folder, check=True)
    assert "W=8" in project.read()


def test_a_key_that_is_typed_for_the_script_alone_is_not_stored(project):
    key = "hf_DUMMYx8Kq2Lm9Zt4Rw7Bn3"
    project.write("go.sh", 'test "$1" && python3 train.py --workers 2\n')
    project.tune(command=f"bash go.sh {key}")
    assert key.encode() not in (project.folder / DB).read_bytes()
    assert "ARGUMENT_2" in project.apply(expect=2).stderr
    result = project.apply(env={"ARGUMENT_2": key})
    assert "--workers 8" in result.stdout and key not in result.stderr


def test_the_sweep_of_a_tuner_file_is_applied_too(project):
    project.write("a.json", '{"loader": {"workers": 1}}')
    project.write("tuner.json", {
        "dp_degree": [1], "micro_batch_size": [2, 8],
        "model_cfg": {"global_batch_size": 8, "num_layers": 2, "hidden_size": 8,
                      "num_attention_heads": 2, "vocab_size": 8},
        "metric_cfg": {"name": "images/s", "OptimizationDirection": "Maximize"}, "run_best": False,
        "run_cmd": {"micro_batch_size": ["./a.json", "loader.workers"],
                    "gradient_accumulation_steps": ["-o", "acc"]}})
    partune = project.tuning.partune
    partune.run("launch", "--nproc_per_node", 1, "--auto_tuner_json", "tuner.json", "train.py",
                "a.json")
    assert partune.run("apply", "tuner.db", "--write").stderr.endswith(" a.json -o acc=1\n")
    assert project.read("a.json") == '{"loader": {"workers": 8}}'


def test_your_own_settings_need_no_patch(project):
    project.write("go.sh", "python3 train.py --workers 8\n")
    project.tune()
    result = project.apply()
    assert result.stdout == "" and "already" in result.stderr


def test_a_recipe_keeps_its_comments_here_and_when_exported(project):
    before, after = marked("# ours\nloader:\n  workers: «2|8»  # per rank\n\nlr: 1.0e-4\n")
    project.write("recipe.yaml", before)
    project.write("train.py", project.read("train.py").replace('".json"', '".yaml"')
                  .replace("json.load(", "__import__('yaml').safe_load("))
    project.tune("--vary loader.workers=2,8", "python3 train.py recipe.yaml")
    project.tuning.partune.run("reproduce", DB, "--export_args", "out")
    assert project.read("out/recipe.yaml") == after
    assert "from now on" not in project.apply("--write").stderr
    assert project.read("recipe.yaml") == after


HYDRA_JOB = """
import hydra

@hydra.main(version_base="1.3", config_path="conf", config_name="train")
def main(config):
    for step in range(1, 13):
        print(f"step {step} | images/s: {100 * config.data.workers * config.kernel.boost}")

main()
"""


def test_hydras_own_files_take_the_winner(project):
    need_pytorch2()
    files = {"train": "defaults:\n  - data: web\n  - kernel: «plain|fused»  # ours\n",
             "data/web": "# the crawl\nworkers: «2|8»\n",
             "kernel/plain": "boost: 1\n", "kernel/fused": "boost: 2\n"}
    for name, text in files.items():
        project.write(f"conf/{name}.yaml", marked(text)[0])
    project.write("job.py", HYDRA_JOB)
    command = f"{PREFIX}/bin/python job.py"
    project.tune("--vary data.workers=2,8 --vary kernel=plain,fused", command)
    assert "from now on" not in project.apply("--write").stderr
    for name, text in files.items():
        assert project.read(f"conf/{name}.yaml") == marked(text)[1]
    assert "images/s: 1600" in project.tuning.shell(command).stdout


@pytest.mark.parametrize("form", ["%Y%m%d_%H%M%S", "%F-%H-%M", "%m%d_%H%M", "%F", "%s"])
def test_the_printed_command_dates_its_output_anew(project, form):
    project.write("go.sh", f"OUT=out/run-$(date +{form})\npython3 train.py --workers 2 "
                           "--output_dir $OUT --plots=$OUT/plots --logging_dir logs/20240131_1200")
    project.tune()
    command = project.tuning.report()["best"]["user_command"]
    argv = project.argv_of(f'date() {{ command date -ud "2031-02-03 04:05:06" "$@"; }}; {command}')
    stamp = subprocess.check_output(["date", "-ud", "2031-02-03 04:05:06", f"+{form}"], text=True)
    out = f"out/run-{stamp.strip()}"
    assert argv[2:] == ["--output_dir", out, f"--plots={out}/plots",
                        "--logging_dir", "logs/20240131_1200"]
    assert json.loads(project.read(f"{out}/model.pt")) == 8
