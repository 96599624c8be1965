"""A scenario in words: what is to run, on what, at what price, and what may go wrong."""

from collections import Counter, defaultdict
from collections.abc import Iterator
from datetime import date, timedelta

from sim.spec.campaign import Campaign, Checkpoint, Recovery
from sim.spec.cluster import Cluster
from sim.spec.failures import FaultLog
from sim.spec.inference import InferenceJob, Spread
from sim.spec.jobs import CollectiveJob, FixedJob, Job, TransferJob
from sim.spec.model import Model
from sim.spec.money import YEAR_S
from sim.spec.scenario import Scenario
from sim.spec.service import ServiceJob
from sim.spec.site_keys import Tier
from sim.spec.training import Parallel, TrainingJob
from sim.tables.deliveries import late_chips
from sim.views import formats as f
from sim.views.measures import MOST_JOBS_IN_FULL, expectation
from sim.views.sites import chips_in_words
from sim.views.text.sections import LabelledText
from sim.workloads.models.shapes import parameters

_MOST_LISTED = 6


def question(scenario: Scenario) -> list[LabelledText]:
    """With several jobs, each label starts with the job's name."""
    rows: list[LabelledText] = []
    if len(scenario.jobs) > MOST_JOBS_IN_FULL:
        kinds = Counter(job.kind for job in scenario.jobs)
        rows.append(("jobs", ", ".join(f"{count:,} {kind}" for kind, count in kinds.items())))
    else:
        for job in scenario.jobs:
            whose = f"{job.name}: " * (len(scenario.jobs) > 1)
            rows += [(whose + label, text) for label, text in _job(scenario, job)]
    rows += _cluster(scenario.cluster)
    if scenario.campaign:
        rows.append(("deliveries", _deliveries(scenario.cluster, scenario.campaign)))
    rows += _campaign(scenario.campaign) if scenario.campaign else ()
    faults = [f"{x.label} {f'at {x.factor:.0%}' if x.factor else 'down'}" for x in scenario.faults]
    rows.append(("faults", _listed(faults)))
    wanted = [
        expectation(path, bound, [job.name for job in scenario.jobs])
        + f", with a chance of {100 * (bound.chance or 0):g}%" * bool(bound.chance)
        for path, bound in scenario.expect.items()
    ]
    return [row for row in (*rows, ("expected", _listed(wanted, "\n"))) if row[1]]


def _cluster(cluster: Cluster) -> Iterator[LabelledText]:
    yield "cluster", chips_in_words(cluster)
    sites = cluster.by_site()
    described = {name: dict(_site(site)) for name, site in sites.items()}
    if len(sites) > 1:
        each = [
            f"{name}: {f.counted(x.chips, 'chip')}" + f" of {x.system}" * bool(x.system)
            for name, x in sites.items()
        ]
        yield "sites", _listed(each, "\n")
        links = [
            f"{'-'.join(x.between)} {f.figure(x.bandwidth * 8e-12)} Tb/s, {f.duration(x.latency_s)}"
            for x in cluster.site_links
        ]
        yield "site links", _listed(links, "; ")
    for label in ("network", "price", "power"):
        texts = {name: own[label] for name, own in described.items() if label in own}
        each = [f"{name}: {texts.get(name, 'not known')}" for name in sites if texts]
        alike = len(texts) == len(sites) and len(set(texts.values())) == 1
        yield label, next(iter(texts.values())) if alike else _listed(each, "\n")


def _deliveries(cluster: Cluster, campaign: Campaign) -> str:
    """A line for each time at which chips arrive, and one for those that are there at once."""
    by_time: dict[float, Counter[str]] = defaultdict(Counter)
    for site, runs in late_chips(cluster).items():
        for run in runs:
            by_time[run.at_s][site] += run.stop - run.first
    there = cluster.chips - sum(x.total() for x in by_time.values())
    lines = [f"{f.counted(there, 'chip')} at the start"] if by_time else []
    for at_s, sites in sorted(by_time.items()):
        when = f"after {f.duration(at_s)}"
        if (start := campaign.start_date) and at_s < (date.max - start).total_seconds():
            when = f"on {start + timedelta(seconds=at_s)}, {when}"
        chips = [f"{n:,} more" + f" at {x}" * bool(cluster.sites) for x, n in sites.items()]
        lines.append(f"{_listed(chips)} {when}")
    return _listed(lines, "\n")


def _site(cluster: Cluster) -> Iterator[LabelledText]:
    if nic := cluster.nic:
        tiers = "; ".join(map(_tier, cluster.tiers)) or "no oversubscription"
        yield "network", f"{f.rate(nic.count * nic.bandwidth / cluster.node_chips)} a chip; {tiers}"
    price, power = cluster.price_per_node_hour, cluster.power_per_node
    if owned := cluster.ownership:
        yield (
            "price",
            f"bought at {f.money(owned.node_price or 0)} a node, over {owned.life / YEAR_S:g} "
            f"years at {100 * owned.interest:g}%; {f.money(owned.electricity_per_kwh)} a kWh",
        )
    elif price is None:
        yield "price", "none is set, so there is no cost"
    else:
        basis = cluster.sources.get("price_per_node_hour")
        whose = f"the catalog's, {basis.basis}" if basis else "as set in the scenario"
        yield "price", f"{f.money(price)} for a node-hour ({whose})"
    if power is not None:
        idle = f", {f.power(cluster.idle_power_per_node or 0)} idle" * cluster.power_follows_work
        pue = f", at a PUE of {cluster.pue:g}" * (cluster.pue > 1)
        yield "power", f"{f.power(power)} a node{idle}{pue}"


def _tier(tier: Tier) -> str:
    size = f.counted(tier.nodes, "node") if isinstance(tier.nodes, int) else "uneven size"
    up = f"with {f.rate(tier.uplink)} up" if tier.uplink else f"at {tier.oversubscription:g}:1"
    return f"each {tier.name} of {size} {up}"


def _job(scenario: Scenario, job: Job) -> Iterator[LabelledText]:
    cluster = scenario.cluster
    if isinstance(job, TrainingJob):
        yield "model", _model(job.model)
        length = "as many as there is time for" if scenario.campaign else ""
        yield "tokens", f.count(job.tokens) if job.tokens else "" if job.steps else length
        yield "steps", f"{job.steps:,}" if job.steps else ""
        yield "batch", _batch(job)
        yield "layout", f"{_degrees(job.parallel)}; {job.precision}"
        if islands := job.islands:
            count = f"{islands.count:,} equal ones" if islands.count else "one at each site"
            yield "islands", f"{count}, which meet every {f.counted(islands.sync_every, 'step')}"
        yield "software", _software(job, cluster)
    elif isinstance(job, InferenceJob):
        asked = job.requests
        yield "model", _model(job.model)
        lengths = f"{_tokens(asked.prompt_tokens)} in and {_tokens(asked.output_tokens)} out"
        rate = f"{f.figure(asked.rate)} a second" if asked.rate else "all at once"
        yield "requests", f"{asked.count:,} of {lengths}, {rate}"
        yield "layout", f"{_degrees(job.parallel)}; {job.weight_precision} weights"
        yield "software", _software(job, cluster)
    elif isinstance(job, CollectiveJob | TransferJob):
        yield "work", f"{getattr(job, 'op', 'a transfer')} of {f.size(job.size)}"
    elif isinstance(job, ServiceJob):
        changes = [f"{x.chips:,} from {f.duration(x.at)}" for x in job.demand]
        yield "chips", f"{_listed(changes)}, in every {f.duration(job.period)}"
        return
    else:
        yield (
            "work",
            f"{f.duration(job.runtime)} undisturbed" if isinstance(job, FixedJob) else job.kind,
        )
    if job.chips or job.spares or job.min_chips or job.sites:
        where = f" at {_listed(list(job.sites))}" * bool(job.sites)
        spares = f", and {f.counted(job.spares, 'spare')}" * bool(job.spares)
        least = f"; it starts with {job.min_chips:,} or more" if job.min_chips else ""
        most = "up to " * (isinstance(job, TrainingJob) and job.fills_sites)
        chips = job.chips_at_work(cluster.chips_in(job.sites))
        yield "chips", f"{most}{chips:,}{where}{spares}{least}"
    if scenario.campaign:
        yield "checkpoints", "\n".join(map(_checkpoints, job.checkpoint_levels)) or "none"
        yield "recovery", _recovery(job.recovery, saves=bool(job.checkpoint))


def _recovery(recovery: Recovery, saves: bool) -> str:
    group = f"the one of its {recovery.groups:,} groups" if recovery.groups else "the replica"
    does = {
        "restart": "goes back to its last checkpoint" if saves else "starts over",
        "elastic": "goes on with the replicas that are left",
        "replica": f"stops only {group} that was hit",
    }
    return (
        f"{recovery.policy}: it {does[recovery.policy]}; {f.duration(recovery.detect)} to detect a "
        f"failure, {_time(recovery.restart)} to restart"
    )


def _model(model: Model) -> str:
    name = f"{model.name}, " * (model.name != "model")
    return f"{name}{f.count(parameters(model))} parameters in {f.counted(model.layers, 'layer')}"


def _batch(job: TrainingJob) -> str:
    of = f"of {job.seq_len:,} tokens"
    if job.global_batch:
        tokens = f.count(job.global_batch * job.seq_len)
        return f"{f.counted(job.global_batch, 'sequence')} {of}, which is {tokens} tokens a step"
    return (
        f"{f.counted((job.micro_batches or 1) * job.micro_batch, 'sequence')} {of} for each replica"
    )


def _degrees(parallel: Parallel) -> str:
    given = {axis: getattr(parallel, axis) for axis in ("tp", "cp", "ep", "pp", "dp")}
    degrees = [f"{axis} {degree:,}" for axis, degree in given.items() if (degree or 1) > 1]
    return ", ".join(degrees or ["data parallel"]) + f", ZeRO-{parallel.zero}" * bool(parallel.zero)


def _software(job: TrainingJob | InferenceJob, cluster: Cluster) -> str:
    used = (job.software or site.software for site in cluster.by_site(job.sites).values())
    names = ("ideal: no real stack is this fast" if x.is_ideal else x.name for x in used)
    return ", ".join(dict.fromkeys(names))


def _tokens(lengths: int | tuple[int, ...] | Spread) -> str:
    if isinstance(lengths, tuple):
        return f"{min(lengths):,} to {max(lengths):,} tokens"
    return (
        f"about {lengths.mean:,} tokens" if isinstance(lengths, Spread) else f"{lengths:,} tokens"
    )


def _checkpoints(level: Checkpoint) -> str:
    when = "as often as is best" if level.interval == "auto" else f"every {_time(level.interval)}"
    where = f", in peers' memory, where it survives the loss of a {level.survives}" * bool(
        level.survives
    )
    return f"{when}, {_time(level.save)} to save{' in the background' * level.background}{where}"


def _time(seconds: float | str) -> str:
    return "what the storage needs" if isinstance(seconds, str) else f.duration(seconds)


def _campaign(campaign: Campaign) -> Iterator[LabelledText]:
    start = f"from {campaign.start_date}, " if campaign.start_date else ""
    length = f"for {f.duration(campaign.duration)}" if campaign.duration else "until all jobs end"
    yield "period", start + length
    if campaign.job_log or campaign.arrivals:
        others = [f"the log {campaign.job_log.path}"] if campaign.job_log else []
        others += (
            [f"{f.quantity(campaign.arrivals.rate, '/s')} arrive"] if campaign.arrivals else []
        )
        yield "queue", f"{'; '.join(others)}; scheduled by {campaign.scheduler.policy}"
    yield "quotas", _listed([f"{x} {n:,} chips" for x, n in campaign.scheduler.quotas.items()])
    windows = [
        f"{x.label} for {f.duration(x.duration)}"
        + (f" every {f.duration(x.every)}" if x.every else "")
        for x in campaign.maintenance
    ]
    yield "maintenance", _listed(windows)
    failures, scale = campaign.failures, campaign.failure_scale
    scaled = f" At {scale:g} times those rates." * (scale != 1)
    if isinstance(failures, FaultLog):
        yield "failures", f"as in the log {failures.log}"
    elif len(sources := {x.source for x in failures}) == 1 and all(sources):
        yield "failures", f"as in {sources.pop()}{scaled}"
    else:
        kinds = [f"each {x.component} every {f.duration(x.mtbf)}" for x in failures]
        yield "failures", f"{_listed(kinds)}.{scaled}" if kinds else "none"


def _listed(items: list[str], joint: str = ", ") -> str:
    more = f" and {len(items) - _MOST_LISTED:,} more" if len(items) > _MOST_LISTED else ""
    return joint.join(items[:_MOST_LISTED]) + more
