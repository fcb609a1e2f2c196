"""Which takes to step next, and which to decode. These choices change when audio is ready, never what it is."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

from qtts.engine.request import Request, Take
from qtts.text.plan import Script

# The bounds on look-ahead. Work starts below half of a bound; up to the whole, a take joins a step that runs anyway.
_LIVE_SECONDS, _FILE_SECONDS = 12.0, 120.0  # of audio that the caller has not taken
_LIVE_FRAMES, _ALL_FRAMES = 64, 1024  # not yet decoded: of the playing segment, and of a whole call
_UNREAD_WORDS = 1000
_SAFE_LEAD = 1.0  # seconds that a listener must have in hand before later segments get any time
_LEAD_PER_ROW = 0.2
_MOST_SPARE_ROWS = 7  # beside a listener's: more would add memory, and the vocoder could not keep up with them
_CHUNK_SHARE = 0.5  # of the lead: a chunk has to be generated and decoded before that runs out


@dataclass(frozen=True)
class Policy:
    max_batch: int
    first_chunk: int
    chunk_frames: int
    frame_seconds: float
    sequential: bool  # decode a segment only once it has been generated

    @property
    def window(self) -> int:
        """Segments of one call that may be under way, or finished and not yet taken."""
        return 2 * self.max_batch

    def has_room(self, request: Request) -> bool:
        """Whether to read more of a call's text."""
        last = request.queue[-1] if request.queue else None
        if isinstance(last, Take) and isinstance(last.source, Script) and not last.source.closed:
            return last.finish is not None or len(last.source.events) - last.source.furthest < _UNREAD_WORDS
        return sum(1 for _ in request.takes()) < self.window and len(request.queue) < 4 * self.window

    def _unheard(self, request: Request) -> float:
        return request.waiting_seconds() / (_LIVE_SECONDS if request.rules.live else _FILE_SECONDS)

    def _undecoded(self, frames: int, bound: int, takes: int = 1) -> float:
        """Half of the bound always has room for a whole chunk of each take, so nothing waits for ever."""
        return 0.0 if self.sequential else frames / max(bound, 2 * takes * self.chunk_frames)

    def batch(self, requests: Sequence[Request]) -> list[Take]:
        """Every call's first unfinished segment, then later ones while each listener can afford them."""
        candidates, spare = [], math.inf
        for order, request in enumerate(requests):
            unfinished, live = [take for take in request.takes() if take.finish is None], request.rules.live
            if not unfinished:
                continue
            if live:
                spare = min(spare, _MOST_SPARE_ROWS, (request.lead_seconds() - _SAFE_LEAD) / _LEAD_PER_ROW)
            unheard = self._unheard(request)
            backlog = self._undecoded(sum(take.pending for take in request.takes()), _ALL_FRAMES, self.window)
            for rank, take in enumerate(unfinished):
                fullness = max(unheard, backlog)
                if live and rank == 0:
                    fullness = max(fullness, self._undecoded(take.pending, _LIVE_FRAMES))
                if fullness < 1 and not (take.generation and take.generation.starved):
                    candidates.append(((rank, not live, order), fullness, take))
        candidates.sort(key=lambda candidate: candidate[0])
        firsts = sum(rank == 0 for (rank, _, _), _, _ in candidates)
        chosen = candidates[: int(min(self.max_batch, firsts + max(0, spare)))]
        if any(fullness < 0.5 for _, fullness, _ in candidates[: max(firsts, len(chosen))]):
            return [take for _, _, take in chosen]
        return []

    def chunk(self, requests: Sequence[Request]) -> tuple[Take, int] | None:
        """The take that most needs decoding, and how many of its frames."""
        best: tuple[tuple[float, ...], Take] | None = None
        for request in requests:
            if self._unheard(request) >= 1:
                continue
            takes, live = [take for take in request.takes() if not take.done], request.rules.live
            lead = request.lead_seconds() if live else math.inf
            generated = request.text_ended and all(take.finish for take in takes)
            for rank, take in enumerate(takes):
                playing = live and rank == 0
                if not playing and lead < _SAFE_LEAD:
                    break
                wanted = self._wanted(take, lead if playing else math.inf)
                if take.decoding or not (take.finish or take.pending >= wanted):
                    continue
                # At the end the longest go first, so that all the decoders finish together.
                urgency = (0, lead) if playing else (2, -take.pending) if generated and not live else (1, rank)
                if best is None or urgency < best[0]:
                    best = urgency, take
        return best and (best[1], min(best[1].pending, self._most(best[1])))

    def _wanted(self, take: Take, lead: float) -> float:
        if self.sequential:
            return math.inf
        affordable = _CHUNK_SHARE * lead * take.request.rules.speed / self.frame_seconds
        return int(min(self.chunk_frames, max(self.first_chunk << take.late, affordable)))

    def _most(self, take: Take) -> int:
        """A listener's first chunk stays short even if more frames are ready."""
        request = take.request
        first = request.rules.live and not self.sequential and not request.decoded_samples
        return min(self.first_chunk, self.chunk_frames) if first else self.chunk_frames
