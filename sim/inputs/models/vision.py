"""The vision tower in a multimodal config of transformers."""

from sim.inputs.models.config import ConfigSection, ModelKeys, family
from sim.inputs.models.language import GATED_ACTIVATIONS
from sim.spec.names import quote
from sim.spec.units import parse_number


def vision_tower(
    tower: ConfigSection, whole: ConfigSection, text_hidden: int
) -> tuple[ModelKeys, int]:
    """The keys of a model's `vision`, and the parameters that those keys miss."""
    known = family("vision", tower.model_type) or family("vision", whole.family.get("vision", ""))
    tower.family = known or {}
    tower.refuse_other_layers()
    if not (known and whole.family):
        kind = quote(tower.model_type if whole.family else whole.model_type)
        tower.left_out.append(
            f"whatever the unknown model_type {kind} adds to a plain vision tower"
        )
    width = "embed_dim" if tower.count("embed_dim") else "hidden"
    layers, heads, hidden, side = tower.need("layers", "heads", width, "patch_size").values()
    ratio, size = tower.count("mlp_ratio"), tower.count("image_size")
    ffn = hidden * ratio if ratio and not tower.count("ffn") else tower.need("ffn")["ffn"]
    patches = (size // side) ** 2 if size else None
    for unused in ("hidden", "vocab", "head_dim"):  # the output's width, or one that follows
        tower.get(unused)
    sizes = {"layers": layers, "heads": heads, "hidden": hidden, "ffn": ffn}
    sizes["merge"] = _merge(tower, whole, patches)
    tower.sizes |= sizes | {"patches": patches or 0, "text_hidden": text_hidden}
    frames = tower.count("temporal_patch_size") or 1
    gated = tower.trait("gated") if known else tower.get("hidden_act") in GATED_ACTIVATIONS
    keys: ModelKeys = sizes | {
        "gated": bool(gated),
        "patch_values": (tower.count("channels") or 3) * side**2 * frames,
        "projectors": 1 + len(tower.listed("deepstack_visual_indexes") or ()),
        "patches": patches,
        "projector_widths": [tower.evaluate(x) for x in whole.family.get("projector", ())] or None,
    }
    extra = tower.trait("extra") + tower.evaluate(whole.family.get("extra", 0), whole)
    return {key: value for key, value in keys.items() if value is not None}, extra


def _merge(tower: ConfigSection, whole: ConfigSection, patches: int | None) -> int:
    """How many patches become one token. Either section may say it, in one of several ways."""
    if patches and (tokens := whole.count("mm_tokens_per_image")):
        return max(patches // tokens, 1)
    for config in (tower, whole):
        if side := config.count("spatial_merge_size") or config.count("scale_factor"):
            return side**2
        for key in ("merge_kernel_size", "pixel_shuffle_ratio", "downsample_ratio"):
            try:
                match config.get(key):
                    case None:
                        continue
                    case [height, width]:
                        return round(parse_number(height) * parse_number(width))
                    case ratio:
                        return round(parse_number(ratio) ** -2)
            except (ValueError, ArithmeticError):
                raise config.error(f"{key} does not give a number of patches to merge.") from None
    return 1
