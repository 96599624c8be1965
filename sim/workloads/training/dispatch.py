"""What sending tokens to their experts needs of a job's model, its layout and its placement."""

import math

from sim.collectives.deduplication import TokenRouting
from sim.spec.cluster import Cluster
from sim.spec.errors import ScenarioError
from sim.spec.software import Software
from sim.spec.training import TokenDispatch, TrainingJob
from sim.workloads.layout import Layout


def token_routing(job: TrainingJob, purpose: str) -> TokenRouting:
    """For the `dispatch` or the `combine` of a job that deduplicates."""
    model = job.model
    return TokenRouting(
        model.experts // job.parallel.ep,
        model.top_k or 1,
        job.dispatch.max_domains,
        purpose == "combine",
    )


def expert_bundle(layout: Layout, cluster: Cluster) -> int:
    """The chips that `packed` keeps in one domain for an expert group; 1 if none can hold one."""
    per_chip = cluster.ranks_per_chip
    chips = math.lcm(layout.expert_span, per_chip) // per_chip
    fits = chips <= cluster.domain_chips and layout.ranks // per_chip % chips == 0
    return chips if layout.ep > 1 and fits else 1


def check_dispatch(job: TrainingJob, cluster: Cluster, layout: Layout) -> None:
    dispatch, model = job.dispatch, job.model
    if dispatch == TokenDispatch():
        return
    if not model.routed:
        raise ScenarioError(
            f"`dispatch` needs a mixture of experts, but the model is dense: it has "
            f"{model.experts} experts. Leave it out, or give the model at least 2 `experts` and a "
            "`top_k`.",
            ("dispatch",),
        )
    if dispatch.deduplicate and job.algorithms.get("ep", "auto") != "auto":
        raise ScenarioError(
            "`dispatch.deduplicate` makes sends of its own, and takes no algorithm. Leave out "
            "`algorithms.ep`.",
            ("algorithms", "ep"),
        )
    if dispatch.overlap and job.parallel.schedule == "gpipe":
        raise ScenarioError(
            "`dispatch.overlap` pairs a forward pass with a backward pass, but `gpipe` runs all "
            "forward passes first. Use the schedule `1f1b`, `zero_bubble` or `dualpipe_v`.",
            ("dispatch", "overlap"),
        )
    domain_ranks = cluster.domain_chips * cluster.ranks_per_chip
    held = min(-(-domain_ranks // layout.expert_tp), layout.ep) * (model.experts // layout.ep)
    if dispatch.max_domains and dispatch.max_domains < (fewest := -(-(model.top_k or 1) // held)):
        raise ScenarioError(
            f"a token visits {model.top_k} experts, but with ep {layout.ep} a domain holds at most "
            f"{held}, so max_domains {dispatch.max_domains} is too few. Use at least {fewest}.",
            ("dispatch", "max_domains"),
        )


def dispatch_notes(job: TrainingJob, software: Software) -> list[str]:
    """Says so if `routing`, or a key of `dispatch`, changes nothing here."""
    if job.routing == "learned" and not (software.router_spread and job.parallel.ep > 1):
        return [
            f'Job "{job.name}" has ep {job.parallel.ep} and a `router_spread` of '
            f"{software.router_spread:g}, so `routing: learned` changes nothing."
        ]
    if job.dispatch != TokenDispatch() and job.parallel.ep == 1:
        return [f'Job "{job.name}" has ep 1 and sends no tokens, so `dispatch` changes nothing.']
    if job.dispatch.max_domains and not job.dispatch.deduplicate:
        return [
            f'Job "{job.name}" sends a copy of a token to each of its experts, wherever they lie, '
            "so `dispatch.max_domains` changes nothing without `dispatch.deduplicate`."
        ]
    return []
