"""The report's figures, data and script; and results in a notebook."""

import html
import json
import re
import shutil
import subprocess
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context

import numpy as np
import pandas as pd
import pytest
from drawing import drawing
from reading import STORED, where

from beliefprobe import study
from beliefprobe.study.analyses.privilege.result import shown_length
from beliefprobe.study.pages import figures
from beliefprobe.study.pages.gallery import Gallery, Picture

NAME = '=HYPERLINK("x")<img src=x onerror=alert(1)>$'
# Opens the report in a frame, points at the middle of two cells, moves the slider, and tells all.
HARNESS = """<iframe src="page.html" width="1000" height="800"></iframe><pre></pre><script>
onload = () => {
  const page = frames[0].document, image = page.querySelector("img[alt^='Attention from']");
  const [{ box, columns, rows }] = JSON.parse(image.dataset.heatmaps);
  const { left, top, width, height } = image.getBoundingClientRect();
  const tips = [[0, 0], [2, 1], [-3, 0]].map(([column, row]) => {
    const clientX = left + width * (box[0] + (box[2] - box[0]) * (column + 0.5) / columns.length);
    const clientY = top + height * (box[1] + (box[3] - box[1]) * (row + 0.5) / rows.length);
    image.dispatchEvent(new frames[0].PointerEvent("pointermove", { clientX, clientY }));
    return page.querySelector("#tip").textContent;
  });
  const viewer = page.querySelector(".viewer"), slider = viewer.querySelector("input");
  slider.value = 3;
  slider.dispatchEvent(new Event("input"));
  document.querySelector("pre").textContent = JSON.stringify({
    tips,
    steps: [...viewer.querySelectorAll(".step:not([hidden])")].map(x => x.innerText),
    title: page.querySelector("h1[id]").textContent,
    broken: [...page.images].filter(x => !x.naturalWidth).length,
    unlinked: page.querySelectorAll("a[download]:not([href^='data:'])").length,
  });
};
</script>"""


@pytest.fixture(scope="module")
def reported(finished, tmp_path_factory):
    """A run under a hostile name, and its report beside another of fewer layers."""
    folder = tmp_path_factory.mktemp("report")
    run = shutil.copytree(finished["run"], folder / "run")
    manifest = json.loads((run / "manifest.json").read_text())
    manifest["settings"]["model"] = NAME
    (run / "manifest.json").write_text(json.dumps(manifest))
    other = shutil.copytree(STORED / "format-4", folder / "other")
    with drawing():
        study.report(run, other, out=folder / "page.html", figures=folder / "figures", format="pdf")
    return folder


def test_every_figure_is_exported_with_the_numbers_of_its_table(reported):
    page, files = (reported / "page.html").read_text(), list((reported / "figures").glob("[!.]*"))
    assert len(files) == 2 * page.count("<img ") and not re.search(r'(src|href)="(?!data:|#)', page)
    assert all(x.read_bytes().startswith(b"%PDF") for x in files if x.suffix == ".pdf")
    assert all(len(pd.read_csv(x)) for x in files if x.suffix == ".csv")

    depths = pd.read_csv(reported / "figures/probe-by-depth.csv")
    rows = depths[depths.panel.str.contains("answer") & (depths.series == f"'{NAME}")]
    stored = where(
        study.Run.open(reported / "run").analysis("probe").tables["layers"],
        site="answer",
        target="h",
    )
    np.testing.assert_allclose(rows[["y", "y_low", "y_high"]], stored[["r2", "low", "high"]])
    assert rows.x.tolist() == [0.5, 1] and not depths.series.str.startswith("=").any()
    assert depths[~depths.series.str.contains("HYPERLINK")].x.tolist() == [1]


def test_a_dot_that_is_drawn_aside_is_exported_at_its_place():
    chart = figures.Chart(3)
    [panel] = chart.grid(1, 1)
    panel.dots([1, 2], [5, 6], [[4, 5], [7, 8]], shift=0.1)
    assert panel.lines[0].get_xydata().tolist() == [[1.1, 5], [2.1, 6]]
    assert chart.table[["x", "y", "y_low", "y_high"]].to_numpy()[1].tolist() == [2, 6, 5, 8]


def test_the_table_names_panels_series_and_categories_and_leaves_out_decoration():
    chart = figures.Chart(3)
    hidden, panel = chart.grid(1, 2)
    hidden.set_visible(False)
    panel.curve([0], [1], color=figures.ORANGE)
    panel.curve([1], [2], color=figures.INK, label="$5 or $6")
    panel.dots(1, 3, label="steered", series="toward C")
    panel.plot([0, 1], [9, 9])
    panel.categories("x", ["first\nplace", "second"])
    panel.describe("Title", "place", "gain\nin nats")
    assert chart.table.to_numpy().tolist() == [
        ["1. Title", "orange", "place", "first place", "gain in nats", 1],
        ["1. Title", "$5 or $6", "place", "second", "gain in nats", 2],
        ["1. Title", "toward C", "place", "second", "gain in nats", 3],
    ]
    assert panel.get_legend_handles_labels()[1] == [r"\$5 or \$6", "steered"]


@drawing(rendered=False)
def test_a_heatmaps_box_runs_from_its_first_cell_to_its_last():
    chart = figures.Chart(3)
    cells = pd.DataFrame(
        [[1, 2], [3, np.nan]], pd.Index([4, 8], name="layer"), pd.Index([1, 2], name="round")
    )
    chart.add_axes((0.1, 0.2, 0.5, 0.7), axes_class=figures.Panel).heatmap(cells)
    chart.set_layout_engine("none")
    hung = Gallery().hang(Picture(lambda: chart, name="By round"))
    [found] = hung["heatmaps"]
    assert found["box"] == [0.1, 0.8, 0.6, 0.1] and found["values"] == [["1", "2"], ["3", "none"]]
    assert chart.table[["y", "x", "value"]].to_numpy()[2].tolist() == [8, 1, 3]
    assert hung["name"] == "by-round"


@pytest.mark.skipif(not shutil.which("chromium"), reason="needs Debian's chromium")
def test_in_a_browser_cells_show_their_values_the_game_steps_and_names_stay_text(
    reported, tmp_path
):
    (reported / "harness.html").write_text(HARNESS)
    flags = "--headless --no-sandbox --disable-gpu --no-first-run --disable-background-networking"
    command = ["chromium", *flags.split(), "--host-resolver-rules=MAP * ~NOTFOUND"]
    command += ["--allow-file-access-from-files", f"--user-data-dir={tmp_path}", "--dump-dom"]
    dom = subprocess.run(
        [*command, (reported / "harness.html").as_uri()],
        capture_output=True,
        text=True,
        timeout=120,
    ).stdout
    seen = json.loads(html.unescape(re.search("<pre>(.+?)</pre>", dom)[1]))
    assert (seen["title"], seen["broken"], seen["unlinked"]) == (NAME, 0, 0)

    run = study.Run.open(reported / "run")
    tables = run.analysis("privilege").tables
    heads = where(tables["heads"], source="answer", length=shown_length(tables["spans"]))
    ratio = heads.groupby(["layer", "span"]).ratio.mean()
    assert seen["tips"] == [
        f"layer {i}, round {t}: {ratio[i, t]:.3g}" for i, t in [(0, 1), (1, 3)]
    ] + [""]
    [step], game = seen["steps"], run.history.games[run.history.rounds.argmax()]
    true = where(run.targets("answer"), game=game, round=3).filter(regex="^p_")
    decoded = where(
        run.analysis("probe").tables["beliefs"], network="activations", game=game, round=3
    )
    expected = [*true.iloc[0], *decoded.filter(like="belief_").iloc[0]]
    assert re.findall(r"\d\.\d\d", step) == [f"{x:.2f}" for x in expected]


def test_the_methods_name_the_settings_and_only_what_was_done(reported):
    whole, bare = re.findall('class="methods">(.+?)</p>', (reported / "page.html").read_text())
    assert "60 games" in whole and "2 to 5 rounds" in whole and "an untrained network" in whole
    assert "flipping" in whole and "patches" not in whole and "HMM" not in whole
    assert "after layer 1," in bare and "untrained" not in bare and "flipping" not in bare


def test_a_command_and_its_result_cross_to_another_process():
    with ProcessPoolExecutor(1, get_context("spawn")) as pool:
        assert len(pool.submit(study.agents).result().tables["published"]) == 41


@drawing()
def test_results_show_in_a_notebook_and_give_dataframes(reported, finished):
    run = study.Run.open(reported / "run")
    assert "uses_evidence" in run._repr_html_() and "<img" not in run._repr_html_()
    assert "<table" in run.analysis("probe")._repr_html_()
    assert finished.tables["ladder"].verdict.to_dict() == finished["claims"]
    assert "answers_validly: " in finished._repr_html_() and json.dumps(finished)
    picture = study.pictures(run)["resid_post"]
    assert picture._repr_png_().startswith(b"\x89PNG") and "shuffled" in set(picture.data.series)
