"""The manual: its examples, links, quoted messages and defaults; the help; and the man page and
shell completion that are generated from the help."""

import json
import os
import pty
import re
import select
import shlex
import shutil
import subprocess

import pytest

from launching import EIGHT_GPUS
from pages import PAGES, anchors, code_blocks, commands_in, links, page, source_text, table_rows
from support import BINARY, DEADLINE_S, ROOT, wait_until


def help_of(*command):
    return subprocess.check_output([BINARY, *command, "--help"], text=True)


def long_flags(text, indent):
    terms = re.findall(rf"^ {{{indent}}}(-[\w-]+(?:, ?-[\w-]+)*)", text, re.M)
    return set(re.findall(r"--\w+", " ".join(terms)))


@pytest.fixture(scope="module")
def flags():
    """Each command's long flags."""
    commands = re.findall(r"^  (\w+)  ", help_of(), re.M)
    assert {"launch", "plan", "report"} <= set(commands)
    return {command: {"--help"} | long_flags(help_of(command), indent=2) for command in commands}


@pytest.fixture(scope="module")
def manual(tmp_path_factory):
    folder = tmp_path_factory.mktemp("manual")
    subprocess.run([ROOT / "packaging/manual/generate", BINARY, folder], check=True)
    return folder


def test_every_command_has_examples(flags):
    for command in flags:
        _, examples = help_of(command).split("\nExamples:\n")
        assert f"partune {command} " in examples


def test_the_man_page_renders_with_every_flag_and_example(manual, flags):
    shown = subprocess.run(["man", "--warnings=w", "--local-file", manual / "partune.1"], text=True,
                           capture_output=True, env={"PATH": "/usr/bin:/bin", "MANWIDTH": "200"})
    assert (shown.returncode, shown.stderr) == (0, "")
    for command, names in flags.items():
        section = re.search(rf"^PARTUNE {command.upper()}\n(.*?)^\S", shown.stdout, re.M | re.S)[1]
        assert names - {"--help"} <= long_flags(section, indent=7)
        for example in help_of(command).split("\nExamples:\n")[1].splitlines():
            assert example.strip() in section


def bash_offers(manual, *words):
    script = """source "$0"; COMP_WORDS=(partune "$@"); COMP_CWORD=$#
                _partune; echo "${COMPREPLY[*]}" """
    return set(subprocess.check_output(["bash", "-c", script, manual / "partune.bash", *words],
                                       text=True).split())


def test_bash_offers_every_command_and_flag(manual, flags):
    assert bash_offers(manual, "") == {*flags, "--help", "--version"}
    for command, names in flags.items():
        assert bash_offers(manual, command, "--") == names


@pytest.mark.parametrize("words, offers", [
    (["report", "a.db", "--format", ""], {"text", "json", "csv", "md", "html"}),
    (["launch", "--run-mode", "p"], {"ps", "ps-heter"}),
    (["launch", "--master", "node", ":", "80", "--dry_run", "--sort_ip", ""], {"true", "false"}),
    (["launch", "--nnodes", "=", "2", "--dry"], {"--dry_run"}),
    (["launch", "train.py", "--dry"], set()),  # the script's flags are not ours
])
def test_bash_knows_values_from_flags(manual, words, offers):
    assert bash_offers(manual, *words) == offers


SHELLS = {
    "bash": (["bash", "--norc"], "source {}/partune.bash"),
    "zsh": (["zsh", "--no-rcs"],
            "cp {}/partune.zsh _partune; fpath+=$PWD; autoload compinit; compinit -u -D"),
}


@pytest.mark.parametrize("shell", SHELLS)
def test_the_tab_key_completes(manual, tmp_path, shell):
    (tmp_path / "sweep.db").touch()
    (tmp_path / "folder").mkdir()
    lines = {"repor\tswe\t--form\tht\t": "report sweep.db --format html",
             "init --framework=meg\t": "init --framework megatron",
             "lau\t--log_dir fo\t": "launch --log_dir folder"}
    command, setup = SHELLS[shell]
    keys = [setup.format(manual), 'partune() { echo "$*" >>typed; }',
            *(f"partune {line}" for line in lines), "exit\n"]
    terminal, their_end = pty.openpty()
    with subprocess.Popen(command, stdin=their_end, stdout=their_end, stderr=their_end,
                          cwd=tmp_path, start_new_session=True,
                          env={"PATH": "/usr/bin:/bin", "HOME": str(tmp_path)}) as process:
        def has_exited():
            while select.select([terminal], [], [], 0)[0]:
                os.read(terminal, 4096)
            return process.poll() is not None

        try:
            os.write(terminal, "\n".join(keys).encode())
            wait_until(has_exited, "the shell exits")
        finally:
            process.kill()
            os.close(terminal)
            os.close(their_end)
    typed = (tmp_path / "typed").read_text().replace("=", " ").replace("/", "")
    assert typed.splitlines() == list(lines.values())


def test_every_link_leads_to_a_file_and_a_heading():
    broken = []
    for path in PAGES:
        for target, anchor in links(path):
            if not target.exists() or (anchor and anchor not in anchors(target)):
                broken.append(f"{path.name}: {target.name}#{anchor}")
    assert broken == []


def test_every_page_can_be_reached_from_the_readme():
    reached, waiting = set(), [ROOT / "README.md"]
    while waiting:
        reached.add(path := waiting.pop())
        waiting += {target for target, _ in links(path) if target in PAGES} - reached
    assert reached == set(PAGES)


def shape(line):
    """How a line of output begins, without the figures that differ from run to run."""
    return re.sub(r"[\d.,]*\d", "N", line).split()[:4]


def run_console_blocks(name, folder):
    """Runs each `$ command`, checks the lines that the page shows below it, and returns both."""
    sessions = "".join(code_blocks(name, "console"))
    results = []
    for command, shown in re.findall(r"^\$ (.*)\n((?:(?!\$ ).*\n)*)", sessions, re.M):
        done = subprocess.run(command, shell=True, cwd=folder, text=True, timeout=5 * DEADLINE_S,
                              stdout=subprocess.PIPE, stderr=subprocess.STDOUT,
                              env={"PATH": f"{BINARY.parent}:/usr/bin:/bin", "LANG": "C.UTF-8"})
        assert done.returncode == 0, done.stdout
        printed = [shape(line) for line in done.stdout.splitlines()]
        assert [line for line in shown.splitlines()
                if line not in ("", "...") and shape(line) not in printed] == [], done.stdout
        results.append((shown, done.stdout))
    return results


def test_the_tutorial_goes_from_a_script_to_the_launched_winner(partune):
    script, = code_blocks("tutorial.md", "python")
    partune.write("train.py", script)
    _, (_, printed), *_ = run_console_blocks("tutorial.md", partune.folder)
    assert re.search(r"Command +python3 train.py --workers (4|8|16) --output_dir model\n", printed)
    assert (partune.folder / "report.html").exists()
    final_log = (partune.folder / "partune-sweep/best_cfg/workerlog.0").read_text()
    assert "step 2000 " in final_log and (partune.folder / "model/model.pt").exists()


def test_the_example_of_reading_a_log_is_exact():
    (shown, printed), = run_console_blocks("logs.md", ROOT)
    assert printed == shown


def test_the_table_of_log_lines_is_right(partune):
    rows = [row for row in table_rows("logs.md") if "Line" in row]
    assert rows
    for row in rows:
        names, values = re.findall("`(.*?)`", row["Name"]), row["Value"].split(" or ")
        for line in re.findall("`(.*?)`", row["Line"]):
            partune.write("log", line + "\n")
            for name, value in zip(names, values * len(names)):
                read = partune.json("metrics", "log", "--name", name, "--json")
                assert read["values"] == [float(value)], (line, name)


def test_the_examples_use_only_flags_that_exist(flags):
    for path in PAGES:
        for command, *words in commands_in(path):
            if command.startswith("--"):
                continue
            ends = [at for at, word in enumerate(words) if word == "--" or word.endswith(".py")]
            given = {"--" + word[2:].split("=")[0].replace("-", "_")
                     for word in words[:min(ends, default=None)] if word.startswith("--")}
            assert given - {"--gpus"} <= flags[command], (path.name, command, words)


def test_the_manual_names_every_flag(flags):
    for command in ["tune", "check", "batch", "metrics"]:
        assert flags[command] - {"--help"} <= set(re.findall(r"--\w+", page("commands.md")))


@pytest.mark.parametrize("name", ["launcher.md", "launcher-modes.md", "launcher-nodes.md"])
def test_the_launchers_examples_pass_a_dry_run(partune, name):
    partune.write("train.py", "")
    examples = list(commands_in(ROOT / "docs" / name))
    assert examples
    for command, *words in examples:
        host = ["--host", "10.0.0.1"] if "--servers" in words else []
        assert partune.json(command, "--dry_run", *host, *words, env=EIGHT_GPUS)["workers"]


def test_the_readmes_job_can_be_planned(partune):
    partune.write("config.json", {"model_type": "llama", "num_hidden_layers": 32,
                                  "hidden_size": 4096, "intermediate_size": 11008,
                                  "num_attention_heads": 32, "vocab_size": 32000})
    printed = [partune.run(*words).stdout for words in commands_in(ROOT / "README.md")
               if words[0] in ("init", "plan")]
    assert len(printed) == 3 and "days" in printed[-1]


def test_the_example_tuner_files_have_candidates_and_no_warning(partune):
    whole, constraints = code_blocks("tuner-file.md", "json")
    estimation, = code_blocks("planning.md", "json")
    partune.write("whole.json", whole)
    partune.write("constrained.json",
                  f'{{"custom_search_dim": {{"kernel": ["flash", "eager"]}}, {constraints},'
                  + whole[1:])
    partune.write("estimation.json", f'{{"mp_degree": "auto", "pp_degree": "auto", {estimation}}}')
    for name in ["whole.json", "constrained.json", "estimation.json"]:
        result = partune.run("plan", name, "--json")
        assert '"config"' in result.stdout and result.stderr == ""


def test_the_example_batch_has_six_sweeps(partune):
    partune.write("llama.yaml", code_blocks("batch.md", "yaml")[1])
    partune.write("tuner.json", code_blocks("tuner-file.md", "json")[0])
    partune.write("train.py", "")
    scripts = partune.run("batch", "llama.yaml", "--dry_run").stdout
    assert scripts.count("#SBATCH --partition=gpu") == 6
    assert "7b_nodes-2_seq_length-4096" in scripts


def test_paddlenlps_own_command_line_tunes_and_launches(partune, shared):
    published = shared / "corpus" / "paddle-configs" / "autoconfig"
    shutil.copytree(published, partune.folder / "autoconfig", copy_function=shutil.copyfile)
    (partune.folder / "autoconfig").chmod(0o755)
    keys = json.loads((published / "llama7b_pretrain.json").read_text())
    partune.write("autoconfig/llama7b_pretrain.json", {**keys, "task_limit": 2})
    shutil.copy(ROOT / "tests/e2e/recorder.py", partune.folder / "run_pretrain.py")
    record = partune.write("record.jsonl", "")
    line, = code_blocks("from-paddle.md", "sh")
    partune.run(*shlex.split(line.replace("\\\n", ""))[1:],
                env={**EIGHT_GPUS, "METRIC": "interval_samples_per_second"})
    assert "tensor_parallel_degree" in record.read_text()
    assert (partune.folder / "autoconfig/best_cfg/workerlog.7").exists()


def test_the_quoted_messages_are_in_the_source():
    cells = [row.get("Message") or row.get("Message or symptom")
             for row in table_rows("troubleshooting.md")]
    quotes = [cell.strip("`") for cell in cells if cell.startswith("`")]
    assert len(quotes) > 20
    source = source_text()
    assert [part for quote in quotes for part in quote.split("...")
            if part.strip() not in source] == []


# The variable that holds each default, by the file that gives it its first value.
DEFAULTS_IN_CODE = {
    "launcher/options.h": {
        "--nnodes": "min_nodes", "--sort_ip": "sort_ip", "--start_port": "start_port",
        "--job_id": "job_id", "--log_dir": "log_dir", "--log_overwrite": "log_overwrite",
        "--enable_gpu_log": "enable_gpu_log", "--gloo_port": "gloo_port",
        "--with_gloo": "with_gloo", "--elastic_level": "level", "--max_restart": "max_restart",
        "--elastic_timeout": "timeout_s", "--auto_cluster_config": "auto_cluster_config",
        "--legacy": "legacy", "--stop_grace": "stop_grace_s", "--join_timeout": "join_timeout_s",
        "--heartbeat_timeout": "heartbeat_timeout_s"},
    "tuner/run/job_source.h": {"--node_wait": "kUsualNodeWaitS"},
    "tuner/sweep/sweep.h": {"--parallel_trials": "parallel_trials"},
    "tuner/cli/tune.h": {"--sweep_dir": "sweep_dir"},
    "tuner/spec/spec.h": {
        "--task_limit": "task_limit", "task_limit": "task_limit",
        "max_time_per_task": "max_time_per_task_s", "early_stop": "early_stop",
        "hang_detection": "hang_detection", "second_try": "second_try", "min_steps": "min_steps",
        "long_trial_steps": "long_trial_steps", "long_trial_time": "long_trial_s",
        "model_size_b": "model_size_b", "amp": "amp", "need_unify": "need_unify"},
    "search/strategy/strategy.h": {
        "name": "algorithm", "seed": "seed", "tolerance": "tolerance", "stop_rule": "stop_rule",
        "must_pay_off": "must_pay_off", "need_baseline": "need_baseline",
        "check_loss": "checks_loss"},
}


def defaults_in_code():
    return {name: re.search(rf'\b{variable} = "?([\w.-]+)', (ROOT / file).read_text())[1]
            for file, variables in DEFAULTS_IN_CODE.items() for name, variable in variables.items()}


def defaults_in_tables():
    """Those that are one word; a longer cell describes a default rather than giving it."""
    return {next(iter(row.values())).split()[0].strip("`"): row["Default"].strip("`")
            for name in ["launcher.md", "commands.md", "tuner-file.md"] for row in table_rows(name)
            if len(row.get("Default", "").split()) == 1}


def test_the_manual_states_the_defaults_of_the_code():
    stated, real = defaults_in_tables(), defaults_in_code()
    assert {name: stated.get(name) for name in real} == real


def test_the_help_states_the_defaults_of_the_manual():
    in_help = dict(re.findall(r'^  (--\w+) .*\(default "?([\w.-]+)',
                              help_of("launch") + help_of("tune"), re.M))
    stated = {name: value for name, value in defaults_in_tables().items() if name.startswith("--")}
    assert {name: in_help.get(name) for name in stated} == stated


def test_the_defaults_within_sentences_are_those_of_the_code():
    real = defaults_in_code()
    mentions = [mention for path in PAGES
                for mention in re.findall(r"`(--\w+)`\s\((\d+)\ss\)", path.read_text())]
    assert ("--heartbeat_timeout", real["--heartbeat_timeout"]) in mentions
    assert [(flag, value) for flag, value in mentions if real[flag] != value] == []
