from sim.studies.sweep.notes import gathered_notes


def test_notes_that_differ_only_in_their_figures_are_said_once():
    each = [["All.", f"It has {chips:,} chips."] for chips in (1024, 8, 16)] + [["All.", "Other."]]
    assert gathered_notes(each, str) == [
        "All.",
        "[0, 1, 2]: It has 1,024 chips. These figures are the first's.",
        "[3]: Other.",
    ]
