"""Editing the values in a catalog file, while its comments and layout stay as they are."""

import io
from collections.abc import Mapping, Sequence
from pathlib import Path

from ruamel.yaml import YAML
from ruamel.yaml.comments import CommentedMap, CommentedSeq

from sim.inputs.files.text import read_text


class CatalogFile:
    def __init__(self, path: Path) -> None:
        self._yaml = YAML()
        self._yaml.preserve_quotes, self._yaml.width = True, 4096
        self._yaml.indent(mapping=2, sequence=4, offset=2)
        self.keys: CommentedMap = self._yaml.load(read_text(path))

    def set(self, path: Sequence[str], value: object, comment: str = "") -> None:
        """Set the value under these nested keys. A list or a mapping goes on one line."""
        *parents, key = path
        holder = self.keys
        for parent in parents:
            holder = holder.setdefault(parent, CommentedMap())
        holder[key] = self._on_one_line(value) if isinstance(value, list | Mapping) else value
        if comment:
            # Two spaces after the value; ruamel would otherwise align it with its neighbours.
            column = 2 * len(parents) + len(f"{key}: {value}  ")
            holder.yaml_add_eol_comment(comment, key, column)

    def text(self) -> str:
        out = io.StringIO()
        self._yaml.dump(self.keys, out)
        return out.getvalue()

    @staticmethod
    def _on_one_line(value: list[object] | Mapping[object, object]) -> object:
        flow = CommentedSeq(value) if isinstance(value, list) else CommentedMap(value)
        flow.fa.set_flow_style()
        return flow
