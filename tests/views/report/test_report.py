"""The HTML report in a real browser, and the trace for Perfetto."""

import json
import os
import shutil
import subprocess
from collections import defaultdict
from itertools import count, pairwise

import paper
import pytest

import sim

MARKUP = "</title></svg><script>console.error(1)</script><img src=x>$\\a$ 訓練"
FLAGS = (
    "--headless --disable-gpu --disable-quic --no-first-run --disable-background-networking "
    "--disable-component-update --disable-sync --remote-debugging-pipe"
)


class Browser:
    """Chromium, spoken to in its DevTools protocol over a pair of pipes."""

    def __init__(self, process):
        self.process, self.events, self._ids, self._unread = process, [], count(1), b""
        self._session = {}
        target = self.call("Target.createTarget", url="about:blank")
        self._session = self.call("Target.attachToTarget", flatten=True, **target)
        for domain in ("Network", "Log", "Runtime", "Page"):
            self.call(f"{domain}.enable")

    def call(self, method, **params):
        message = {"id": next(self._ids), "method": method, "params": params} | self._session
        self.process.stdin.write(json.dumps(message).encode() + b"\0")
        return self._until(lambda reply: reply.get("id") == message["id"])["result"]

    def _until(self, wanted):
        while True:
            while b"\0" not in self._unread:
                more = self.process.stdout.read(1 << 16)
                assert more, "Chromium ended"
                self._unread += more
            text, self._unread = self._unread.split(b"\0", 1)
            self.events.append(message := json.loads(text))
            if wanted(message):
                return message

    def value(self, expression):
        options = {"expression": expression, "returnByValue": True, "awaitPromise": True}
        return self.call("Runtime.evaluate", **options)["result"]["value"]

    def open(self, path):
        """What a page requests besides itself, and what it logs."""

        def heard(*methods):
            return [event["params"] for event in self.events if event.get("method") in methods]

        self.value("true")
        self.events = []
        self.call("Page.navigate", url=path.as_uri())
        while not self.value("location.protocol == 'file:' && document.readyState == 'complete'"):
            self.value("new Promise(done => setTimeout(done, 20, true))")
        self.value("document.fonts.ready.then(() => true)")
        urls = [event["request"]["url"] for event in heard("Network.requestWillBeSent")]
        logged = heard("Log.entryAdded", "Runtime.exceptionThrown", "Runtime.consoleAPICalled")
        return [url for url in urls if url != path.as_uri()], logged


@pytest.fixture(scope="module")
def browser(tmp_path_factory):
    if not (chromium := shutil.which("chromium")):
        pytest.skip("needs chromium on the PATH")
    flags = [*FLAGS.split(), f"--user-data-dir={tmp_path_factory.mktemp('profile')}"]
    flags += ["--no-sandbox"] * (os.geteuid() == 0)
    # Chromium reads the protocol from descriptor 3, and writes it to 4.
    command = ["sh", "-c", 'exec "$@" 3<&0 4>&1 </dev/null >/dev/null 2>&1', "sh", chromium, *flags]
    with subprocess.Popen(
        command, bufsize=0, stdin=subprocess.PIPE, stdout=subprocess.PIPE
    ) as child:
        try:
            yield Browser(child)
        finally:
            child.terminate()


def step(name="train"):
    job = {"name": name, "parallel": {"tp": 2, "pp": 2}, "steps": 2}
    return sim.run(paper.training(name=name, description=name), {"jobs.0": job})


def weeks(name="train"):
    jobs = [{"name": f"{name}{n}", "kind": "fixed", "runtime": "2 h", "chips": 4} for n in range(5)]
    fault = {"chip": 0, "start": "1 h", "duration": "1 h"}
    cluster = paper.cluster(sources={name: {"basis": "assumed", "source": name}}, caveat=name)
    return sim.run(
        {"name": name, "cluster": cluster, "campaign": {}, "jobs": jobs, "faults": [fault]}
    )


def test_the_browser_would_notice_a_request_or_an_error(browser, tmp_path):
    (page := tmp_path / "bad.html").write_text("<img src=missing.png><script>oops()</script>")
    requests, logged = browser.open(page)
    assert requests == [(tmp_path / "missing.png").as_uri()]
    assert "oops" in json.dumps(logged)


@pytest.mark.parametrize(
    ("simulate", "plots"),
    [
        (step, ["ledger", "timeline", "links", "link_load", "bus_bandwidth", "topology"]),
        (weeks, ["ledger", "goodput", "occupancy", "schedule", "topology"]),
    ],
)
def test_a_report_makes_no_request_logs_nothing_and_shows_names_as_text(
    browser, cli, tmp_path, simulate, plots
):
    simulate(MARKUP).save(tmp_path / "out")
    assert cli("report", tmp_path / "out").status == 0
    assert browser.open(tmp_path / "out" / "report.html") == ([], [])
    assert browser.value("document.querySelector('h1').textContent") == MARKUP
    assert browser.value("document.querySelectorAll('script, img').length") == 0
    drawn = "[...document.querySelectorAll('figure')].filter(x => x.offsetHeight > 100)"
    assert browser.value(f"{drawn}.map(x => x.id)") == plots


def in_order(path, *marks):
    page = path.read_text("utf-8")
    assert "://" not in page
    places = [page.index(mark) for mark in marks]
    return places == sorted(places)


def test_the_question_comes_first_then_the_answer_its_range_and_its_doubt_and_flags_last(tmp_path):
    job = {"tokens": "2B", "checkpoint": [{"interval": "5 min", "save": "7 s"}]}
    job["recovery"] = {"policy": "replica", "restart": "42 s"}
    changes = {"jobs.0": job, "campaign": {}, "faults": [{"chip": 0, "factor": 0.5}]}
    scenario = paper.training(cluster="trn2", expect={"jobs.train.cost_usd": {"max": 1}})
    result = sim.run(scenario, changes)
    assert "extrapolation" in result.notes[0]
    assert in_order(
        result.save_report(tmp_path / "a.html"),
        *("in 4 layers", "2 billion", "16 sequences of 128", "every 5 min", "42 s to restart"),
        *("$35.76 for a node-hour", "cost at most $1.00", "ends after", "would likely take"),
        *('class="missed"', "on trainium2 are an extrapolation", "<svg", "Assumptions"),
        *("Method", "ultrasim calibrate", "reprice"),
    )


def test_the_question_states_the_deliveries(tmp_path):
    late = [{"chips": 16, "at": "2027-03-11"}, {"share": 0.5, "at": "20 d"}]
    scenario = {
        "cluster": {"system": "trn2", "chips": 64, "deliveries": late},
        "jobs": [{"name": "a", "kind": "fixed", "runtime": "1 h"}],
        "campaign": {"start_date": "2027-03-01", "duration": "15 d"},
    }
    assert in_order(
        sim.run(scenario).save_report(tmp_path / "a.html"),
        *("16 chips at the start", "16 more on 2027-03-11", "32 more on 2027-03-21, after 20 d"),
        "it needs 64 chips, and 32 have arrived",
    )


def test_the_reports_of_a_forecast_a_sweep_and_a_comparison(browser, cli, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    hours = ["2 h", "4 h", "6 h", "8 h"]
    expect = {"jobs.0.end_s": {"max": "7 h", "chance": 0.9}}
    scenario = sim.load(paper.fixed(name=MARKUP, expect=expect), {"jobs.0.name": MARKUP})
    changes = {"uncertain": {"jobs.0.runtime": hours}, "cluster.price_per_node_hour": None}
    sim.forecast(scenario, changes, draws=8, workers=1, out="forecast")
    sim.sweep(scenario, {"cluster.price_per_node_hour": [4, 3, 2, 1]}, workers=1, out="sweep")
    sim.run(scenario).save("ten")
    sim.run(scenario, {"jobs.0.runtime": "5 h", "cluster.price_per_node_hour": None}).save("five")
    wanted = {
        ("forecast",): (
            "one of 2 h, 4 h",
            "after 5 h at the median",
            "75%",
            "explains 100%",
            "deadline 7 h",
        ),
        ("sweep",): ("4, 3, 2, 1", "Cheapest: cluster.price_per_node_hour = 1 (cost $10.00)"),
        ("ten", "five"): (
            "10 h undisturbed",
            "5 h undisturbed",
            "Soonest: five",
            "want of a price: five",
        ),
    }
    for folders, marks in wanted.items():
        assert cli("report", *folders).status == 0
        page = tmp_path.joinpath(*folders[: len(folders) == 1], "report.html")
        assert in_order(page, "The question", *marks, "Method")
        assert browser.open(page) == ([], [])
        assert browser.value("document.querySelectorAll('script, img').length") == 0
        assert MARKUP in browser.value("document.body.innerText")
    assert "holds a sweep" in cli("report", "ten", "sweep").err
    assert "--trace takes" in cli("report", "forecast", "--trace").err


def test_a_shared_cluster_is_answered_by_its_users_and_a_service_by_its_demand(tmp_path):
    chat = {
        "name": "chat",
        "kind": "service",
        "user": "product",
        "demand": [{"at": 0, "chips": 32}],
    }
    cluster, campaign = {"system": "trn2", "chips": 16}, {"duration": "1 h"}
    alone = sim.run({"cluster": cluster, "jobs": [chat], "campaign": campaign})
    assert "gets 50.0% of the chip time" in alone.save_report(tmp_path / "a.html").read_text(
        "utf-8"
    )
    many = sim.run(alone.scenario, {"jobs": [chat | {"name": name} for name in "abcd"]})
    page = many.save_report(tmp_path / "b.html").read_text("utf-8")
    assert page.index("The answer") < page.index("product") < page.index("<h2>Plots")


def test_a_run_in_which_nothing_ran_has_a_report_and_a_trace(tmp_path):
    job = {"name": "huge", "kind": "fixed", "runtime": "1 h", "chips": 64}
    result = sim.run({"cluster": paper.cluster(), "campaign": {}, "jobs": [job]})
    assert "was rejected" in result.save_report(tmp_path / "a.html").read_text("utf-8")
    assert "reject" in result.save_trace(tmp_path / "a.json").read_text()


def test_a_wrong_folder_is_refused(cli, tmp_path):
    status, _, err = cli("report", tmp_path)
    assert (status, list(tmp_path.iterdir())) == (2, [])
    assert "not a saved result" in err
    for path in (tmp_path, tmp_path / "no" / "trace.json"):
        with pytest.raises(sim.ScenarioError, match="cannot write"):
            sim.run(paper.ring()).save_trace(path)


def tracks(path):
    """The slices of each named track, and all the events."""
    events = json.loads(path.read_text())["traceEvents"]
    names = {(x["pid"], x["tid"]): x["args"]["name"] for x in events if x["ph"] == "M"}
    slices = defaultdict(list)
    for x in (event for event in events if event["ph"] == "X"):
        slices[names[x["pid"], 0], names[x["pid"], x["tid"]]].append((x["ts"], x["ts"] + x["dur"]))
    return slices, events


def test_a_trace_has_every_operation_in_microseconds_and_none_overlap(cli, tmp_path):
    (result := step()).save(tmp_path / "out")
    assert cli("report", tmp_path / "out", "--trace").status == 0
    slices, _ = tracks(tmp_path / "out" / "trace.json")
    assert sum(map(len, slices.values())) == len(result.timeline) + len(result.steps)
    assert all(a[1] <= b[0] for track in slices.values() for a, b in pairwise(track))
    computing = sum(end - start for start, end in slices["train, rank 0", "compute"])
    assert computing == pytest.approx(1e6 * result.chips["compute_s"][0], rel=0.01)


def test_a_campaign_s_trace_has_its_jobs_events_and_counters(tmp_path):
    slices, events = tracks(weeks().save_trace(tmp_path / "trace.json"))
    assert slices["cluster", "train0"][0] == pytest.approx((0, 3.6e9))
    assert {x["ts"] for x in events if x["name"] == "interruption"} == {3.6e9}
    down = [(x["ts"], x["args"]["count"]) for x in events if x["name"] == "down_chips"]
    assert down == [(0, 0), (3.6e9, 8), (7.2e9, 0)]


def test_a_trace_has_a_counter_for_the_load_on_each_link(tmp_path):
    _, events = tracks(sim.run(paper.ring()).save_trace(tmp_path / "trace.json"))
    counter = [x for x in events if x["ph"] == "C"]
    assert {x["name"] for x in counter} == {"link 0: scale-up bus"}
    assert [x["ts"] for x in counter] == [0, 17_500]
    assert [x["args"]["bytes_per_s"] for x in counter] == pytest.approx([100e9, 0])
