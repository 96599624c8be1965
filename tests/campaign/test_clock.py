"""The order of things that happen at the same instant."""

from sim.campaign.clock import CAMPAIGN_END, FAILURES, SCHEDULING, CampaignClock


def test_an_instant_goes_by_priority_and_then_by_age():
    clock, order = CampaignClock(), []

    def note(name, event):
        event.callbacks.append(lambda _: order.append(name))
        return event

    note("scheduling", clock.at(5, SCHEDULING))
    first = note("first failure", clock.at(5, FAILURES))
    first.callbacks.append(lambda _: note("its effect", clock.timeout(0)))
    note("second failure", clock.at(5, FAILURES))
    note("end", clock.at(5, CAMPAIGN_END))
    note("work", clock.timeout(5))
    clock.run()
    assert order == ["work", "end", "first failure", "its effect", "second failure", "scheduling"]


def test_an_event_is_never_early_by_a_rounding_error():
    assert 0.2 + (0.9 - 0.2) < 0.9
    clock = CampaignClock(0.2)
    clock.run(clock.at(0.9))
    assert 0.9 <= clock.now < 0.9 + 1e-15
