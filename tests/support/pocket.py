"""Settings for small Pocket TTS checkpoints."""

from qtts.families.pocket.variants import variant_config


def merged(settings, changes):
    """A copy with these changes. Mappings are merged at every depth, and None removes a key."""
    result = dict(settings)
    for key, value in changes.items():
        is_nested = isinstance(value, dict) and isinstance(result.get(key), dict)
        result[key] = merged(result[key], value) if is_nested else value
        if value is None:
            del result[key]
    return result


def tiny_settings(variant="english", **changes):
    """A variant's config, shrunk but of the same build. Changes nest: `flow_lm={"flow": {"type": "drifting"}}`."""
    settings = variant_config(variant)
    seanet = {"dimension": 32, "n_filters": 4}
    transformer = {"d_model": 32, "input_dimension": 32, "output_dimensions": [32], "dim_feedforward": 48}
    transformer |= {"num_heads": 2, "num_layers": 2}
    mimi = {"seanet": seanet, "transformer": transformer, "outer_dim": 32, "quantizer": {"output_dimension": 32}}
    model = {"lookup_table": {"n_bins": 600}, "flow": {"dim": 64, "depth": 2}}
    if "decoder_seanet" in settings["mimi"]:  # their backbones are small already, and their odd widths matter
        mimi |= {"decoder_seanet": seanet | {"n_filters": 6}, "decoder_transformer": transformer | {"num_layers": 3}}
        model["transformer"] = {"num_layers": 2}
    else:
        model["transformer"] = {"d_model": 128, "num_heads": 2, "num_layers": 24 if "24l" in variant else 2}
        model["lookup_table"]["dim"] = 128
    return merged(merged(settings, {"flow_lm": model, "mimi": mimi}), changes)
