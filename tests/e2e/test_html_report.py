"""The HTML report, in a real browser."""

import shutil
import sqlite3
from contextlib import closing

import pytest
from selenium.webdriver import ActionChains, Keys

from browser import chromium, firefox  # noqa: F401
from large_sweep import make_large_sweep
from support import Partune, wait_until
from sweeps import TUNER, Sweep

IDS = "#trials tbody td:nth-child(2)"


@pytest.fixture(scope="module")
def database(tmp_path_factory):
    """Five trials, of which the second runs out of memory; (mp, mbs) = (2, 4) is pruned."""
    sweep = Sweep(Partune(tmp_path_factory.mktemp("page")))
    sweep.configure(cluster={"gpu_memory": 5})
    sweep.behave({"when": {"mp": 2, "mbs": 2}, "do": "oom"})
    sweep.run()
    return sweep.folder / "tuner.db"


@pytest.fixture
def show(chromium, partune):  # noqa: F811
    """Opens a page, and afterwards checks that it logged nothing and fetched nothing."""
    page = partune.folder / "page.html"

    def open_page(*command, **options):
        partune.run(*command, "-o", page)
        chromium.open(page, **options)
        return chromium

    yield open_page
    assert chromium.console() == []
    assert [url for url in chromium.requests() if not url.startswith("data:")] == [page.as_uri()]


def edited(database, folder, script):
    shutil.copy(database, folder / "edited.db")
    with closing(sqlite3.connect(folder / "edited.db")) as connection:
        connection.executescript(script)
    return "edited.db"


def series(page, chart):
    return dict(page.evaluate(f"Chart.getChart('{chart}').data.datasets.map("
                              "each => [each.label, each.data.map(point => [point.x, point.y])])"))


def test_shows_the_sweep(show, database):
    page = show("report", database)
    assert page.texts(".chips span") == ["dp2", "mp1", "pp1", "mbs4"]
    assert page.texts(".figure") == ["2,000", "+41.4%", "4000 MiB", "5 trials"]
    best_so_far = series(page, "progress")["Best so far"]
    assert [round(y) for _, y in best_so_far] == [500, 1000, 1414, 2000, 2000]
    pareto = series(page, "pareto")
    assert [x for x, _ in pareto["Pareto front"]] == [500, 1000, 2000, 4000]
    assert pareto["Device's memory"][0][0] == 5120
    assert page.texts("#map .cell") == ["50", "71", "★", "25", "OOM", "·"]
    assert series(page, "curve")["Left out"][0] == [1, 400]


def test_clicks(show, database):
    page = show("report", database)
    assert page.texts(IDS) == ["5", "4", "3", "1", "2"]
    page.find("#trials th:nth-child(7) button").click()
    assert page.texts(IDS) == ["1", "3", "4", "5", "2"]
    page.find("#trials th:nth-child(7) button").click()
    assert page.texts(IDS) == ["5", "4", "3", "1", "2"]
    page.find("#filter").send_keys("mp2")
    assert page.texts(IDS) == ["1", "2"]
    page.find("#outcome option[value=ok]").click()
    page.find("#trials tbody tr").send_keys(Keys.ENTER)
    assert page.find("#detail-title").text == "Trial 1 dp1 mp2 pp1 mbs1"
    assert series(page, "curve")["Counted"][-1] == [8, 500]

    page.find("#map .oom").click()
    assert "can't allocate memory" in page.find("#detail-text").text
    page.find("#map .pruned").click()
    assert page.find("#map-note").text.startswith("Not run, dp1 mp2 pp1 mbs4: ")

    canvas = page.find("#pareto")
    page.evaluate("document.getElementById('pareto').scrollIntoView({block: 'center'})")
    x, y = page.evaluate("(({x, y}) => [x, y])(Chart.getChart('pareto').getDatasetMeta(2).data[2])")
    ActionChains(page.driver).move_to_element_with_offset(
        canvas, x - canvas.size["width"] / 2, y - canvas.size["height"] / 2).click().perform()
    wait_until(lambda: page.find("#detail-title").text.startswith("Trial 4 "), "it is chosen")


def test_predictions(show, database, partune):
    page = show("report", edited(database, partune.folder, """
        UPDATE trials SET (predicted_score, predicted_memory_mib) =
          (SELECT 1.1 * score, 0.8 * peak_memory_mib FROM results WHERE trial_id = id)"""))
    assert "10.0%" in page.find("#predicted-text").text
    page.find("#predicted-kind option[value=memory]").click()
    assert series(page, "predicted")["Winner"] == [[3200, 4000]]


def test_dark_and_narrow(show, database):
    def background():
        return page.evaluate("getComputedStyle(document.body).backgroundColor")

    page = show("report", database, width=360, scheme="dark")
    assert page.evaluate("document.documentElement.scrollWidth") <= 360
    assert background() == "rgb(14, 17, 22)"
    page.find("#theme").click()
    assert background() == "rgb(244, 245, 247)"


@pytest.mark.parametrize("command", [["report"], ["compare", "edited.db"]])
def test_text_stays_text(show, database, partune, command):
    text = "</script><!--<script><img src=x onerror=console.log(1)>{{title}}&lt;"
    page = show(*command, edited(database, partune.folder, f"""
        UPDATE runs SET name = '{text}', metric_name = '{text}';
        UPDATE results SET evidence = '{text}';
        UPDATE pruned SET reason = '{text}';
        UPDATE trials SET config = json_set(config, '$."<b>"', '{text}' || id)"""))
    assert text in page.find("table:not(#map) tbody").get_attribute("textContent")
    assert page.texts("img") == []


def test_no_winner_and_no_trials(show, database, partune):
    page = show("report", edited(database, partune.folder, "DELETE FROM trials"))
    assert page.find("#winner h2").text == "No trial succeeded"
    assert page.find("#count").text == "No trial matches"


def test_thousands_of_trials(show, partune):
    page = show("report", make_large_sweep(partune.folder, 5000))
    assert page.find("#count").text == "1 to 25 of 5,000"
    assert page.evaluate("document.querySelectorAll('*').length") < 2000
    page.find("#trials th:nth-child(2) button").click()
    page.find("#next").click()
    assert page.texts(IDS) == [str(number) for number in range(26, 51)]
    page.find("#map-more").click()
    assert len(page.texts("#map tbody tr")) == 114


def test_a_running_sweep_is_not_shown_as_a_failure(show, sweep):
    sweep.behave({"when": {"trial": 3}, "do": "wait"})
    sweep.start()
    sweep.await_waiting()
    page = show("report", "tuner.db")
    assert page.find("#state h2").text == "This sweep is still running"
    assert page.find("#winner h2").text == "Best so far trial 2"
    assert page.texts("#trials .outcome") == ["✓ ok", "✓ ok", "… running"]
    assert "Failed" not in series(page, "progress")


@pytest.fixture(scope="module")
def custom(tmp_path_factory):
    """Six layouts by eight values of a custom dimension, of which four candidates run."""
    sweep = Sweep(Partune(tmp_path_factory.mktemp("custom")))
    sweep.configure(custom_search_dim={"bucket": [5, 10, 20, 40, 80, 160, 320, 640]}, task_limit=4,
                    run_cmd={**TUNER["run_cmd"], "bucket": ["--bucket", ""]})
    sweep.run()
    return sweep.folder / "tuner.db"


def test_every_candidate_has_a_cell_and_can_be_searched_for(show, custom):
    page = show("report", custom)
    assert "stopped early because of task_limit, with 44 candidates" in page.find(".notice").text
    page.find("#map-more").click()
    assert len(page.texts("#map .cell")) == 48
    page.find("#map-columns option:last-child").click()
    assert page.texts("#map thead th")[:3] == ["bucket=5", "bucket=10", "bucket=20"]
    assert len(page.texts("#map .cell")) == 48
    page.find("#not-run-filter").send_keys("dp2 mp_degree=1 mbs=4 bucket=40")
    assert page.texts("#not-run td") == \
        ["dp2 mp1 pp1 mbs4 bucket=40", "task_limit (4) was reached first"]


def is_in_view(page, element, above="innerHeight"):
    return page.evaluate(f"(box => box.top >= 0 && box.bottom <= {above} + 1)"
                         f"({element}.getBoundingClientRect())")


def use_the_map_by_keyboard(page):
    def press(*keys):
        ActionChains(page.driver).send_keys(*keys).perform()

    for _ in range(12):
        press(Keys.TAB)
        if page.evaluate("document.activeElement.matches('#map .cell')"):
            break
    assert page.evaluate("document.activeElement.textContent") == "★"
    press(Keys.ENTER)
    assert "Logs: /" in page.find("#detail-text").text
    press(*[Keys.ARROW_DOWN] * 12, Keys.END)
    assert page.find("#detail-title").text.startswith("Not run ")
    assert is_in_view(page, "document.getElementById('detail')")
    assert is_in_view(page, "document.activeElement",
                      above="document.getElementById('detail').getBoundingClientRect().top")
    press(Keys.TAB, Keys.TAB)
    assert page.evaluate("document.activeElement.id") == "filter"
    press(Keys.ESCAPE)
    assert not page.find("#detail-close").is_displayed()


def paste_what_copy_copies(page):
    page.find("#copy").click()
    wait_until(lambda: page.find("#copy").text != "Copy", "the button answers")
    page.find("#filter").send_keys(Keys.CONTROL, "v")
    return page.find("#copy").text, page.find("#filter").get_property("value")


def test_the_map_is_one_stop_and_details_stay_in_view(show, custom):
    use_the_map_by_keyboard(show("report", custom, height=600))


def test_copy_gives_a_pinned_command(show, database):
    said, pasted = paste_what_copy_copies(show("report", database))
    assert said == "Copied" and pasted.startswith(f"partune reproduce {database} --trial 5 ")


def test_firefox(firefox, partune, custom):  # noqa: F811
    partune.run("report", custom, "-o", "page.html")
    firefox.open(partune.folder / "page.html")
    assert len(series(firefox, "progress")["Trial"]) == 4
    use_the_map_by_keyboard(firefox)
    said, pasted = paste_what_copy_copies(firefox)
    assert said == "Copied" and pasted.startswith(f"partune reproduce {custom} --trial ")


def test_the_runner_up_and_pooled_scores_are_shown(show, database):
    page = show("report", database)
    assert page.find("#runner-up").text.startswith("The runner-up is dp2 mp1 pp1 mbs2 (trial 4)")
    assert page.texts("#trials tbody td:nth-child(6)") == ["2,000", "1,414", "1,000", "500", ""]


def test_a_selection_says_only_what_it_hides(show, database):
    assert show("report", database, "--sort", "id").texts(".notice") == []
    page = show("report", database, "--where", "mp=7")
    assert page.find(".notice").text.startswith("None of the 5 trials is listed")
    assert "matches" in page.find(".chart:has(#progress)").get_attribute("data-empty")


def test_a_phone_shows_the_verdict(show, database, partune):
    shutil.copy(database, partune.folder / ("a_rather_long_name_" * 4 + ".db"))
    page = show("compare", database, "a_rather_long_name_" * 4 + ".db", width=360)
    verdict = page.find("tr:nth-child(2) td[data-label=Verdict]")
    assert verdict.text == "within noise" and verdict.rect["x"] + verdict.rect["width"] <= 360
    assert page.evaluate("document.documentElement.scrollWidth") <= 360


def test_a_search_takes_settings_as_a_file_or_a_command_spells_them(show, database, partune):
    page = show("report", edited(database, partune.folder, """
        UPDATE trials SET config = json_set(config, '$.use_recompute', json('true'))
        WHERE id = 3"""))
    for query, ids in {"use_recompute=True": "3", "use_recompute=False mp1": "54", "--mp 2": "12",
                       "--micro-batch-size=4": "5", "vpp_degree=1 mbs2": "42", "failed": "2",
                       "recompute_granularity=full": "3", "--mp 3": ""}.items():
        page.find("#filter").clear()
        page.find("#filter").send_keys(query)
        assert "".join(page.texts(IDS)) == ids, query
    assert page.find("#user-command").text.endswith("train.py --mp 1 --mbs 4")


def test_an_interrupted_trial_has_not_failed(show, database, partune):
    page = show("report", edited(database, partune.folder, """
        UPDATE results SET outcome = 'interrupted', cause = 'signal' WHERE trial_id = 2"""))
    assert "Failed" not in series(page, "progress") and page.texts("#trials .failure") == []
    assert page.texts("#map .running") == ["…"]


def test_a_candidate_that_cannot_win_is_not_on_the_front(show, database, partune):
    page = show("report", edited(database, partune.folder, """
        UPDATE runs SET memory_limit_mib = 3000"""))
    assert [x for x, _ in series(page, "pareto")["Pareto front"]] == [500, 1000, 2000]
    assert series(page, "pareto")["Cannot win"] == [[4000, 2000]]


def test_without_a_winner_the_closest_is_named_and_nothing_is_starred(show, tuning):
    refusal = tuning.run("--vary workers=1,4 --metric images/s --require 'p99_ms <= 10' "
                         "-- python3 train.py --workers 4", expect=1).stderr
    page = show("report", "sweep/tune.db")
    for text in (refusal, page.find(".notice").text):
        assert "closest is workers=1 (trial 2), which breaks p99_ms <= 10 (it reached 50)" in text
    assert "★" not in page.find("main").text


def test_step_times_are_drawn_for_equal_work_with_the_users_own_marked(show, tuning):
    tuning.run("--vary batch_size=32,128 --metric step_time -- python3 train.py --batch_size 32")
    page = show("report", "sweep/tune.db", width=360, height=640)
    progress = series(page, "progress")
    assert progress["Winner"][0][1] == pytest.approx(0.228 / 4)
    assert progress["Your settings"][0][1] == pytest.approx(0.132)
    assert series(page, "curve")["Score"][0][1] == pytest.approx(0.228)
    assert "against 0.132" in page.find("#scores").text and len(page.texts("#map .own")) == 1
    page.find("#map .own").click()
    assert is_in_view(page, "document.getElementById('curve')")
