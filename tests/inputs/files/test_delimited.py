from datetime import UTC, datetime

import pytest

from sim import ScenarioError
from sim.inputs.files.dates import read_clock, read_moment
from sim.inputs.files.delimited import read_table
from sim.inputs.files.table import BadCell
from sim.inputs.files.text import read_text

COLUMNS = {"name": ["job"], "runtime": ["elapsed"], "chips": [], "submit": ["submit_time"]}
CLEAN = "name,runtime,chips,submit\nalpha,1.5,1024,2027-03-14\nbeta,7200,8,2027-04-01\n"
MARCH_14, APRIL_1 = 1804982400, 1806537600


def read(tmp_path, content):
    path = tmp_path / "log.csv"
    path.write_bytes(content.encode() if isinstance(content, str) else content)
    table = read_table(path, COLUMNS, required=["name", "runtime"])
    return [
        (
            table.text(row, "name"),
            table.quantity(row, "runtime", "time", "s"),
            table.count(row, "chips"),
            table.moment(row, "submit"),
        )
        for row in table.rows
    ]


@pytest.mark.parametrize(
    "content",
    [
        CLEAN,
        CLEAN.encode("utf-8-sig"),
        CLEAN.encode("utf-16"),
        CLEAN.encode("utf-16-be"),
        CLEAN.replace("\n", "\r\n"),
        CLEAN.replace("\n", "\r"),
        CLEAN.replace(",", "\t"),
        CLEAN.replace(",", "|"),
        CLEAN.replace(",", "   "),
        CLEAN.replace(",", ",\u00a0"),
        "sep=;\n" + CLEAN.replace(",", ";").replace("1.5", "1,5").replace("7200", "7.200"),
        "Jobs, March 2027\n,,,\n\n" + CLEAN.replace("\nbeta", "\n,,,\n# a remark\nbeta"),
        CLEAN.replace("1024", '"1,024"').replace("7200", '"7200"'),
        CLEAN.replace("name,runtime,chips,submit", "Job, Run Time (s), CHIPS, SubmitTime"),
        CLEAN.replace("7200", "02:00:00").replace("1.5", "1500 ms"),
        CLEAN.replace("runtime", "runtime_ms").replace("1.5", "1500").replace("7200", "7.2e6"),
        CLEAN.replace("2027-03-14", "3/14/2027").replace("2027-04-01", "4/1/2027"),
        CLEAN.replace("2027-03-14", "14/03/27").replace("2027-04-01", "01/04/27"),
        CLEAN.replace("2027-03-14", "14-Mar-2027").replace("2027-04-01", '"April 1, 2027"'),
        CLEAN + CLEAN.splitlines()[0],
        f"```csv\n{CLEAN}```\n",
        CLEAN.replace("1024", "１０２４"),
        CLEAN.replace("alpha,1.5", ",(ms),,\nalpha,1500").replace("7200", "7.2e6"),
    ],
)
def test_a_table_as_people_save_it(tmp_path, content):
    assert read(tmp_path, content) == [("alpha", 1.5, 1024, MARCH_14), ("beta", 7200, 8, APRIL_1)]


@pytest.mark.parametrize(
    ("content", "said"),
    [
        ("name;runtime\na;1.500\n", r"log.csv:2: .*decimal mark or a thousands"),
        ("name,runtime,submit\n\na,1,01/02/2027\n", r"log.csv:3: .*day or the month"),
        ("name,chips\na,1\n", r"log.csv:1: .*runtime or elapsed"),
        ("name,runtime,Run_Time\n", "both give runtime"),
        ("", "the header has nothing"),
        (b"PK\x03\x04\x00\x00\xff", "not a text file"),
    ],
)
def test_an_ambiguous_or_broken_file_is_refused_whole(tmp_path, content, said):
    with pytest.raises(ScenarioError, match=said) as caught:
        read(tmp_path, content)
    assert not isinstance(caught.value, BadCell)


@pytest.mark.parametrize("row", ["a,soon,1", "a,1,2.5", "a,1,5,8", "a,1e999,1", '"a,1,1'])
def test_a_bad_cell_names_its_line(tmp_path, row):
    with pytest.raises(BadCell, match=r"log.csv:3: "):
        read(tmp_path, f"name,runtime,chips\nb,1,1\n{row}\n")


def test_missing_cells(tmp_path):
    assert read(tmp_path, "name,runtime,chips,submit\na,N/A\n") == [("a", None, None, None)]


@pytest.mark.parametrize(
    "text",
    [
        "2027-03-14T15:30:00",
        "2027-03-14 15:30",
        "2027-03-14T17:30:00+02:00",
        "2027-03-14T10:30:00.000-0500",
        "2027/03/14 15:30:00Z",
        "14.03.2027 15:30",
        "3/14/2027 3:30 PM",
        "Sun Mar 14 15:30:00 2027",
        "2027-03-14 17:30 UTC+02:00",
        "Mar-14-2027_15:30",
        "2027-03-14 15:29:60",
        "Sunday, 14th March 2027, 15:30 UTC",
    ],
)
def test_dates(text):
    assert read_moment(text) == datetime(2027, 3, 14, 15, 30, tzinfo=UTC)


@pytest.mark.parametrize(
    "text",
    [
        "2027-02-30",
        "2027-03-14 25:00",
        "soon",
        "12:30",
        "3.5",
        "March 2027",
        "14 March",
        "1 2 2027",
    ],
)
def test_what_is_not_a_date(text):
    assert read_moment(text) is None


def test_slurm_durations():
    texts = ["1-02:03:04", "100:00:00", "03:04", "1:61"]
    assert [read_clock(text) for text in texts] == [93784, 360000, 184, None]


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "utf-32", "cp1252"])
@pytest.mark.parametrize("text", ["# The sites€' sizes", "\x1b[0m tp × pp: 15 µs, José\n"])
def test_symbols_and_colour_codes_do_not_change_the_encoding(tmp_path, text, encoding):
    (tmp_path / "a").write_bytes(text.encode(encoding))
    assert read_text(tmp_path / "a") == text


def test_text_from_windows(tmp_path):
    (tmp_path / "a").write_bytes("15\u00a0µs\r\n".encode("cp1252"))
    assert read_text(tmp_path / "a") == "15 µs\n"
    with pytest.raises(ScenarioError, match="larger than the limit"):
        read_text(tmp_path / "a", limit=3)
    with pytest.raises(ScenarioError, match="is a folder"):
        read_text(tmp_path)
