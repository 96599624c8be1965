"""How Megatron-LM's arguments send tokens to their experts."""

from typing import Any

from sim.inputs.importers.draft import ImportDraft, given
from sim.inputs.importers.megatron.arguments import MegatronArguments
from sim.inputs.importers.megatron.model import expert_count
from sim.inputs.scenarios.loading import load_cluster

_DISPATCHER = "--moe-token-dispatcher-type"
_GROUPS = ("--moe-router-num-groups", "--moe-router-group-topk")


def dispatch_keys(
    arguments: MegatronArguments,
    parallel: dict[str, Any],
    cluster: dict[str, Any],
    draft: ImportDraft,
) -> dict[str, Any]:
    """The `flex` dispatcher is DeepEP or HybridEP, which both send one copy to a domain."""
    dispatcher = arguments.get(_DISPATCHER)
    if expert_count(arguments) > 1 and dispatcher not in (None, "alltoall", "flex"):
        draft.not_understood.append(arguments.cite(_DISPATCHER))
    if overlap := arguments.on("--overlap-moe-expert-parallel-comm"):
        arguments.present("--delay-wgrad-compute")  # a pair always may
    if flex := dispatcher == "flex":
        arguments.present("--moe-enable-deepep", "--moe-flex-dispatcher-backend")
    groups, chosen = map(arguments.count, _GROUPS)
    if "ep" not in parallel:
        return {}
    limit = None
    if flex and groups and chosen:
        ranks = parallel["ep"] * parallel.get("expert_tp", parallel["tp"])
        domains = -(-ranks // load_cluster(cluster).domain_chips)
        if groups % domains and domains % groups:
            draft.not_understood.append(f"{arguments.cite(_GROUPS[0])}: they cut across domains.")
        elif (most := chosen * max(domains // groups, 1)) < domains:
            limit = most
    keys = {"deduplicate": flex, "max_domains": limit, "overlap": overlap}
    return given(keys, deduplicate=False, overlap=False)
