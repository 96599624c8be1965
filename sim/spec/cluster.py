"""A cluster: one system in one place, or several sites with links between them."""

from collections.abc import Callable, Sequence
from typing import Any, Self

from pydantic import Field, model_serializer, model_validator

from sim.spec.errors import Location, ScenarioError
from sim.spec.names import quote, suggest
from sim.spec.site_keys import MAX_RANKS, SiteKeys
from sim.spec.sites import Site, SiteLink

MAX_SITES = 256
MAX_SITE_LINKS = 2048
LONE_SITE = "cluster"
"""What results call the one site of a cluster that lists none."""
SITE_LEVEL = "site"
"""The level of the fabric that joins the sites."""
NOT_INHERITED = ("chips", "sites", "site_links", "deliveries")


class Cluster(SiteKeys):
    """A system, and how many chips of it there are."""

    sites: tuple[Site, ...] = Field((), max_length=MAX_SITES)
    """Its data centres. The cluster's `chips` is then their sum."""
    site_links: tuple[SiteLink, ...] = Field((), max_length=MAX_SITE_LINKS)

    @property
    def nodes(self) -> int:
        return sum(site.nodes for site in self.sites) or super().nodes

    def by_site(self, names: Sequence[str] = ()) -> dict[str, "Cluster"]:
        """Each site, or those with these names, as a cluster of its own. Read its figures here."""
        found = {
            site.name: Cluster.model_construct(
                site.model_fields_set, **{key: getattr(site, key) for key in SiteKeys.model_fields}
            )
            for site in self.sites
            if not names or site.name in names
        }
        return found or {LONE_SITE: self}

    @property
    def has_deliveries(self) -> bool:
        return any(x.deliveries for x in (self, *self.sites))

    def site_link_price(self, site: str) -> float:
        """What a site pays for its links."""
        return sum(link.price / 2 for link in self.site_links if site in link.between)

    def chips_in(self, names: Sequence[str]) -> int:
        """The chips of the sites with these names, or of all."""
        return sum(site.chips for site in self.sites if site.name in names) or self.chips

    def site_index(self, name: str, at: Location = ()) -> int:
        """Refuses a name that no site has."""
        names = [site.name for site in self.sites]
        if name not in names:
            known = suggest(name, names) if names else "The cluster lists no `sites`."
            raise ScenarioError(f"there is no site {quote(name)}. {known}", at)
        return names.index(name)

    @model_validator(mode="wrap")
    @classmethod
    def _sum_sites(cls, data: Any, validated: Callable[[Any], Self]) -> Self:
        sites = data.get("sites") if isinstance(data, dict) else None
        if not (sites and isinstance(sites, list | tuple)):
            cluster = validated(data)
            cluster._check_deliveries("the cluster")
            return cluster._with_links_checked()
        shared = {key: value for key, value in data.items() if key not in NOT_INHERITED}
        sites = [shared | x if _inherits(x, data) else x for x in sites]
        # The cluster's own tiers need hold no more than one site.
        cluster = validated(data | {"chips": 1, "sites": sites})
        chips = sum(site.chips for site in cluster.sites)
        if data.get("chips") is not None:
            given = validated(data | {"sites": (), "tiers": ()}).chips
            if given != chips:
                raise ScenarioError(
                    f"the sites have {chips:,} chips in all, but `chips` is {given:,}. Leave it "
                    "out or set it to null, and size each site.",
                    ("chips",),
                )
        cluster = cluster.model_copy(update={"chips": chips})
        cluster._check_sites()
        cluster._check_deliveries("the cluster")
        return cluster._with_links_checked()

    @model_serializer(mode="wrap")
    def _without_repeats(self, dumped: Callable[[Self], dict[str, Any]]) -> Any:
        """A site keeps only its own keys, so that the cluster's can still be overridden."""
        data = dumped(self)
        for site in data.get("sites", ()):
            for key in list(site) if _inherits(site, data) else ():
                if key not in NOT_INHERITED and key in data and site[key] == data[key]:
                    del site[key]
        return data

    def _check_sites(self) -> None:
        if sum(site.chips * site.ranks_per_chip for site in self.sites) > MAX_RANKS:
            message = f"the sites may have at most {MAX_RANKS:,} ranks. Simulate a part of them."
            raise ScenarioError(message, ("sites",))
        for index, site in enumerate(self.sites):
            if self.site_index(site.name) != index:
                message = f"two sites are called {quote(site.name)}. Rename one."
                raise ScenarioError(message, ("sites", index, "name"))
            if len(self.sites) > 1 and site.nic is None:
                message = f"site {quote(site.name)} has no NICs to reach the others by. Add `nic`."
                raise ScenarioError(message, ("sites", index))
            if len(self.sites) > 1 and SITE_LEVEL in (x.name for x in site.tiers + site.scale_up):
                raise ScenarioError(
                    f'site {quote(site.name)} has a level called "{SITE_LEVEL}", which is the name '
                    "of the level that joins the `sites`. Rename it, or leave it out.",
                    ("sites", index, "tiers"),
                )

    def _with_links_checked(self) -> Self:
        """Every link joins two sites that no other does, and every site can be reached."""
        joined: set[frozenset[str]] = set()
        for index, link in enumerate(self.site_links):
            at = ("site_links", index, "between")
            if len({self.site_index(name, at) for name in link.between}) < 2:
                raise ScenarioError("a site link joins two different sites. Name another.", at)
            if frozenset(link.between) in joined:
                raise ScenarioError(
                    f"{' and '.join(map(quote, link.between))} are joined already. List them once, "
                    "with the sum of the bandwidths.",
                    at,
                )
            joined.add(frozenset(link.between))
        reached = {site.name for site in self.sites[:1]}
        while more := set().union(*(pair for pair in joined if pair & reached)) - reached:
            reached |= more
        for index, site in enumerate(self.sites):
            if site.name not in reached:
                first = self.sites[0].name
                raise ScenarioError(
                    f"no site link leads from {quote(first)} to {quote(site.name)}: they reach "
                    f"{len(reached)} of the {len(self.sites)} sites. Add one to `site_links`, like "
                    f"{{between: [{first}, {site.name}], bandwidth: 100 Tbps, distance: 1000 km}}.",
                    ("sites", index),
                )
        return self


def _inherits(site: Any, cluster: dict[str, Any]) -> bool:
    """A site with another system has all of its keys already."""
    system = cluster.get("system")
    return isinstance(site, dict) and site.get("system", system) == system
