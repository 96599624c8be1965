import re

import pytest
import yaml

from sim.inputs.importers.convert import convert
from sim.inputs.importers.draft import ImportOptions


@pytest.fixture
def imported(tmp_path):
    """Imports some text, and gives the keys and the comments that come out."""

    def run(text, **options):
        (path := tmp_path / "theirs").write_text(text)
        printed = convert(path, ImportOptions(**options))
        (tmp_path / "ours.yaml").write_text(printed)
        comments = " ".join(re.findall(r"(?m)^# *(?:- )?(.*)", printed))
        return yaml.safe_load(printed), comments

    return run
