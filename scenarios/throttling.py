"""What does it cost when chips throttle, one at a time or all together?

A script slows four chips, each in another replica, for a quarter of the time.

    python scenarios/throttling.py
"""

import sim

CHIPS = [0, 16, 32, 48]
SLOT_S = 20.0
THROTTLED = 0.6


def in_turn(run):
    while True:
        for chip in CHIPS:
            run.set_health(THROTTLED, chip=chip)
            yield run.sleep(SLOT_S)
            run.set_health(1, chip=chip)


def together(run):
    while True:
        for factor, length in ((THROTTLED, SLOT_S), (1, 3 * SLOT_S)):
            for chip in CHIPS:
                run.set_health(factor, chip=chip)
            yield run.sleep(length)


def slowdown(process, steps=8):
    script = sim.Script(process, [{"chip": chip} for chip in CHIPS])
    return sim.run("llama-70b", {"jobs.pretrain.steps": steps}, script=script).jobs.slowdown[0]


if __name__ == "__main__":
    for process in (in_turn, together):
        print(f"{process.__name__}: {slowdown(process):.2f} times as long")
