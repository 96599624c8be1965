"""A diffusion transformer from a config of diffusers."""

from sim.inputs.models.config import ConfigSection, ModelKeys, family, table
from sim.spec.names import quote


def diffusion_model(config: ConfigSection) -> ModelKeys:
    name = str(config.get("_class_name"))
    if not (known := family("diffusion", name)):
        why = "UNets are not read, only transformers" if "unet" in name.lower() else ""
        raise config.error(
            f"_class_name {quote(name)} is not one of {', '.join(table('families')['diffusion'])}. "
            f"{why or 'Describe the model with a mapping that has `diffusion`'}."
        )
    config.family = known
    config.refuse_other_layers()
    config.left_out += [known["left_out"]] if "left_out" in known else []
    _, heads, head_dim, channels, side = config.need(
        "layers", "heads", "attention_head_dim", "channels", "patch_size"
    ).values()
    hidden, inputs = heads * head_dim, channels * side**2
    outputs = (config.count("out_channels") or channels) * side**2
    config.sizes |= {"hidden": hidden, "outputs": outputs}
    diffusion = {
        "channels": inputs,
        "text_dim": config.count("joint_attention_dim") or 0,
        "joint_layers": config.trait("joint_layers"),
        "parallel_blocks": bool(config.trait("parallel_blocks")),
        "text_output": not config.trait("drops_text"),
        "conditions": list(filter(None, map(config.evaluate, known["conditions"]))),
    }
    return {
        "layers": config.trait("joint_layers") + config.trait("single_layers"),
        "hidden": hidden,
        "heads": heads,
        "ffn": 4 * hidden,
        "vocab": 0,
        "gated": False,
        "biases": ["qkv", "output", "mlp"],
        "qk_norm": bool(config.get("qk_norm") or config.trait("qk_norm")),
        "diffusion": diffusion,
        "extra_parameters": config.trait("extra") + (outputs - inputs) * hidden,
    }
