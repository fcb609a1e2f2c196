"""Telling the user which text may be missing from the audio."""

import logging

from qtts.speech import Segment

log = logging.getLogger("qtts")
_CUTS = {"limit": "reached its limit of frames", "silence": "fell silent", "cancelled": "was cancelled"}


def warn_if_cut(segment: Segment) -> None:
    if segment.finish != "end":
        log.warning('This segment %s and was cut at %.2f s: "%s"', _CUTS[segment.finish], segment.end, segment.text)
