"""What a listener would hear on other machines: `python -m qtts.tools.bench.simulation`.

This is a simulation. The real policy runs on a simulated clock, with costs worked out from assumed rates, and no model.
"""

import heapq
import itertools
import math
import random
import statistics
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field

import numpy as np

from qtts.engine.forecast import Limits
from qtts.engine.outline import Outline
from qtts.engine.policy import Decode, Policy, Step
from qtts.engine.request import Request, Rules, Take
from qtts.families.base import StageClock
from qtts.models.costs import COSTS, FRAME_SECONDS, Cost
from qtts.terminal import print_table
from qtts.text.plan import Pause
from qtts.tools.bench.scenarios import SCENARIOS

_RATE = 100  # samples a second: eight to a frame
_FRAME_SAMPLES = round(_RATE * FRAME_SECONDS)
_PAUSE_SECONDS, _DEVICE_SECONDS = 0.15, 0.1


@dataclass(frozen=True)
class Computer:
    cores: int
    gb_per_s: float  # all cores together
    float_gmac_per_s: float  # of one core
    int8_gmac_per_s: float  # of one core


# Assumed, not measured.
COMPUTERS = {
    "Raspberry Pi 4": Computer(4, 4, 5, 6),
    "Raspberry Pi 5": Computer(4, 10, 13, 25),
    "4-core AVX2 laptop": Computer(4, 20, 35, 35),
    "16-core desktop": Computer(16, 60, 55, 85),
}


@dataclass(frozen=True)
class Workload:
    cost: Cost
    first_chunk: int
    chunk_frames: int
    prompt_cost: float  # the arithmetic of a prompt, in frames


WORKLOADS = {"qwen3-0.6b": Workload(COSTS["qwen3-0.6b"], 2, 8, 8), "pocket": Workload(COSTS["pocket"], 1, 4, 20)}


@dataclass
class Client:
    """Somebody who asks for speech, and then what they heard."""

    sentences: Sequence[str]
    arrives: float = 0.0
    live: bool = True
    smooth: bool = True
    words_per_second: float = math.inf  # at which the text is written
    stutters: int = 0  # breaks inside a sentence
    holds: int = 0  # times that audio was ready and kept back
    waiting: float = 0.0  # all silence that the text did not ask for, that before the first sound included
    first_step: float = math.inf  # these three count from the client's arrival
    first_sound: float = math.inf
    finished: float = math.inf
    seconds_of_audio: float = 0.0
    _heard_until: float = field(default=0.0, repr=False)
    _handed_samples: int = field(default=0, repr=False)  # of the playing take


def uneven_sentences(count: int, seed: int) -> list[str]:
    """From 4 to 30 words each."""
    words, lengths = itertools.cycle(SCENARIOS["text"].text.replace(".", "").split()), random.Random(seed)
    return [" ".join(itertools.islice(words, round(lengths.triangular(4, 30, 10)))) + "." for _ in range(count)]


class Simulation:
    """`load` gives, for a time, how many times slower than usual the computer is then."""

    def __init__(
        self, computer: Computer, workload: Workload, seed: int = 0, load: Callable[[float], float] = lambda now: 1.0
    ) -> None:
        self._computer, self._workload, self._random, self._load = computer, workload, random.Random(seed), load
        sizes = 16, workload.first_chunk, workload.chunk_frames
        self.policy = Policy(Limits(computer.cores, max(1, computer.cores // 2), *sizes, FRAME_SECONDS))
        self.now = 0.0
        self.widths: list[int] = []  # of each step
        self.most_decoders = 0
        self._events: list[tuple[float, int, Callable[[], None]]] = []
        self._order = itertools.count()
        self._clients: dict[Request, Client] = {}
        self._unread: dict[Request, list[tuple[float, str]]] = {}  # each sentence with the time that it is written
        self._lengths: dict[Take, int] = {}  # in frames, which the policy cannot see

    def run(self, *clients: Client) -> None:
        """Until all have their speech. A later call finds the policy warm."""
        for client in clients:
            client.arrives += self.now
            self._at(client.arrives, lambda client=client: self._arrive(client))  # type: ignore[misc]
        while self._events:
            self.now, _, event = heapq.heappop(self._events)
            event()
            for request, client in list(self._clients.items()):
                self._hand_over(request, client)
                self._read_text(request)
            while job := self.policy.assign(list(self._clients), self.now):
                self._start(job)
        if self._clients:
            raise RuntimeError("The policy stopped with work left to do.")

    def _at(self, time: float, event: Callable[[], None] = lambda: None) -> None:
        heapq.heappush(self._events, (time, next(self._order), event))

    def _arrive(self, client: Client) -> None:
        request = Request(Rules(live=client.live, smooth=client.smooth), _RATE, StageClock(), self.now)
        self.policy.admit(request)
        self._clients[request], client._heard_until = client, self.now
        words = itertools.accumulate(len(sentence.split()) for sentence in client.sentences)
        times = [self.now + count / client.words_per_second for count in words]
        self._unread[request] = list(zip(times, client.sentences, strict=True))
        for time in times:
            self._at(time)

    def _read_text(self, request: Request) -> None:
        unread = self._unread[request]
        while unread and unread[0][0] <= self.now and self.policy.has_room(request):
            sentence = unread.pop(0)[1]
            take = Take(request, sentence, 0)
            pace = 1.05 * self._random.lognormvariate(0, 0.1)
            self._lengths[take] = round(Outline(sentence).seconds * pace / FRAME_SECONDS)
            request.queue += [take, Pause(_PAUSE_SECONDS)] if unread else [take]
        request.text_ended = not unread

    def _start(self, job: Step | Decode) -> None:
        computer, cost, policy = self._computer, self._workload.cost, self.policy
        slowness = self._load(self.now) * self._random.lognormvariate(0, 0.12)
        decoding_cores = policy.decoders and policy.decoders + policy.limits.vocoder_threads - 1
        if isinstance(job, Decode):
            self.most_decoders = max(self.most_decoders, policy.decoders)
            speed_up = (decoding_cores / policy.decoders) ** 0.8
            seconds = slowness * (job.frames + 0.7) * cost.vocoder_macs / (computer.float_gmac_per_s * 1e9 * speed_up)
            self._at(self.now + seconds, lambda: self._decoded(job, seconds))
            return
        self.widths.append(len(job.takes))
        new = [take for take in job.takes if not take.steps]
        for client in (self._clients[take.request] for take in new):
            client.first_step = min(client.first_step, self.now - client.arrives)
        rows, cores = len(job.takes) + len(new) * self._workload.prompt_cost, max(1, computer.cores - decoding_cores)
        reading = cost.weight_bytes("q8_0") / (computer.gb_per_s * 1e9)
        seconds = slowness * math.hypot(reading, rows * cost.weights / (computer.int8_gmac_per_s * 1e9 * cores))
        self._at(self.now + seconds, lambda: self._stepped(job, seconds, new))

    def _stepped(self, step: Step, seconds: float, new: list[Take]) -> None:
        for take in step.takes:
            if take not in new:
                take.frames.append(np.zeros(0))
            if len(take.frames) == self._lengths[take]:
                take.finish = "end"
        self.policy.stepped(step, seconds, new, self.now)

    def _decoded(self, job: Decode, seconds: float) -> None:
        take, samples = job.take, job.frames * _FRAME_SAMPLES
        self.policy.decoded(job, seconds, samples, self.now)
        take.decoded += job.frames
        take.done = take.finish is not None and not take.pending
        take.waiting_samples += samples
        take.request.decoded_samples += samples

    def _hand_over(self, request: Request, client: Client) -> None:
        """A listener takes more when little is left to play, as a sound device does."""
        while request.queue and (not client.live or client._heard_until <= self.now + _DEVICE_SECONDS + 1e-9):
            head = request.queue[0]
            if isinstance(head, Pause):
                request.queue.popleft()
                self._play(request, client, head.seconds)
                continue
            if not (head.deliverable and head.waiting_samples):
                return
            if self.policy.release(head, self.now) < math.inf:
                client.holds += 1
                return
            samples = min(head.waiting_samples, self._workload.chunk_frames * _FRAME_SAMPLES)
            client.stutters += client.live and client._handed_samples > 0 and self.now > client._heard_until
            client.first_sound = min(client.first_sound, self.now - client.arrives)
            self._play(request, client, samples / _RATE)
            head.waiting_samples -= samples
            client._handed_samples += samples
            if head.done and not head.waiting_samples:
                request.queue.popleft()
                client._handed_samples = 0
        if not request.queue and request.text_ended:
            client.finished = self.now - client.arrives
            del self._clients[request]

    def _play(self, request: Request, client: Client, seconds: float) -> None:
        request.hand_over(seconds, self.now)
        client.seconds_of_audio += seconds
        client.waiting += max(0.0, self.now - client._heard_until)
        client._heard_until = max(client._heard_until, self.now) + seconds
        if client.live:
            self._at(max(self.now, client._heard_until - _DEVICE_SECONDS))


SITUATIONS: dict[str, Callable[[int], list[Client]]] = {
    "one listener": lambda seed: [Client(uneven_sentences(12, seed))],
    "text from an LLM": lambda seed: [Client(uneven_sentences(12, seed), words_per_second=10)],
    "three listeners": lambda seed: [Client(uneven_sentences(12, seed + n), arrives=2.0 * n) for n in range(3)],
}


def table(runs: int = 9) -> list[list[str]]:
    """Each run is the first call of a process."""
    rows = [["Simulated", "Model", "Situation", "First sound (s)", "Later waits (s)", "Stutters in 100 sentences"]]
    for (name, computer), (model, workload) in itertools.product(COMPUTERS.items(), WORKLOADS.items()):
        for situation, make_clients in SITUATIONS.items():
            heard: list[Client] = []
            for seed in range(runs):
                heard += (clients := make_clients(seed))
                Simulation(computer, workload, seed).run(*clients)
            first = statistics.median(client.first_sound for client in heard)
            later = statistics.median(client.waiting - client.first_sound for client in heard)
            stutters = 100 * sum(client.stutters for client in heard) / sum(len(client.sentences) for client in heard)
            rows.append([name, model, situation, f"{first:.2f}", f"{max(0.0, later):.1f}", f"{stutters:.1f}"])
    return rows


if __name__ == "__main__":
    print_table(table())
