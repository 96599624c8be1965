"""Files that people offer but that are not read: what each is, and how to get one that is."""

import re

from sim.spec.errors import ScenarioError

HEAD = 100_000
"""How much of a file's start is looked at."""

_JSON = r'\s*[{\[]\s*["{]'
_SACCT = "`sacct -P -D --noconvert -o JobID,User,Submit,Start,End,Elapsed,NNodes,Timelimit`"
_TO_CHAKRA = (
    "For a trace job, record each rank with both PyTorch's profiler and its "
    "ExecutionTraceObserver, join the two with `chakra_trace_link`, and convert that with "
    "`chakra_converter PyTorch` to NAME.RANK.et"
)
_FORMS = {
    rf'{_JSON}.*(?:traceEvents|deviceProperties)"': f"a Kineto (profiler) trace. {_TO_CHAKRA}",
    rf'{_JSON}.*(?:ctrl_deps|op_schema)"': f"a PyTorch execution trace in JSON. {_TO_CHAKRA}",
    rf'{_JSON}.*(?:slurm|job_id)"': f"a list of jobs in JSON. Save it as CSV, or run {_SACCT}",
    _JSON: "JSON of a kind that is not read here",
    r"\s*JobId=\d": f"the output of `scontrol show job`, or Slurm's completion log. Run {_SACCT}",
    r"\s*\d[\d_+]*\|": f"a table with no header. If it is sacct's, drop --noheader: {_SACCT}",
    r"\s*JobID +\w[^\n]*\n-+ -": f"sacct's output in columns of fixed width. Run {_SACCT}",
    r"\s*JOBID +PARTITION": f"the output of squeue, which has no finished jobs. Run {_SACCT}",
    r".*# OSU [^\n]*Test": "the output of the OSU benchmarks. Save its sizes and latencies as CSV, "
    "with the columns op, chips, size and time_us",
    r".*(?:# nThread \d|NCCL (?:INFO|WARN))": "NCCL's output, with no table of times. Did "
    "nccl-tests run to its end?",
}
"""By a pattern for the file's start. The first that matches decides."""


def refuse_other_form(path: object, text: str, advice: str = "") -> None:
    """Say what a file is, if it is a known form that is not read.

    `advice` is added for JSON of an unknown kind.
    """
    for start, what in _FORMS.items():
        if re.match(start, text[:HEAD], re.DOTALL | re.IGNORECASE):
            sentence = what if what.endswith("?") else f"{what}."
            raise ScenarioError(f"{path} is {sentence} {advice * (start == _JSON)}".strip())
