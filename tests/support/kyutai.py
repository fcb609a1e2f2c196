"""Settings for small checkpoints of Kyutai's delayed-streams models."""

from qtts.families.kyutai.config import MIMI
from qtts.tools.generated.kyutai import published_config
from support.pocket import merged

LARGE, SMALL = "kyutai-1.6b", "kyutai-0.75b"


def tiny(name=LARGE, **changes):
    """The model's config and Mimi's, shrunk but of the same build. Changes nest, and `mimi={...}` has Mimi's.

    The text head has five outputs, so with some seeds it asks for words itself.
    """
    backbone = {"dim": 64, "num_heads": 2, "num_layers": 2, "text_card": 500, "text_card_out": 5, "card": 64}
    depformer = {"dim": 32, "num_heads": 2, "num_layers": 2, "dim_feedforward": 96, "low_rank_embeddings": 16}
    settings = published_config(name) | backbone | {f"depformer_{key}": value for key, value in depformer.items()}
    transformer = {"d_model": 32, "input_dimension": 32, "output_dimensions": [32], "dim_feedforward": 64}
    mimi = {
        "seanet": {"dimension": 32, "n_filters": 4},
        "transformer": transformer | {"num_heads": 2, "num_layers": 2},
        "quantizer": {"dimension": 16, "bins": 64, "input_dimension": 32, "output_dimension": 32},
    }
    mimi = merged(merged(MIMI, mimi), changes.pop("mimi", {}))
    return merged(settings, changes), mimi
