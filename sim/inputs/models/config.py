"""One section of a `config.json`, read through the tables in keys.yaml and families.yaml."""

import math
from collections import ChainMap
from collections.abc import Mapping
from fnmatch import fnmatchcase
from functools import cache
from pathlib import Path
from typing import Any

from sim.inputs.files.documents import read_document
from sim.spec.errors import ScenarioError
from sim.spec.model import MAX_LAYERS
from sim.spec.names import quote
from sim.spec.units import parse_count

ModelKeys = dict[str, Any]
"""The keys of a scenario's model mapping."""

_WORDS = {"true": True, "false": False, "none": None, "null": None}


@cache
def table(name: str) -> Any:
    return read_document(Path(__file__).with_name(f"{name}.yaml"))


def family(kind: str, name: str) -> dict[str, Any] | None:
    """An entry of families.yaml, with what it inherits."""
    entry = table("families")[kind].get(name)
    if entry and "like" in entry:
        return {**(family(kind, entry["like"]) or {}), **entry}
    return entry and dict(entry)


def matches(key: str, patterns: str) -> bool:
    return any(fnmatchcase(key, pattern) for pattern in patterns.split())


class ConfigSection:
    """Gives values by their names in keys.yaml, and remembers which keys were read."""

    def __init__(self, values: Mapping[str, Any], where: str, prefix: str = "") -> None:
        self.values: dict[str, Any] = {
            str(key): _WORDS.get(x.strip().lower(), x.strip()) if isinstance(x, str) else x
            for key, x in values.items()
        }
        if isinstance(self.values.get("attn_config"), dict):
            inner = self.values.pop("attn_config")
            self.values |= {f"attn_config.{key}": value for key, value in inner.items()}
        self.family: Mapping[str, Any] = {}
        self.sizes: dict[str, int] = {}
        """Sizes that have been worked out, for the family's formulas."""
        self.left_out: list[str] = []
        self._where, self._prefix, self._read = where, prefix, set[str]()

    @property
    def model_type(self) -> str:
        return str(self.values.get("model_type") or "").lower().replace("-", "_")

    def error(self, message: str) -> ScenarioError:
        return ScenarioError(f"{self._where}: {message}")

    def find(self, name: str) -> tuple[str, Any]:
        """A key and its value. A key that is null switches off its family's default."""
        spellings = table("keys")["spellings"].get(name, [name])
        given = [key for key in spellings if key in self.values]
        if not given:
            return spellings[0], self.family.get("defaults", {}).get(name)
        key = next((key for key in given if self.values[key] is not None), given[0])
        # A second spelling with another value stays unread, and so is reported.
        self._read.update(other for other in given if self.values[other] == self.values[key])
        return key, self.values[key]

    def get(self, name: str) -> Any:
        return self.find(name)[1]

    def count(self, name: str) -> int | None:
        key, value = self.find(name)
        if value is None:
            return None
        try:
            number = parse_count(value)
        except ValueError:
            number = -1
        if number < 0:
            raise self.error(f"{key} is {quote(value)}, but must be a whole number.")
        if name == "layers" and number > MAX_LAYERS:
            raise self.error(f"{key} is {number:,}, but at most {MAX_LAYERS:,} are simulated.")
        return number

    def need(
        self, *names: str, why: str = "this is not a transformer that can be read"
    ) -> dict[str, int]:
        found = {name: self.count(name) or 0 for name in names}
        if missing := [self.find(name)[0] for name in names if not found[name]]:
            raise self.error(
                f"{why}: it lacks {', '.join(missing)}. "
                "Add the keys, or describe the model with a mapping."
            )
        return found

    def flag(self, name: str) -> bool | None:
        key, value = self.find(name)
        if value is not None and not isinstance(value, bool):
            raise self.error(f"{key} is {quote(value)}, but must be true or false.")
        return value

    def listed(self, name: str) -> list[Any] | None:
        key, value = self.find(name)
        if value is not None and not isinstance(value, list):
            raise self.error(f"{key} is {quote(value)}, but must be a list.")
        return value

    def section(self, *names: str) -> "ConfigSection | None":
        for name in names:
            if (value := self.get(name)) is not None:
                if not isinstance(value, dict):
                    raise self.error(f"{name} is {quote(value)}, but must be a mapping.")
                return ConfigSection(value, f"{self._where}: {name}", f"{name}.")
        return None

    def trait(self, name: str) -> int:
        """The value of one of the family's formulas; 0 if it has none."""
        return self.evaluate(self.family.get(name, 0))

    def evaluate(self, formula: str | int, *others: "ConfigSection") -> int:
        """A formula of families.yaml. Names that this section lacks are looked up in `others`."""
        sizes = ChainMap(self.sizes, *(other.sizes for other in others))

        def factor(name: str) -> int:
            if name.startswith("!"):
                return int(not factor(name[1:]))
            if name.lstrip("-").isdigit() or name in sizes:
                return sizes[name] if name in sizes else int(name)
            for section in (self, *others):
                if (value := section.get(name)) is not None:
                    return int(value) if isinstance(value, bool) else section.count(name) or 0
            return int(self.family.get("defaults", {}).get(name, 0))

        terms = str(formula).replace(" - ", " + -1 * ").split(" + ")
        return sum(math.prod(map(factor, term.split(" * "))) for term in terms)

    def refuse_other_layers(self) -> None:
        for part, patterns in table("keys")["refused"].items():
            for key, value in self.values.items():
                if matches(key, patterns):
                    self._read.add(key)
                    if value:
                        raise self.error(
                            f"{key} describes {part}, which cannot be simulated. Describe the "
                            "nearest decoder-only transformer with a mapping."
                        )

    def parts_left_out(self) -> list[str]:
        found = ((*self.find(name), part) for name, part in table("keys")["left_out"].items())
        return [*self.left_out, *(f"{part}, from {key}" for key, value, part in found if value)]

    def unread(self) -> list[str]:
        """The keys that are set, were not read and are not known to be harmless."""
        usual = {"attention_bias": False, "mlp_bias": False, "pruned_heads": {}}
        usual |= {"attn_config.is_encoder_decoder": False}
        usual |= self.family.get("usual", {})
        keys = [
            key
            for key, value in self.values.items()
            if value not in (None, usual.get(key)) and key not in self._read
            if not matches(key.removeprefix("attn_config."), table("keys")["harmless"])
        ]
        for key in keys:
            if self.values[key] and matches(key, table("keys")["experts"]):
                raise self.error(
                    f"{quote(key)} describes experts in a way that is not understood. Describe the "
                    "model with a mapping that has `experts`, `top_k` and `ffn`."
                )
        return [self._prefix + key for key in keys]
