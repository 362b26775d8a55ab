"""`partune report` and `partune status`, from the database alone."""

import csv
import html.parser
import io
import re
import shutil
import signal
import sqlite3
from contextlib import closing

import pytest
from markdown_it import MarkdownIt

from support import ROOT, Partune
from sweeps import Sweep, layout

FORMATS = ["text", "json", "csv", "md", "html"]
HOSTILE = "=1+1 </script><img src=x> [a](http://b.invalid) *c* | `d` \x1b[31m $(touch e)"


@pytest.fixture(scope="module")
def finished(tmp_path_factory):
    """Six trials, of which (mp, mbs) = (1, 4) runs out of memory and (2, 2) crashes."""
    sweep = Sweep(Partune(tmp_path_factory.mktemp("finished")))
    sweep.configure(cluster={"gpu_memory": 4})
    sweep.behave({"when": {"mp": 1, "mbs": 4}, "do": "oom"},
                 {"when": {"mp": 2, "mbs": 2}, "do": "crash"})
    sweep.run()
    return sweep.folder / "tuner.db"


@pytest.fixture
def report(partune, finished):
    """Reports on a copy of the database, far from its logs."""
    shutil.copy(finished, partune.folder / "moved.db")
    return lambda *flags, **options: partune.run("report", "moved.db", *flags, **options)


def edit(database, sql, *values):
    with closing(sqlite3.connect(database)) as connection, connection:
        connection.execute(sql, values)


def csv_rows(result):
    return list(csv.DictReader(io.StringIO(result.stdout)))


def test_text_leads_with_the_winner(report):
    text = report().stdout
    assert text.startswith("Winner: dp2 mp1 pp1 mbs2 (trial 5)\n")
    for part in ("41.4% ahead of the runner-up (95% interval", "2000 MiB; 51% of 4096 MiB to",
                 "6 trials over 6 candidates", "worker-hours", "/moved.db --trial 5 ",
                 "RuntimeError: the shapes do not match", "can't allocate memory"):
        assert part in text
    assert re.search(r"micro_batch_size +1 +2 +1,000 +-29.3% +-29.3% \(1 pair\)", text)


def test_says_what_was_not_run_and_why(sweep):
    sweep.configure(task_limit=2, invalid_strategy=["mbs4"])
    sweep.run()
    text = sweep.partune.run("report", "tuner.db").stdout.split("Not run\n")[1]
    assert re.search(r"2 +dp2 mp1 pp1 mbs1 +task_limit \(2\) was reached", text)
    assert re.search(r"2 +dp1 mp2 pp1 mbs4 .*invalid_strategy", text)
    only = sweep.partune.json("report", "tuner.db", "--format", "json", "--where", "mbs=2")
    assert [layout(each) for each in only["pruned"]] == [(1, 2)]


def test_the_flags_select_trials(report):
    flags = ["--where", "mbs=1,4", "--where", "outcome!=oom", "--sort", "id:desc", "--top", 2]
    assert [row["id"] for row in csv_rows(report("--format", "csv", *flags))] == ["4", "3"]


@pytest.mark.parametrize("flags, message", [
    (["--where", "mp_degre=2"], "did you mean mp_degree"), (["--top", 0], "1 or more"),
    (["-o", "moved.db"], "would overwrite"), (["-o", "."], "is a folder")])
def test_bad_flags(report, flags, message):
    assert message in report(*flags, expect=2).stderr


def test_the_extension_chooses_the_format(report, partune):
    report("-o", "out/r.md")
    assert (partune.folder / "out" / "r.md").read_text().startswith("# train.py in ")


class Markup(html.parser.HTMLParser):
    def __init__(self, page):
        super().__init__()
        self.tags, self.text = set(), ""
        self.feed(page)

    def handle_starttag(self, tag, attrs):
        self.tags.add(tag)

    def handle_data(self, data):
        self.text += data


def test_text_from_logs_and_tuner_files_stays_text(report, partune):
    database = partune.folder / "moved.db"
    edit(database, "UPDATE results SET evidence = ?, cause = ?", HOSTILE + "\n# f", HOSTILE)
    edit(database, "UPDATE runs SET name = ?, metric_name = ?", HOSTILE, HOSTILE)
    edit(database, "UPDATE trials SET config = json_set(config, '$.\"@k\"', ? || id)", HOSTILE)
    edit(database, "UPDATE launch_words SET word = ? WHERE NOT is_program", HOSTILE)
    shown = HOSTILE.replace("\x1b", "\ufffd")
    outputs = {form: report("--format", form) for form in FORMATS}
    assert not any("\x1b" in output.stdout for output in outputs.values())

    cells = [cell for row in csv.reader(io.StringIO(outputs["csv"].stdout)) for cell in row]
    assert "'" + shown in cells and not any(cell.startswith(("=", "@")) for cell in cells)
    page = Markup(MarkdownIt("commonmark").enable("table").render(outputs["md"].stdout))
    assert page.tags <= {"h1", "h2", "p", "ul", "li", "strong", "code", "table", "thead", "tbody",
                         "tr", "th", "td"}
    assert f"{shown} # f" in page.text
    assert "img" not in Markup(outputs["html"].stdout).tags


def test_reading_changes_nothing(report, partune):
    database = partune.folder / "moved.db"
    before = database.read_bytes(), database.stat().st_mtime_ns
    for form in FORMATS:
        report("--format", form)
    for command in (["status"], ["compare", "moved.db"], ["reproduce", "--print"]):
        partune.run(*command, "moved.db")
    assert (database.read_bytes(), database.stat().st_mtime_ns) == before
    assert [path.name for path in partune.folder.iterdir()] == ["moved.db"]


@pytest.mark.parametrize("command", [
    ["report"], ["status"], ["reproduce"], ["compare", "moved.db"]])
def test_files_that_cannot_be_read(report, partune, command):
    good = (partune.folder / "moved.db").read_bytes()
    partune.write("cut.db", good[:len(good) // 3])
    partune.write("notes.db", "some notes")
    partune.write("newer.db", good)
    edit(partune.folder / "newer.db", "PRAGMA user_version = 99")
    edit(partune.folder / "other.db", "CREATE TABLE songs (title)")
    for name, message in [("cut.db", "is damaged"), ("notes.db", "not a partune database"),
                          ("newer.db", "newer partune"), ("other.db", "not one of partune's"),
                          ("none.db", "No such file")]:
        assert message in partune.run(*command, name, expect=2).stderr


def test_the_documented_queries_run(finished):
    queries = re.findall(r"```sql\n(.*?)```", (ROOT / "docs" / "sweeps.md").read_text(), re.S)
    assert queries
    with closing(sqlite3.connect(finished)) as database:
        assert all(database.execute(query).fetchall() for query in queries)
        assert database.execute("SELECT id FROM failures ORDER BY id").fetchall() == [(2,), (6,)]
        assert database.execute("SELECT mean_score FROM candidate_scores").fetchone() == (1414.214,)


def test_a_sweep_without_a_winner(sweep):
    sweep.behave({"do": "oom"})
    sweep.run(expect=1)
    for form in ("text", "md", "html"):
        text = sweep.partune.run("report", "tuner.db", "--format", form).stdout
        assert "No trial succeeded" in text
    assert sweep.report()["best"] is None


@pytest.mark.parametrize("ending, state", [
    (signal.SIGINT, "interrupted"), (signal.SIGKILL, "killed")])
def test_status_follows_a_sweep(sweep, ending, state):
    def status():
        return sweep.partune.json("status", "tuner.db", "--json")

    sweep.configure(hang_detection=False)
    sweep.behave({"when": {"trial": 3}, "do": "wait"})
    process = sweep.start()
    sweep.await_waiting()
    running = status()
    assert [running[key] for key in ("state", "outcomes", "trials_left")] == \
        ["running", {"ok": 2}, 4]
    assert [layout(trial) for trial in running["running"]] == [(2, 4)]
    assert layout(running["best"]) == (2, 2) and running["seconds_left"] > 0
    text = sweep.partune.run("status", "tuner.db").stdout
    assert f"running (process {process.pid} on " in text and "trial 3, dp1 mp2 pp1 mbs4" in text

    process.send_signal(ending)
    process.wait()
    assert (status()["state"], status()["running"]) == (state, [])
    sweep.run()
    assert [status()[key] for key in ("state", "seconds_left", "holder")] == \
        ["finished", None, None]
