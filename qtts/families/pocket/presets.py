"""The preset voices, and the licences of the recordings that they come from."""

from qtts.families.base import NON_COMMERCIAL
from qtts.families.pocket.variants import GATED

HOW_TO_CLONE = (
    f"accept the terms at https://huggingface.co/{GATED}, run `hf auth login` or set HF_TOKEN, then `qtts pull` "
    "the model again (or convert its config again)"
)
_BY_LICENCE = {
    "CC-BY-4.0": "alba anna azelma charles eponine eve fantine george jane mary michael paul vera",
    "CC0": "marius javert bill_boerst caro_davy peter_yearsley stuart_bell estelle",
    NON_COMMERCIAL: "cosette jean",
    "unconfirmed": "giovanni lola juergen rafael daan",
}
LICENCES = {name: licence for licence, names in _BY_LICENCE.items() for name in names.split()}
DEFAULTS = {
    "english": "alba",
    "french": "estelle",
    "german": "juergen",
    "italian": "giovanni",
    "spanish": "lola",
    "portuguese": "rafael",
    "dutch": "daan",
}
