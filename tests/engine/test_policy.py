"""The real policy on a simulated clock, with no model, no threads and no sleeps."""

import math

import numpy as np
import pytest

from qtts.engine.costs import BatchWork, CostLine
from qtts.engine.forecast import Limits
from qtts.engine.policy import Policy
from qtts.engine.request import Request, Rules, Take
from qtts.families.base import Generation, StageClock
from qtts.models.costs import COSTS, too_slow
from qtts.text.plan import Script
from qtts.tools.bench.scenarios import SCENARIOS
from qtts.tools.bench.simulation import COMPUTERS, WORKLOADS, Client, Computer, Simulation, uneven_sentences

STORY = [f"{each}." for each in SCENARIOS["listener"].text.replace("\n", " ").split(". ")[:8]]
TWO_CORES, ONE_CORE = Computer(2, 18, 37, 35), Computer(1, 18, 37, 35)
DESKTOP, LAPTOP = COMPUTERS["16-core desktop"], COMPUTERS["4-core AVX2 laptop"]


def simulated(computer, *clients, model="qwen3-0.6b", **settings):
    simulation = Simulation(computer, WORKLOADS[model], **settings)
    simulation.run(*clients)
    return simulation


@pytest.mark.parametrize("model", WORKLOADS)
@pytest.mark.parametrize("computer", COMPUTERS)
@pytest.mark.parametrize("words_per_second", [math.inf, 10])
def test_a_first_call_does_not_stutter(computer, model, words_per_second):
    listener = Client(uneven_sentences(6, 1), words_per_second=words_per_second)
    simulated(COMPUTERS[computer], listener, model=model)
    assert listener.stutters == 0


@pytest.mark.parametrize("computer", [TWO_CORES, ONE_CORE, LAPTOP], ids=str)
def test_waiting_is_at_most_one_sentence_and_what_a_file_falls_behind(computer):
    alone, file, listener = Client(STORY[:1], live=False), Client(STORY, live=False), Client(STORY)
    simulated(computer, alone), simulated(computer, file), simulated(computer, listener)
    assert listener.stutters == 0
    assert listener.waiting <= alone.finished + max(0, file.finished - file.seconds_of_audio)


def test_a_slow_machine_batches_as_soon_as_it_knows():
    simulation = simulated(TWO_CORES, Client(STORY))
    assert simulation.widths[:3] == [1, 1, 1] and min(simulation.widths[3:30]) > 1
    simulation.widths.clear()
    simulation.run(Client(STORY))
    assert simulation.widths[0] > 1


@pytest.mark.parametrize(("computer", "model"), [(DESKTOP, "qwen3-0.6b"), (LAPTOP, "pocket")], ids=str)
def test_a_fast_machine_holds_nothing_back(computer, model):
    simulation = simulated(computer, listener := Client(STORY), model=model)
    assert listener.holds == 0 and listener.first_sound == listener.waiting
    assert simulation.widths[:3] == [1, 1, 1]


def test_lowest_latency_speaks_sooner_and_stutters():
    smooth, lowest = Client(STORY), Client(STORY, smooth=False)
    simulated(TWO_CORES, smooth), simulated(TWO_CORES, lowest)
    assert lowest.first_sound < smooth.first_sound / 4 and lowest.stutters > 0 == smooth.stutters


@pytest.mark.parametrize(("before", "after"), [(1, 6), (6, 1)])
def test_it_follows_the_load(before, after):
    slowness = [before]
    simulation = simulated(DESKTOP, Client(STORY[:2]), load=lambda now: slowness[0])
    slowness[0] = after
    simulation.run(Client(STORY[:1]))
    simulation.run(listener := Client(STORY[:3]))
    assert listener.stutters == 0
    assert (listener.first_sound < 0.2) == (after == 1)


def test_a_load_that_arrives_in_a_sentence_costs_one_break_and_not_many():
    listener = Client(uneven_sentences(1, 2))
    simulated(DESKTOP, listener, load=lambda now: 1 if now < 0.3 else 8)
    assert 1 <= listener.stutters <= 2


@pytest.mark.parametrize("computer", [TWO_CORES, ONE_CORE], ids=str)
@pytest.mark.parametrize("others_live", [True, False])
@pytest.mark.parametrize("live", [True, False])
def test_a_short_request_gets_its_turn_beside_twenty_long_ones(computer, live, others_live):
    others = [Client(uneven_sentences(1, 2), live=others_live) for _ in range(20)]
    short = Client(["Hello there."], arrives=1.0, live=live)
    simulation = simulated(computer, *others, short, model="pocket")
    assert short.first_step < 3 * simulation.policy.costs.step(16) + 0.2
    assert 1 + short.finished < min(other.finished for other in others)


def test_a_listener_does_not_stutter_beside_files():
    listener = Client(STORY[:3], arrives=3.0)
    simulated(LAPTOP, Client(STORY, live=False), Client(STORY, live=False), listener)
    assert listener.stutters == 0


def test_a_file_uses_more_than_one_decoder_while_it_generates():
    assert simulated(COMPUTERS["Raspberry Pi 4"], Client(STORY, live=False), model="pocket").most_decoders == 3


def call(*sources, live):
    request = Request(Rules(live=live), 100, StageClock(), 0.0)
    request.queue += [Take(request, source, index) for index, source in enumerate(sources)]
    return request


def test_a_stream_that_waits_for_text_does_not_narrow_a_file():
    class Starved(Generation):
        starved = True

    waiting, file = call(Script(), live=True), call(*STORY, live=False)
    waiting.queue[0].generation = Starved(1, 1)
    assert len(Policy(Limits(2, 1, 8, 1, 4, 0.08)).assign([waiting, file], 0.0).takes) == 8


def test_a_download_far_ahead_does_not_keep_the_vocoder_from_a_whole_request():
    download, whole = call(*STORY, live=True), call("Hello there.", live=False)
    for take in (*download.queue, *whole.queue):  # as Piper has it: a segment is one frame
        take.frames, take.finish = [np.zeros(1)], "end"
    download.play_until, download.decode_due, download.decoded_samples = 60.0, 14.0, 6000
    assert Policy(Limits(2, 1, 16, 1, 4, 0)).assign([download, whole], 10.0).take is whole.queue[0]


def test_a_paragraph_with_word_times_is_held_at_its_sentences():
    policy, request = (
        Policy(Limits(2, 1, 8, 1, 4, 0.08)),
        call("Mr. Brown left early. " + "So it goes on " * 20, live=True),
    )
    for _ in range(2):
        policy.costs.step.learn(1, 0.16), policy.costs.vocoder.learn(4, 0.02)
    (take,) = request.queue
    take.outline.add_word_times([("Mr.", 0), ("Brown", 5), ("left", 10), ("early.", 15), ("So", 25)])
    for frames, limit in ((2, 0), (20, math.inf), (30, 25)):
        take.frames, take.decoded, take.waiting_samples = [np.zeros(1)] * frames, frames, 8 * frames
        assert policy.release(take, 0.0) == limit


def test_costs_at_other_widths_survive_a_change_of_load():
    line, noise = CostLine(0.2), np.random.default_rng(0)
    for width in [1, 1, 1, 4, 8, 2] * 10:
        line.learn(width, (0.1 + 0.04 * (width - 1)) * noise.lognormal(0, 0.05))
    for _ in range(40):
        line.learn(1, 0.2 * noise.lognormal(0, 0.05))
    assert (line(1), line(8)) == pytest.approx((0.2, 0.76), rel=0.1)


@pytest.mark.parametrize(
    ("work", "language", "remedy"),
    [
        (BatchWork(0.3, 0.6, 0.9, False), "english", None),
        (BatchWork(0.9, 0.2, 0.5, False), "english", "--quant q5_0"),
        (BatchWork(0.2, 0.6, 0.9, True), "english", "-m pocket."),
        (BatchWork(0.2, 0.6, 0.9, True), "german", "-m pocket-german."),
        (BatchWork(2, 6, 9, True), "english", "-m pocket-7m."),
    ],
)
def test_the_advice_names_what_would_keep_up(work, language, remedy):
    advice = too_slow(work, "qwen3", "q8_0", COSTS["qwen3-0.6b"].weight_bytes("q8_0"), language)
    assert advice is None if remedy is None else remedy in advice


def test_a_step_that_shares_its_cores_is_not_taken_for_a_change_of_load():
    line = CostLine(0.2)
    for lent in [0, 0, 0, 0, 1, 1, 1, 1] * 6:
        line.learn(1, 0.16 if lent else 0.09, lent)
    assert (line(1), line(1) * line.slowdown) == pytest.approx((0.09, 0.16), rel=0.05) and line.jitter < 0.03
