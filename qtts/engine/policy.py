"""What to step, what to decode and when to let a sentence play. These choices change when audio is ready, never what.

Each frame of a live call has a deadline: the moment at which its listener would reach it. From the measured cost of a
step, of the vocoder and of this voice's sentences, a forecast says how late those frames would be at each width of
the batch, and the batch takes the width with the least waiting. A sentence is held until the forecast has its last
frame on time, and from then on it comes first. Otherwise callers take turns.

The policy has no clock and no threads: it is told the time, and what the work took.
"""

import math
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass

from qtts.engine.costs import BatchWork, Costs, SpeakingPace
from qtts.engine.forecast import Forecast, Limits, Outlook, first_undecoded, step_slowdown
from qtts.engine.request import Request, Take
from qtts.text.plan import Script

# The bounds on look-ahead, which keep memory flat. Work starts below half of a bound; up to the whole, a take joins a
# step that runs anyway.
_LIVE_SECONDS, _FILE_SECONDS = 12.0, 120.0  # of audio that the caller has not taken
_LIVE_FRAMES, _ALL_FRAMES = 64, 1024  # not yet decoded: of the playing segment, and of a whole call
_UNREAD_WORDS = 1000
_LISTENER_ROWS = 8
_STEPS_PER_PLAN = 4
# What listeners prefer, which no measurement can tell.
_AMPLE_SECONDS = 1.0  # to spare. More is worth nothing to a listener, so it goes to a wider batch
_IMPATIENCE = 0.05  # a second's wait for the next sentence is this much worse than one later on


@dataclass(frozen=True)
class Step:
    takes: list[Take]
    frames_before: int  # that they have in all


@dataclass(frozen=True)
class Decode:
    take: Take
    frames: int
    decoders: int  # at work when it starts, this one included


@dataclass(frozen=True)
class _Candidate:
    take: Take
    rank: int  # among its caller's unfinished takes
    fullness: float  # of the nearest bound on look-ahead


@dataclass
class _Plan:
    situation: object = None
    width: int = 1
    steps_left: int = 0


class Policy:
    def __init__(self, limits: Limits) -> None:
        self.limits, self.costs = limits, Costs()
        self.generating, self.decoders = False, 0
        self._usual_pace = 1.0  # of the voice that spoke last
        self._width = self._callers = 1  # as of the last step
        self._plan = _Plan()
        self._step_start = self._counted_until = self._lent_seconds = 0.0  # of the step that is running

    # What the engine asks.

    @property
    def window(self) -> int:
        """Segments of one call that may be under way, or finished and not yet taken."""
        return 2 * self.limits.max_batch

    def admit(self, request: Request) -> None:
        request.pace = SpeakingPace(self._usual_pace)

    def has_room(self, request: Request) -> bool:
        """Whether to read more of a call's text."""
        last = request.queue[-1] if request.queue else None
        if isinstance(last, Take) and isinstance(last.source, Script) and not last.source.closed:
            return last.finish is not None or len(last.source.events) - last.source.furthest < _UNREAD_WORDS
        return sum(1 for _ in request.takes()) < self.window and len(request.queue) < 4 * self.window

    def assign(self, requests: Sequence[Request], now: float) -> Step | Decode | None:
        """Work for a core that is free. It counts as running until `stepped` or `decoded` is told of it."""
        outlook = Outlook(requests, self.costs, self.limits, self._width, now)
        job, self._callers = self._choose(outlook), outlook.callers
        self._count_lending(now)
        if isinstance(job, Step):
            self._step_start, self._lent_seconds = now, 0.0
            self.generating, self._width = True, len(job.takes)
            self._plan.steps_left -= 1
        elif isinstance(job, Decode):
            self.decoders += 1
            job.take.decoding = True
        return job

    def release(self, take: Take, now: float) -> float:
        """The frame up to which the audio of a caller's next take may be handed over."""
        request = take.request
        request.is_held = False
        if take.done or not (request.rules.live and request.rules.smooth and self.limits.frame_seconds):
            return math.inf
        start = take.outline.start_of(take.decoded)
        if take.playing != start:
            forecast = Forecast(take, self.costs, self.limits, self._callers, now)
            if take.decoded == start or forecast.sentence(self._width) > 0:
                request.is_held = True
                return start
            take.playing = start
        return math.inf

    def batch_work(self) -> BatchWork | None:
        """What a listener's widest batch costs, or None until that has been measured."""
        costs, limits = self.costs, self.limits
        if not limits.frame_seconds:
            decoders = limits.most_decoders + (not limits.takes_turns)
            seconds = costs.vocoder.first * limits.crowding(decoders) / decoders
            return BatchWork(0.0, 0.0, seconds, takes_turns=True) if costs.vocoder.is_known else None
        if not (costs.vocoder.is_known and costs.step.is_known):
            return None
        rows, decoders = min(_LISTENER_ROWS, limits.max_batch), limits.most_decoders
        decoding = costs.vocoder(limits.chunk_frames) / limits.chunk_frames * limits.crowding(decoders) / decoders
        slowdown = step_slowdown(costs, limits, rows)
        frame = slowdown * costs.step(0) / rows, slowdown * costs.step.each, decoding
        reading, multiplying, decoding = (seconds / limits.frame_seconds for seconds in frame)
        return BatchWork(reading, multiplying, decoding, limits.takes_turns)

    # What the engine reports.

    def stepped(self, step: Step, seconds: float, prefilled: Sequence[Take], now: float) -> None:
        """Learn from a step, once its takes have their new frames. `prefilled` read a part of their prompt in it."""
        costs, others = self.costs, len(step.takes) - len(prefilled)
        self.generating = False
        self._count_lending(now)
        lent = min(1.0, self._lent_seconds / max(now - self._step_start, 1e-9))
        # A step that made no frame, such as one that only found the end, is cheaper than those to come.
        if not prefilled and sum(len(take.frames) for take in step.takes) > step.frames_before:
            costs.step.learn(others, seconds, lent)
        elif not costs.step.measurements:
            costs.step.assume(len(step.takes), seconds)
        stepping = others + sum(bool(take.frames) for take in prefilled)  # a prompt's last step makes a frame too
        usual = costs.step(stepping) * costs.step.slowdown**lent if stepping and costs.step.measurements else 0.0
        for take in prefilled:
            take.prefill_seconds += max(0.0, seconds - usual) / len(prefilled)
        for take in step.takes:
            request = take.request
            request.step_due = now + self.limits.frame_seconds
            if take.frames and take.steps == take.silent_steps:
                costs.silent_steps = take.silent_steps
                costs.learn_prefill(take.prefill_seconds)
            take.steps += 1
            take.silent_steps += not take.frames
            if take.finish:
                self._learn_pace(take)

    def _count_lending(self, now: float) -> None:
        self._lent_seconds += max(0.0, now - self._counted_until) * self.limits.lent(self.decoders)
        self._counted_until = now

    def _learn_pace(self, take: Take) -> None:
        pace = take.request.pace
        ratio = len(take.frames) * self.limits.frame_seconds / take.outline.seconds
        if take.finish == "end":
            pace.learn(ratio)
            self._usual_pace = pace.mean
        elif take.request.rules.max_frames and ratio > pace.mean:  # a cut shows only that it takes at least this long
            pace.learn(ratio)

    def decoded(self, job: Decode, seconds: float, samples: int, now: float) -> None:
        """Learn from a vocoder call, before the take is given its new audio."""
        take, request = job.take, job.take.request
        self._count_lending(now)
        seconds /= self.limits.crowding(max(job.decoders, self.decoders))
        self.decoders -= 1
        take.decoding = False
        request.decode_due = now + samples / request.sample_rate
        if not request.lead_seconds(now):
            take.playing = None  # the listener has run dry, and one longer wait is better than many short ones
        if not samples:
            return
        if not self.limits.frame_seconds:
            self.costs.vocoder.learn(1, seconds * request.sample_rate / samples)
        else:
            self.costs.vocoder.learn(job.frames + (0 if take.decoded else len(take.lead_in)), seconds)

    # The choices.

    def _choose(self, outlook: Outlook) -> Step | Decode | None:
        if not self.limits.takes_turns:
            step = None if self.generating else self._step(outlook)
            return step or self._decode(outlook)
        if self.generating:
            return None
        decode, step = self._decode(outlook), self._step(outlook)
        if decode and not (step and self._steps_first(outlook, step, decode)):
            return decode
        return None if self.decoders else step

    def _steps_first(self, outlook: Outlook, step: Step, decode: Decode) -> bool:
        request = decode.take.request
        if request.rules.live and decode.take is not first_undecoded(request):
            return True
        turn = outlook.turn(request, request.decode_due)
        others = {take.request for take in step.takes if take.request.caller is not request.caller}
        return any(outlook.turn(other, other.step_due) < turn for other in others)

    def _candidates(self, outlook: Outlook) -> list[_Candidate]:
        """Each caller's first unfinished take, in turn; then listeners' later ones; then those of files."""
        candidates: list[_Candidate] = []
        ranks: Counter[object] = Counter()
        for request in outlook.requests:
            live, takes = request.rules.live, list(request.takes())
            unfinished = [take for take in takes if take.finish is None][: _LISTENER_ROWS if live else None]
            if not unfinished:
                continue
            backlog = self._undecoded(sum(take.pending for take in takes), _ALL_FRAMES, self.window)
            whole_call = max(backlog, self._unheard(outlook, request))
            for take in unfinished:
                fullness = whole_call
                if live and take is unfinished[0]:
                    fullness = max(fullness, self._undecoded(take.pending, _LIVE_FRAMES))
                if fullness < 1 and not take.starved:
                    candidates.append(_Candidate(take, ranks[request.caller], fullness))
                    ranks[request.caller] += 1
        firsts = [each for each in candidates if each.rank == 0]
        if len(firsts) > self.limits.max_batch or self.limits.takes_turns:
            firsts.sort(key=lambda each: outlook.turn(each.take.request, each.take.request.step_due))
        later = [each for each in candidates if each.rank]
        return firsts + sorted(later, key=lambda each: (not each.take.request.rules.live, each.rank))

    def _unheard(self, outlook: Outlook, request: Request) -> float:
        """How near a call is to its bound on audio that has not been taken. What its listener will need is exempt."""
        seconds = 0.0 if request.is_held else request.waiting_seconds()
        if not request.rules.live:
            return seconds / _FILE_SECONDS
        if seconds >= _LIVE_SECONDS / 2 and outlook.has_forecast(request):
            seconds = min(seconds, outlook.forecast(request).spare(self._width))
        return seconds / _LIVE_SECONDS

    def _undecoded(self, frames: int, bound: int, takes: int = 1) -> float:
        """Half of the bound always has room for a whole chunk of each take, so nothing waits for ever."""
        if self.limits.sequential:
            return 0.0
        chunk = self.limits.batch_chunk_frames or self.limits.chunk_frames
        return frames / max(bound, 2 * takes * chunk)

    def _step(self, outlook: Outlook) -> Step | None:
        candidates = self._candidates(outlook)
        firsts = sum(each.rank == 0 for each in candidates)
        takes = [each.take for each in candidates[: self.limits.max_batch]]
        width = self._planned_width(outlook, takes, firsts) if firsts < len(takes) else len(takes)
        if any(each.fullness < 0.5 for each in candidates[: max(firsts, width)]):
            return Step(takes[:width], sum(len(take.frames) for take in takes[:width]))
        return None

    def _planned_width(self, outlook: Outlook, takes: list[Take], least: int) -> int:
        if not outlook.listeners:
            return len(takes)
        if not (self.limits.frame_seconds and self.costs.step.is_known):
            return least
        # Forecasting every width takes as long as a small model's step, so a plan lasts for a few.
        situation = {(id(take), take.cannot_wait) for take in takes}
        if situation != self._plan.situation or self._plan.steps_left <= 0:
            self._plan = _Plan(situation, self._best_width(outlook, takes, least), _STEPS_PER_PLAN)
        return max(least, self._plan.width)

    def _best_width(self, outlook: Outlook, takes: list[Take], least: int) -> int:
        listeners = outlook.listeners

        def harm(width: int) -> tuple[float, float]:
            """The lateness of sentences that are playing, and then all waiting."""
            rows = Counter(take.request for take in takes[:width])
            new_segments = sum(not take.steps for take in takes[:width])
            stutter = waiting = 0.0
            for request in listeners:
                forecast = outlook.forecast(request)
                sentence = forecast.sentence(width, new_segments)
                stutter += max(0.0, sentence) * forecast.head.cannot_wait
                waiting += max(sentence, forecast.text(width, rows[request]), -_AMPLE_SECONDS)
                waiting += _IMPATIENCE * max(sentence, -_AMPLE_SECONDS)
            return stutter, waiting

        best, least_harm = least, (math.inf, math.inf)
        harmless = 0.0, 1e-9 - (1 + _IMPATIENCE) * _AMPLE_SECONDS * len(listeners)
        for width in range(len(takes), least - 1, -1):
            if (found := harm(width)) < least_harm:
                best, least_harm = width, found
            if least_harm <= harmless:
                break
        return best

    def _decode(self, outlook: Outlook) -> Decode | None:
        limits = self.limits
        free = limits.cores - self.generating - self.decoders - (limits.vocoder_threads - 1)
        if free < 1:
            return None
        offers: dict[object, tuple[bool, Take]] = {}  # by caller: whether it can wait, and its take
        for request in outlook.requests:
            if request.caller not in offers and (offer := self._offer(outlook, request)):
                offers[request.caller] = offer
        if not offers:
            return None

        def urgency(offer: tuple[bool, Take]) -> tuple[bool, tuple[bool, float, float]]:
            can_wait, take = offer
            return can_wait, outlook.turn(take.request, take.request.decode_due)

        found = list(offers.values())
        can_wait, take = min(found, key=urgency) if len(found) > 1 else found[0]
        if can_wait and free == 1 and self._would_block(outlook):
            return None
        return Decode(take, self._chunk_frames(outlook, take), self.decoders + 1)

    def _chunk_frames(self, outlook: Outlook, take: Take) -> int:
        """Decode all that are ready, unless a listener would run dry meanwhile and a shorter chunk keeps up."""
        request, limits, costs = take.request, self.limits, self.costs
        frames = min(take.pending, self._whole_chunk(request))
        if request.rules.live and not request.decoded_samples and not limits.sequential:
            return min(frames, self._first_chunk(request))
        if take.cannot_wait and outlook.has_forecast(request):
            lead, frame_seconds = outlook.forecast(request).lead, limits.frame_seconds / request.rules.speed
            while frames > limits.first_chunk and costs.margin**2 * costs.vocoder(frames) > lead:
                if costs.vocoder(frames - 1) >= (frames - 1) * frame_seconds:
                    break
                frames -= 1
        return frames

    def _whole_chunk(self, request: Request) -> int:
        """A long last chunk would delay the end of a lone segment by more than long chunks save."""
        is_batched = self.limits.sequential or (not request.rules.live and (len(request.queue) > 1 or self._width > 1))
        if is_batched and self.limits.batch_chunk_frames:
            return self.limits.batch_chunk_frames
        return self.limits.chunk_frames

    def _first_chunk(self, request: Request) -> int:
        return self.limits.first_chunk if request.rules.smooth else 1

    def _offer(self, outlook: Outlook, request: Request) -> tuple[bool, Take] | None:
        """A call's take that is ready for the vocoder, and whether that can wait for other callers."""
        limits, takes = self.limits, [take for take in request.takes() if not take.done]
        whole_chunk = math.inf if limits.sequential else self._whole_chunk(request)
        ready = [take for take in takes if not take.decoding and (take.finish or take.pending >= whole_chunk)]
        if not any(take.pending or take.finish for take in takes) or self._unheard(outlook, request) >= 1:
            return None
        if request.rules.live:
            head = takes[0]
            if head in ready or self._wants_short_chunk(outlook, head):
                return False, head
            return (True, ready[0]) if ready and request.decoded_samples else None
        if not ready:
            return None
        # At the end the longest go first, so that all the decoders finish together.
        generated = request.text_ended and all(take.finish for take in takes)
        take = max(ready, key=lambda take: take.pending) if generated else ready[0]
        return any(take.decoding for take in takes), take

    def _wants_short_chunk(self, outlook: Outlook, head: Take) -> bool:
        """A short chunk costs more for each frame, so it is for a listener who is about to run dry and need not."""
        if head.decoding or self.limits.sequential or not head.pending:
            return False
        if head.starved:
            return True
        if not head.request.decoded_samples:
            return head.pending >= self._first_chunk(head.request)
        if head.pending < self.limits.first_chunk:
            return False
        forecast = outlook.forecast(head.request)
        if forecast.lead > 2 * forecast.next_chunk(self._width, head.pending + 1):
            return False
        return head.cannot_wait or not self.costs.vocoder.is_known or forecast.sentence_end(self._width) <= 0

    def _would_block(self, outlook: Outlook) -> bool:
        """Whether a playing sentence could need the last free core before a whole chunk has been decoded on it."""
        if not self.limits.frame_seconds:
            return False
        two_chunks = 2 * self.costs.margin * self.costs.vocoder(self.limits.chunk_frames)
        forecasts = map(outlook.forecast, outlook.listeners)
        return any(each.head.cannot_wait and not each.head.decoding and each.lead < two_chunks for each in forecasts)
