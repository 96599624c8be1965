"""The JSON reports of nccl-tests (`-J`) and nccom-test (`--report-to-json-file`)."""

import json
import re
from typing import Any

from sim.inputs.measurements.benchmark import NCCL_TEST, BenchmarkLog
from sim.spec.errors import ScenarioError

_REPORT = re.compile(r'"size\(B\)"|"(?:out_of_place|in_place)"\s*:')


def is_report(text: str) -> bool:
    return bool(_REPORT.search(text))


def read_report(text: str, path: str) -> BenchmarkLog:
    try:
        report = json.loads(text)
    except json.JSONDecodeError as error:
        raise ScenarioError(f"{path}:{error.lineno}: this is not JSON: {error.msg}.") from None
    except (ValueError, RecursionError):
        report = None
    report = {"results": report} if isinstance(report, list) else _mapping(report)
    if not isinstance(report.get("results"), list):
        raise ScenarioError(f'{path}: a benchmark\'s report has a list called "results".')
    log = BenchmarkLog(counts_cores='"size(B)"' in text)
    program = str(next(iter(_list(report.get("args"))), "")).rpartition("/")[2]
    if test := NCCL_TEST.search(program):
        log.name_op(test[1], path)
    devices = list(map(_mapping, _list(_mapping(report.get("config")).get("devices"))))
    hosts = {at: str(x["hostname"]) for at, x in enumerate(devices) if "hostname" in x}
    log.place_ranks(hosts, len({str(x.get("group", 0)) for x in devices}), path)
    for index, entry in enumerate(map(_mapping, report["results"])):
        if entry.keys() & {"size(B)", "size"}:  # a size that failed has neither
            row = entry | _mapping(entry.get("out_of_place") or entry.get("in_place"))
            log.add_row({key.lower(): x for key, x in row.items()}, f"{path}: results.{index}")
    return log


def _mapping(value: Any) -> dict[str, Any]:
    return value if isinstance(value, dict) else {}


def _list(value: Any) -> list[Any]:
    return value if isinstance(value, list) else []
