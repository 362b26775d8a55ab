"""The help, and the man page and shell completion that are generated from it."""

import os
import pty
import re
import select
import subprocess

import pytest

from support import BINARY, ROOT, wait_until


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
    page = subprocess.run(["man", "--warnings=w", "--local-file", manual / "partune.1"], text=True,
                          capture_output=True, env={"PATH": "/usr/bin:/bin", "MANWIDTH": "200"})
    assert (page.returncode, page.stderr) == (0, "")
    for command, names in flags.items():
        section = re.search(rf"^PARTUNE {command.upper()}\n(.*?)^\S", page.stdout, re.M | re.S)[1]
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
