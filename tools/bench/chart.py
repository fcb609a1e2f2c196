"""The chart of the manual, from the JSON of `peers`: `python -m qtts.tools.bench.chart RESULT.json... > speed.svg`."""

import json
import sys
from collections.abc import Iterable
from html import escape
from pathlib import Path
from typing import Any

_LABELS, _BARS, _ROW, _TOP = 270, 380, 46, 34
_COLOURS = {"qtts": "#1f6feb", "peer": "#9aa4b1"}


def chart(results: Iterable[dict[str, Any]]) -> str:
    """A pair of bars for each scenario. Each pair has a scale of its own, on which the peer is full length."""
    pairs = [
        (result, scenario)
        for result in results
        for scenario, each in result["ratios"].items()
        if "rtf" in each["median"]
    ]
    parts = ['<text x="10" y="20" font-weight="bold">RTF on generated weights, median run (shorter is faster)</text>']
    for row, (result, scenario) in enumerate(pairs):
        times = {engine: result[engine]["scenarios"][scenario]["median"]["rtf"] for engine in _COLOURS}
        top, label = _TOP + row * _ROW, f"{result['model']} {result['qtts']['weight_type']}, {scenario}"
        parts.append(f'<text x="10" y="{top + 22}">{escape(label)}</text>')
        for line, (engine, rtf) in enumerate(times.items()):
            width, y = _BARS * rtf / max(times.values()), top + 18 * line
            name = "qtts" if engine == "qtts" else result["peer"]["title"].partition(" from ")[0]
            parts.append(f'<rect x="{_LABELS}" y="{y}" width="{width:.0f}" height="16" fill="{_COLOURS[engine]}"/>')
            parts.append(f'<text x="{_LABELS + width + 6:.0f}" y="{y + 13}">{rtf:.3g} {escape(name)}</text>')
    size = f'width="{_LABELS + _BARS + 200}" height="{_TOP + len(pairs) * _ROW}"'
    opening = f'<svg xmlns="http://www.w3.org/2000/svg" {size} font-family="sans-serif" font-size="13">'
    return "\n".join([opening, f'<rect {size} fill="white"/>', *parts, "</svg>"])


if __name__ == "__main__":
    print(chart(json.loads(Path(name).read_bytes()) for name in sys.argv[1:]))
