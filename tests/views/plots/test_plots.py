"""What each plot draws, read back from its axes."""

import io
import itertools
import warnings

import matplotlib
import numpy as np
import paper
import pytest
from matplotlib import dates, pyplot
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.text import Text

import sim
from sim.views.plots import PLOTS, fonts

matplotlib.use("agg")
AWKWARD = "_$\\frac{$ <b>"
"""Matplotlib hides a label that starts so, and cannot parse what lies between its dollar signs."""


@pytest.fixture(autouse=True)
def _no_figures_left():
    yield
    pyplot.close("all")


@pytest.fixture(scope="module")
def pipeline():
    job = {"name": AWKWARD, "steps": 2, "parallel": {"tp": 2, "pp": 2}}
    return sim.run(paper.training(), {"jobs.0": job, "cluster.scale_up.0.name": AWKWARD})


@pytest.fixture(scope="module")
def queue():
    """One job loses an hour's work and waits an hour for its chip; the next waits for it."""
    job = {"kind": "fixed", "runtime": "2 h"}
    return sim.run(
        {
            "cluster": paper.cluster(),
            "campaign": {"takes_out": "chip"},
            "faults": [{"chip": 0, "start": "1 h", "duration": "1 h"}],
            "jobs": [job | {"name": AWKWARD}, job | {"name": "next", "chips": 4}],
        }
    )


def texts(ax):
    return [text.get_text() for text in ax.findobj(Text)]


@pytest.mark.parametrize("kind", PLOTS)
def test_every_plot_draws_every_kind_of_result_and_leaves_names_as_text(kind, pipeline, queue):
    settings = dict(matplotlib.rcParams)
    for result in (pipeline, queue):
        ax = result.plot(kind)
        assert isinstance(ax, Axes)
        ax.figure.savefig(io.BytesIO(), format="svg")
    assert dict(matplotlib.rcParams) == settings


def test_a_plot_with_no_data_says_what_would_give_it_some(pipeline, queue):
    assert any("Add `campaign`" in text for text in texts(pipeline.plot.goodput()))
    assert any("without `campaign`" in text for text in texts(queue.plot.timeline()))


def test_a_plot_uses_the_axes_that_it_is_given(pipeline):
    ax = Figure().add_subplot()
    assert pipeline.plot.links(ax=ax) is ax
    assert not pyplot.get_fignums()


def test_the_ledger_shows_each_line_s_share(queue):
    def shares(ax):
        names = [label.get_text() for label in ax.get_yticklabels()]
        return dict(zip(names, (bar.get_width() for bar in ax.patches), strict=True))

    # Of 8 chips × 6 h: 16 + 8 chip-hours of work, 8 idle, 8 lost, 7 waiting and 1 down.
    expected = {"compute": 24, "idle": 8, "lost_work": 8, "waiting": 7, "down": 1}
    assert shares(queue.plot.ledger()) == pytest.approx({k: x / 48 for k, x in expected.items()})
    assert shares(queue.plot.ledger("next")) == {"compute": 1}


def test_goodput_falls_while_work_is_lost_and_ends_at_the_job_s(queue):
    hours, goodput = queue.plot.goodput(AWKWARD).lines[0].get_data()
    assert np.interp([1.5, 3, 4], hours, goodput) == pytest.approx([0, 1 / 3, 1 / 2])
    assert f"{AWKWARD}: 50.0%" in texts(queue.plot.goodput())


def test_occupancy_stacks_up_to_the_cluster(queue):
    held, _, everything = (layer.get_data() for layer in queue.plot.occupancy().patches)
    assert held.values @ np.diff(held.edges) == pytest.approx(48 - 8 - 1)
    assert set(everything.values) == {8}


def test_the_schedule_shows_the_wait_and_the_run(queue):
    bars = [path.get_extents() for x in queue.plot.schedule().collections for path in x.get_paths()]
    second = [(bar.x0, bar.x1) for bar in bars if bar.y0 > 0.5]
    assert (second[0], second[-1]) == ((0, 4), (4, 6))


def test_the_timeline_keeps_each_rank_s_busy_time(pipeline):
    ax = pipeline.plot.timeline(step=1)
    start, end = pipeline.steps[["start_s", "end_s"]].iloc[1]
    unit_s = (end - start) / np.ptp(ax.get_xlim())
    drawn = sum(
        box.width * (colour[3] - 0.15) / 0.85
        for bars in ax.collections
        for path, colour in zip(bars.get_paths(), bars.get_facecolor(), strict=True)
        if (box := path.get_extents()).y0 == -0.42
    )
    assert ax.get_xlim()[0] == pytest.approx(start / unit_s)
    assert drawn * unit_s == pytest.approx(pipeline.chips["compute_s"][0] / 2)
    assert pipeline.plot.timeline(between=("10 us", "50 us")).get_xlim() == pytest.approx((10, 50))


def test_link_load_and_bus_bandwidth_of_a_ring():
    result = sim.run(paper.ring(), {"cluster.scale_up.0.latency": "1 us"})
    mean = result.plot.links().containers[-1][0].get_width()
    assert mean == pytest.approx(17.5 / 17.514)
    ax = result.plot.bus_bandwidth()
    sizes, rates = map(np.array, ax.lines[0].get_data())
    assert rates == pytest.approx(1.75 * sizes / (14e-6 + 1.75 * sizes / 100e9))
    assert list(ax.collections[0].get_offsets()[0]) == pytest.approx([1e9, 1.75e9 / 17.514e-3])


@pytest.mark.parametrize(
    ("system", "chips", "drawn", "rate"),
    [
        ("rainier", 499_712, 64, "6.25 GB/s"),  # a 200 Gb/s NIC, at 4:1
        ("trn2", 16, 16, "512 GB/s"),  # four links of 128 GB/s
        ("p5", 16, 8, "50 GB/s"),  # 400 Gb/s a chip
    ],
)
def test_the_topology_draws_a_domain_and_each_level_s_bandwidth(system, chips, drawn, rate):
    job = {"name": "idle", "kind": "fixed", "runtime": "1 s", "chips": 1}
    ax = sim.run({"cluster": {"system": system, "chips": chips}, "jobs": [job]}).plot.topology()
    assert len(ax.lines[0].get_xdata()) == drawn
    assert rate in texts(ax)


@pytest.mark.parametrize(
    ("kind", "options", "message"),
    [
        ("ledgr", {}, 'Did you mean "ledger"'),
        ("ledger", {"job": "other"}, "no job"),
        ("timeline", {"step": 2}, "steps 0 to 1"),
        ("timeline", {"between": (1, 2)}, "needs a unit"),
        ("timeline", {"between": ("2 s", "1 s")}, "after the first"),
    ],
)
def test_bad_arguments_are_refused(pipeline, kind, options, message):
    with pytest.raises(sim.ScenarioError, match=message):
        pipeline.plot(kind, **options)


def test_a_timeline_that_filled_up_is_not_drawn_as_waiting():
    result = sim.run(paper.ring(), {"jobs.sum.repeat": 30_000})
    recorded_s = result.timeline["end_s"].max()
    ax = result.plot.timeline(between=("0 s", "1 h"))
    assert recorded_s < result.summary["simulated_s"]
    assert ax.get_xlim()[1] == pytest.approx(recorded_s / 60)
    assert "as far as it was recorded" in ax.get_title("left")


def test_the_load_over_time_marks_when_a_link_was_full():
    result = sim.run(paper.ring(faults=[{"link": [0, 1], "factor": 0.5, "start": "10 ms"}]))
    ax = result.plot.link_load("bus")
    corners = ax.collections[1].get_paths()[0].vertices  # the first strip's "full"
    raised = corners[corners[:, 1] > corners[:, 1].min(), 0]
    assert (raised.min(), raised.max()) == pytest.approx((0, 10))
    assert ax.get_xlabel() == "milliseconds"
    with pytest.raises(sim.ScenarioError, match="bus"):
        result.plot.link_load("buss")


def overprinted(figure):
    """The pairs of titles, subtitles and legends that overlap."""
    figure.draw_without_rendering()
    parts = [
        x for ax in figure.axes for x in (ax._left_title, *ax.texts[-1:], ax.get_legend()) if x
    ]
    boxes = [(part, part.get_window_extent()) for part in parts]
    return [(a, b) for (a, x), (b, y) in itertools.combinations(boxes, 2) if x.overlaps(y)]


def test_lines_share_axes_with_one_unit_and_one_legend_and_other_plots_get_a_panel(queue):
    long = sim.run(paper.fixed(name="long"), {"jobs.a.runtime": "10 d"})
    ax = queue.plot.goodput(job="next")
    assert long.plot.goodput(ax=ax) is ax
    assert (ax.get_xlabel(), ax.get_xlim()) == ("hours", (0, 240))
    assert len({line.get_color() for line in ax.lines}) == 2
    assert [x.get_text().partition(",")[0] for x in ax.get_legend().texts] == ["scenario", "long"]
    panels = [result.plot.ledger(ax=ax) for result in (queue, long)]
    assert ax.figure.axes == [ax, *panels]
    assert panels[1].get_title("left").startswith("long: ")
    assert overprinted(ax.figure) == []


def test_plots_side_by_side_fold_their_words(pipeline):
    figure = Figure(figsize=(9, 4))
    for ax, kind in zip(figure.subplots(1, 2), ("timeline", "link_load"), strict=True):
        pipeline.plot(kind, ax=ax)
    assert overprinted(figure) == []


def test_letters_come_from_a_font_that_has_them_or_a_warning_names_one(monkeypatch):
    """Matplotlib's own STIX has a circled letter that its default font lacks."""
    stix = f"{matplotlib.get_data_path()}/fonts/ttf/STIXGeneral.ttf"
    monkeypatch.setattr(fonts, "_installed", lambda: [(stix, fonts.FT2Font(stix))])
    monkeypatch.setattr(fonts, "_family_with", fonts._family_with.__wrapped__)
    ax = sim.run(paper.fixed(), {"jobs.0.name": "Ⓐ"}).plot.schedule()
    with warnings.catch_warnings(action="error"):
        ax.figure.savefig(io.BytesIO())
    with pytest.warns(UserWarning, match='"訓ท".* Noto Sans CJK .* Noto Sans Thai'):
        sim.run(paper.fixed(), {"jobs.0.name": "訓ท"}).plot.schedule()


def test_a_forecast_s_distribution_and_tornado():
    scenario = paper.fixed(
        campaign={"start_date": "2027-03-01", "duration": "7 d"},
        uncertain={"jobs.0.runtime": ["2 d", "4 d", "6 d", "8 d"]},
        expect={"jobs.0.end_date": {"max": "2027-03-06"}},
    )
    forecast = sim.forecast(scenario, {"jobs.0.name": AWKWARD}, draws=8, workers=1)
    ax = forecast.plot.distribution()
    days, shares = ax.lines[0].get_data()
    assert days[1:-1] - dates.datestr2num("2027-03-01") == pytest.approx([2, 2, 4, 4, 6, 6])
    assert shares[-1] == 0.75
    assert "deadline 2027-03-06: met in 50%" in texts(ax)
    assert {"2027-03-03", "never"} <= set(texts(forecast.plot.tornado(ax=ax)))
    ax.figure.savefig(io.BytesIO(), format="svg")
    assert "No unknown" in "".join(texts(forecast.plot.tornado(column="chips")))
    with pytest.raises(sim.ScenarioError, match='Did you mean "cost_usd"'):
        forecast.plot.distribution(column="cost")
