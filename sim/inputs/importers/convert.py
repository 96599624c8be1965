"""Recognises a file, imports it, and checks that what comes out will run."""

from pathlib import Path

from sim.inputs.files.documents import MAX_DOCUMENT_BYTES, read_document
from sim.inputs.files.text import COLOUR_CODE, read_text
from sim.inputs.importers import ec2, nxd, slurm
from sim.inputs.importers.draft import ImportDraft, ImportOptions
from sim.inputs.importers.megatron.arguments import is_megatron
from sim.inputs.importers.megatron.scenario import import_megatron
from sim.inputs.importers.slurm_files import is_slurm
from sim.inputs.scenarios.loading import load, load_cluster
from sim.spec.errors import ScenarioError
from sim.spec.training import TrainingJob
from sim.workloads.models.kernels import device
from sim.workloads.training.memory import peak_bytes
from sim.workloads.training.step import settle


def convert(path: Path, options: ImportOptions) -> str:
    """The YAML of the scenario or the cluster that a file describes."""
    draft = _read(path, options)
    is_scenario = "jobs" in draft.keys
    idle = {"--model": options.model, "--chips": options.chips} if not is_scenario else {}
    idle["--partial"] = options.partial and not draft.origin.startswith("EC2")
    if flag := next((flag for flag, value in idle.items() if value), None):
        raise ScenarioError(f"{flag} has no meaning for a file of {draft.origin}. Leave it out.")
    try:
        if is_scenario:
            _check_scenario(draft)
        else:
            load_cluster(draft.keys)
    except ScenarioError as error:
        unread = "; ".join(draft.not_understood[:5])
        cause = f" The cause may be what was not understood: {unread}" * bool(unread)
        raise ScenarioError(f"{path} describes what cannot run: {error}{cause}") from None
    use = (
        "Save this output, and run it: `ultrasim run OUTPUT`"
        if is_scenario
        else "Save this output, and use it as `cluster: {system: OUTPUT}`"
    )
    return draft.as_yaml(f"Imported from {path.name} ({draft.origin}). {use}.")


def _read(path: Path, options: ImportOptions) -> ImportDraft:
    text = COLOUR_CODE.sub("", read_text(path, MAX_DOCUMENT_BYTES))
    if ec2.is_ec2(text):
        return ec2.import_ec2(text, path, options)
    if is_slurm(text):
        return slurm.import_slurm(text, path, options)
    if nxd.is_nxd(text) and isinstance(document := read_document(path), dict):
        return nxd.import_nxd(document, path, options)
    if is_megatron(text):
        return import_megatron(text, path, options)
    raise ScenarioError(
        f"{path} is {'' if text.strip() else 'empty, and so '}none of the kinds that can be "
        "imported: a NxD Training YAML, Megatron-LM arguments (a script, YAML or a log), the JSON "
        "of `aws ec2 describe-instance-topology`, or a Slurm topology (topology.conf, "
        "topology.yaml or `scontrol show topology`). A config.json, a Chakra trace or a job log "
        "goes straight into a scenario."
    )


def _check_scenario(draft: ImportDraft) -> None:
    scenario = load(draft.keys)
    (job,), cluster = scenario.jobs, scenario.cluster
    assert isinstance(job, TrainingJob)
    step = settle(job, cluster, job.chips_held(cluster.chips))
    device(cluster, step.software, job.precision)
    if (needed := peak_bytes(step)) > (room := step.cluster.rank_memory):
        draft.keys["jobs"][0]["check_memory"] = False
        draft.warnings.append(
            f"The job does not fit in memory: a rank needs {needed / 2**30:,.1f} GiB and has "
            f"{room / 2**30:,.1f}. If the real job runs, this import differs from "
            "it: check the system, the chips, the sharding and all that is listed here. "
            "`check_memory` is off only so that you can look at the result."
        )
