"""The report as a browser reads it, and the commands."""

import io
from functools import cache
from pathlib import Path

import pandas as pd
import pytest
from bs4 import BeautifulSoup
from matplotlib.figure import Figure

import pamelakit as pk
from pamelakit.cli import main
from tests.decisions.test_compare import cachegrind, runs, study
from tests.decisions.test_plan import AMDAHL
from tests.helpers.examples import refused

MARKUP = '<img src="missing.png" onerror="document.title=1"></pre><script>document.title=1</script> $x^$'


@pytest.fixture(autouse=True)
def in_a_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@cache
def fitted():
    return pk.parse(f"% {MARKUP}\n{AMDAHL.source}").fit(runs(0).assign(machine=MARKUP))


@pytest.mark.slow
def test_the_page_has_the_answer_first_keeps_text_as_text_and_asks_for_nothing(page):
    fit = fitted()
    plan = fit.plan(efficiency=0.7)
    regions = [table.assign(**{f"time: {MARKUP}": table["time"] / 2}) for table in (runs(0), runs(1, 1.1))]
    trace = pk.parse("process main = delay(1) || delay(2)").simulate(trace=True).trace
    results = [fit, plan, fit.what_if({"serial": 0.5}), pk.compare(*regions), trace, pd.DataFrame({MARKUP: [MARKUP]})]
    path = pk.report(*results, MARKUP, path="case.html", title=MARKUP).resolve()

    requests = []
    page.on("request", lambda request: requests.append(request.url))
    page.context.set_offline(True)
    page.goto(path.as_uri())
    assert [url for url in requests if not url.startswith("data:")] == [path.as_uri()]
    assert (page.title(), page.locator("script").count()) == (MARKUP, 0)
    chapters = ["The answer", "Plots", "Tables", "Assumptions", "Models", "Versions"]
    assert page.locator("h2").all_inner_texts() == chapters
    assert page.locator(".lead").first.inner_text() == plan.summary.split("\n")[0]
    assert page.locator("pre").text_content() == fit.model.source
    assert page.locator("img").evaluate_all("images => images.map(each => each.naturalWidth > 0)") == [True] * 6

    page.emulate_media(media="print")
    page.set_viewport_size({"width": 670, "height": 1000})  # A4 within its margins
    assert page.evaluate("document.documentElement.scrollWidth") <= 670


@pytest.mark.slow
def test_every_other_kind_of_result_has_a_place():
    model = AMDAHL.bind(P=2, serial=1, work=4)
    experiment = pd.DataFrame({"cache": ["off", "on"] * 3, "time": [9.1, 5.0, 8.9, 5.2, 9.0, 4.8]})
    results = [model, model.reduce(), model.simulate(), pk.effects(experiment), cachegrind(Path("a"), 9000)]
    soup = BeautifulSoup(pk.report(results, study(1, 0), Figure().subplots()).read_text("utf-8"), "html.parser")
    assert [each.text for each in soup("h3")] == ["Screening", "Formulas", "Simulation", "Profile", "Study"]
    assert len(soup("img")) == 5
    assert pk.__version__ in soup.text


def test_only_an_earlier_report_is_replaced():
    pk.report("first")
    assert "second" in pk.report("second").read_text("utf-8")
    Path("runs.csv").write_text("P,time")
    with refused("is not a report"):
        pk.report("third", path="runs.csv")
    assert Path("runs.csv").read_text() == "P,time"


@pytest.mark.parametrize(
    ("results", "words"), [((), "nothing to show"), ((3,), "cannot show int"), (("case.html",), "pass path=")]
)
def test_mistakes_are_refused(results, words):
    with refused(words):
        pk.report(*results)


@pytest.fixture
def files():
    AMDAHL.write("amdahl.pam")
    for name, table in {"old": runs(0), "same": runs(1), "slow": runs(1, 1.1), "other": runs(1, sizes=[3])}.items():
        table.to_csv(f"{name}.csv", index=False)
    runs(1, sizes=[1, 2, 4]).to_csv("small.csv", index=False)


@pytest.mark.parametrize(
    ("words", "status"),
    [
        ("old.csv same.csv", 0),
        ("slow.csv old.csv", 0),
        ("old.csv slow.csv", 1),
        ("old.csv slow.csv --tolerance 20%", 0),
        ("old.csv same.csv --strict --tolerance 0.1%", 1),
        ("old.csv same.csv --strict --tolerance 5%", 0),
        ("old.csv small.csv --strict --tolerance 10%", 1),
        ("small.csv old.csv --strict --tolerance 10%", 0),
        ("old.csv other.csv", 2),
        ("old.csv missing.csv", 2),
    ],
)
def test_the_status_of_compare_suits_a_ci_job(files, words, status):
    assert main(["compare", *words.split()]) == status


@pytest.mark.slow
def test_plan_what_if_and_report(files, capsys):
    assert main(["plan", "old.csv", "--at", "P=8,16,32", "--efficiency", "70%", "--plot", "plan.png"]) == 0
    assert capsys.readouterr().out.startswith("Choose P = 16,")  # The truth is 77% there, and 62% at 32.
    assert Path("plan.png").read_bytes().startswith(b"\x89PNG")
    assert main(["plan", "amdahl.pam", "old.csv", "--deadline", "1s"]) == 1
    assert main(["plan", "amdahl.pam", "missing.csv"]) == 2
    assert main(["plan", "amdahl.pam", "old.csv", "--deadline", "soon"]) == 2

    capsys.readouterr()
    assert main(["what-if", "amdahl.pam", "old.csv", "--scale", "work=0.5", "--at", "P=50", "--csv"]) == 0
    assert pd.read_csv(io.StringIO(capsys.readouterr().out))["speedup"][0] == pytest.approx(4 / 3, rel=0.03)

    words = ["report", "amdahl.pam", "old.csv", "--efficiency", "0.7", "--output", "case.html"]
    assert (main(words), main(words)) == (0, 1)  # It overwrites nothing.
    assert "Choose P = 16," in Path("case.html").read_text("utf-8")
