"""The notebooks in analysis/ run from top to bottom, and are stored without their outputs."""

from pathlib import Path

import nbformat
import pytest
from nbclient import NotebookClient

ANALYSIS = Path(__file__).parents[2] / "analysis"


@pytest.mark.parametrize(
    "name", ["first_step", "collectives", "failures", "scheduling", "forecast"]
)
def test_a_notebook_runs_and_draws_its_plots(name, tmp_path, monkeypatch):
    notebook = nbformat.read(ANALYSIS / f"{name}.ipynb", as_version=4)
    code = [cell for cell in notebook.cells if cell.cell_type == "code"]
    assert not any(cell.outputs or cell.execution_count for cell in code)
    monkeypatch.delenv("MPLBACKEND", raising=False)
    NotebookClient(notebook, timeout=600, resources={"metadata": {"path": tmp_path}}).execute()
    outputs = [output for cell in code for output in cell.outputs]
    assert [output.text for output in outputs if output.get("name") == "stderr"] == []
    drawn = sum("image/png" in output.get("data", {}) for output in outputs)
    assert drawn == sum(cell.source.count(x) for cell in code for x in (".plot.", "plt.figure"))
    assert list(tmp_path.iterdir()) == []
