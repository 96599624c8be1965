"""Chips that arrive late, on paper."""

import pytest
from campaign.toys import (
    by_site,
    cluster,
    delivery,
    fault,
    fixed,
    fleet,
    ledger,
    play,
    recovery,
    row,
    times,
    training,
)

import sim

approx = pytest.approx

PRICES = {"price_per_node_hour": 3600, "power_per_node": "10 W"}
GROWS = {"min_chips": 1} | recovery(policy="elastic")


def test_a_job_grows_with_deliveries_and_pays_only_for_what_has_come():
    """4 chips for 100 s, 6 for 100 s and then 8 do the 8 × 200 chip-seconds by 275 s."""
    machines = cluster(8, deliveries=[delivery(2, 200), delivery(2, 100)], **PRICES)
    result = play(machines, [fixed("a", 8, 200, **GROWS)])
    assert row(result)["end_s"] == approx(275)
    assert times(result, "grow") == times(result, "delivery") == [100, 200]
    assert ledger(result) == approx({"compute": 1600, "undelivered": 600})
    assert result.summary["cost_usd"] == approx(row(result)["cost_usd"]) == 1600
    assert result.power["power_w"].tolist() == approx([40, 60, 80])
    assert result.chips["compute_s"].tolist() == approx([275] * 4 + [175] * 2 + [75] * 2)
    assert result.occupancy["undelivered_chips"].tolist()[:3] == [4, 2, 0]
    assert not result.occupancy["down_chips"].any()


def test_a_job_without_min_chips_waits_for_all_and_a_smaller_one_backfills():
    machines = cluster(8, deliveries=[delivery(4, 100)])
    jobs = [fixed("all", 8, 10), fixed("long", 2, 101), fixed("short", 2, 100)]
    result = play(machines, jobs, scheduler={"policy": "backfill"})
    assert result.jobs["start_s"].tolist() == [100, 110, 0]


def test_chips_cannot_fail_before_they_arrive(monkeypatch):
    monkeypatch.setattr("sim.campaign.limits.MAX_SETBACKS", 20)
    machines = cluster(4, deliveries=[delivery(3, 5000)])
    failures = [{"component": "chip", "mtbf": "50 s", "repair": "1 ms"}]
    result = play(machines, [fixed("a", 4, 1)], [fault(10, chip=3)], failures=failures)
    early = result.events.query("kind in ('failure', 'fault') and time_s < 5000")
    assert set(early["component"]) == {"chip 0"}
    assert len(early) == approx(100, abs=30)
    assert row(result)["status"] == "finished"


def test_a_site_s_deliveries_are_its_own_last_chips_and_the_cluster_s_are_the_last_site_s():
    late = {"chips": 4, "deliveries": [delivery(1, 30)], "price_per_node_hour": 7200}
    machines = fleet(late, 2, 2, deliveries=[delivery(3, 50)], **PRICES)
    result = play(machines, [], duration="100 s")
    assert by_site(result, "cost_usd") == approx([2 * 370, 150, 100])
    assert result.events["component"].tolist() == ["site a", "site b", "site c"]


def test_a_share_of_a_site_that_its_power_sizes_is_whole_domains():
    site = {"max_power": "100 W", "deliveries": [{"share": "45%", "at": "1 h"}]}
    result = play(fleet(site, node=2, domain=4, **PRICES), [], duration="1 s")
    assert (result.summary["chips"], ledger(result)["undelivered"]) == (20, 8)


def test_a_delivery_may_be_dated():
    machines = fleet(2, {"chips": 2, "deliveries": [{"chips": 2, "at": "2027-03-03"}]})
    result = play(machines, [fixed("a", 4, 10)], start_date="2027-03-01")
    assert row(result)["start_s"] == 2 * 86400


def test_a_replay_has_every_chip_and_says_so():
    machines = cluster(4, deliveries=[delivery(2, 100)], **PRICES)
    result = sim.run({"cluster": machines, "jobs": [training("a", 4)]})
    assert result.summary["cost_usd"] == approx(4 * result.summary["simulated_s"])
    assert any("only a campaign reads `deliveries`" in note for note in result.notes)


@pytest.mark.parametrize(
    ("machines", "words"),
    [
        (
            cluster(4, deliveries=[delivery(3, 1), delivery(3, 2)]),
            "bring 6 chips, but the cluster has 4",
        ),
        (fleet(8, {"chips": 2, "deliveries": [delivery(3, 1)]}), 'site "b" has 2 in all'),
        (fleet(2, 2, deliveries=[delivery(5, 1)]), "deliver 1 fewer"),
        (cluster(4, deliveries=[{"at": "1 h"}]), "either `chips` or a `share`"),
        (
            cluster(4, deliveries=[{"chips": 1, "at": "2027-03-03"}]),
            "deliveries.0.at: .* no `start_date`",
        ),
    ],
)
def test_bad_deliveries_are_refused(machines, words):
    with pytest.raises(sim.ScenarioError, match=words):
        play(machines, [], duration="1 s")


def test_a_share_that_rounds_to_no_chips_is_noted():
    machines = cluster(8, 4, 4, deliveries=[{"share": 0.25, "at": "10 s"}])
    result = play(machines, [fixed("a", 8, 5)])
    assert row(result)["end_s"] == 5
    assert any("holds no chips back" in note for note in result.notes)
