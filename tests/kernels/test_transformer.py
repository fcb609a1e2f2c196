import contextlib
import dataclasses
import threading

import numpy as np
import pytest

from qtts.families.compiled import start_team
from qtts.kernels.kv_cache import KV_FORMATS, Attention
from qtts.kernels.program import Program
from qtts.kernels.rowwise import Activation, Norm, combine
from qtts.kernels.tiles import Format
from qtts.kernels.transformer import CrossAttention, Layer, Runner, Transformer, cross_attention_cache
from support import twins
from support.twins import awkward, noise

WIDTH, INNER = 203, 333  # odd, and large enough for products to be shared among threads


def build(kind, kv, activation=Activation.SWIGLU):
    """A model, and the values of each layer's matrices."""
    shape, seeds = Attention(2, 6, 2, 24, kv, 1e4), iter(range(100))
    raised = INNER * (2 if activation == Activation.SWIGLU else 1)

    def norm(width):
        return Norm(1 + noise(next(seeds), width) / 8, 1e-6, centred=activation == Activation.GELU)

    layers, values = [], []
    for _ in range(shape.layers):
        sizes = (240, WIDTH), (WIDTH, 144), (raised, WIDTH), (WIDTH, INNER)
        pairs = [twins.matrix(kind, noise(next(seeds), *size) / size[1] ** 0.5) for size in sizes]
        (qkv, output, up, down), exact = zip(*pairs, strict=True)
        layers.append(Layer(norm(WIDTH), qkv, output, norm(WIDTH), up, down, (norm(24), norm(24))))
        values.append(exact)
    return Transformer(shape, activation, layers, norm(WIDTH)), values


def with_cross_attention(model, values):
    shape, layers, more = model.attention, [], []
    inner, sizes = shape.heads * shape.head_dim, 2 * shape.kv_heads * shape.head_dim
    for index, (layer, own) in enumerate(zip(model.layers, values, strict=True)):
        shapes = enumerate([(inner, WIDTH), (sizes, WIDTH), (WIDTH, inner)], 100 + 3 * index)
        pairs = [twins.matrix(Format.F32, noise(seed, *size) / size[1] ** 0.5) for seed, size in shapes]
        matrices, exact = zip(*pairs, strict=True)
        norm = Norm(1 + noise(200 + index, WIDTH) / 8, 1e-5, noise(300 + index, WIDTH) / 8, True)
        layers.append(dataclasses.replace(layer, cross=CrossAttention(norm, *matrices)))
        more.append((*own, *exact))
    return dataclasses.replace(model, layers=layers), more


def cross_twin(x, source, shape, query, kv, output):
    queries = (x @ query.T).reshape(len(x), shape.heads, -1)
    both = (source.astype(float) @ kv.T).reshape(len(source), 2, shape.kv_heads, -1)
    keys, values = both.repeat(shape.heads // shape.kv_heads, axis=2).swapaxes(0, 1)
    weights = np.exp(np.einsum("qhd,khd->hqk", queries, keys) / shape.head_dim**0.5)
    mixed = np.einsum("hqk,khd->qhd", weights / weights.sum(axis=2, keepdims=True), values)
    return mixed.reshape(len(x), -1) @ output.T


def twin(model, values, x, kind, source=None):
    for layer, (qkv, output, up, down, *cross) in zip(model.layers, values, strict=True):
        heads = twins.product(twins.normalise(x, layer.attention_norm), qkv, kind)
        x = x + twins.product(twins.attention(heads, model.attention, layer.head_norms), output, kind)
        if cross:
            x = x + cross_twin(twins.normalise(x, layer.cross.norm), source, model.attention, *cross)
        raised = twins.product(twins.normalise(x, layer.feed_forward_norm), up, kind)
        x = x + twins.product(twins.activate(raised, model.activation), down, kind)
    return twins.normalise(x, model.final_norm)


def prefill(model, team, inputs):
    runner = Runner(model, team)
    return runner.run(inputs, [runner.new_cache()] * len(inputs))


@pytest.mark.parametrize("kind", [Format.F32, Format.F16, Format.BF16])
@pytest.mark.parametrize("activation", Activation)
def test_a_float_model_matches_its_twin(team, kind, activation):
    (model, values), inputs = build(kind, Format.F32, activation), awkward(1, 70, WIDTH)
    np.testing.assert_allclose(prefill(model, team, inputs), twin(model, values, inputs, kind), atol=5e-5)


def test_each_stream_attends_to_the_whole_of_its_own_memory(team):
    """The model's window and rotary positions must not reach it."""
    model, values = with_cross_attention(*build(Format.F32, Format.F32))
    model = dataclasses.replace(model, attention=dataclasses.replace(model.attention, window=9))
    runner, sources = Runner(model, team), [noise(rows, rows, WIDTH) for rows in (1, 37, 625)]
    caches, memories = (
        [runner.new_cache() for _ in sources],
        [cross_attention_cache(model, team, each) for each in sources],
    )
    inputs = noise(2, 30 * len(sources), WIDTH)
    outputs = runner.run(inputs, caches * 30, memories * 30)
    for stream, source in enumerate(sources):
        rows = np.s_[stream :: len(sources)]
        np.testing.assert_allclose(outputs[rows], twin(model, values, inputs[rows], Format.F32, source), atol=5e-5)


def test_a_missing_or_misshapen_memory_is_refused(team):
    model, _ = with_cross_attention(*build(Format.F32, Format.F32))
    runner = Runner(model, team)
    with pytest.raises(ValueError, match="a memory for each row"):
        runner.run(noise(0, 1, WIDTH), [runner.new_cache()])
    for shape in ((0, WIDTH), (3, WIDTH + 1)):
        with pytest.raises(ValueError, match="cannot attend"):
            cross_attention_cache(model, team, noise(0, *shape))


@pytest.mark.parametrize("kind", [Format.Q8, Format.Q5, Format.Q4, Format.Q4_OFFSET])
@pytest.mark.parametrize("kv", KV_FORMATS.values(), ids=KV_FORMATS)
def test_a_quantised_model_stays_close_to_float_arithmetic(team, kind, kv):
    """Rounding to int8 costs about 0.5% each time, and a layer rounds four to six times."""
    (model, values), inputs = build(kind, kv), awkward(1, 70, WIDTH)
    expected = twin(build(kind, Format.F32)[0], values, inputs, Format.F32)
    errors = np.linalg.norm(prefill(model, team, inputs) - expected, axis=1) / np.linalg.norm(expected, axis=1)
    assert errors.max() < 0.03


@pytest.fixture(
    scope="module",
    params=[(Format.F32, Format.F32), (Format.Q8, Format.Q8), (Format.Q4_OFFSET, Format.F16)],
    ids=lambda kinds: "-".join(kind.name for kind in kinds),
)
def case(request):
    """A model, its inputs, and their outputs from one thread."""
    model, inputs = build(*request.param)[0], awkward(1, 70, WIDTH)
    with contextlib.closing(start_team(1)) as alone:
        outputs = prefill(model, alone, inputs)
    assert np.isfinite(outputs).all()
    return model, inputs, outputs


@pytest.mark.parametrize("threads", [2, 3, 7])
def test_threads_do_not_change_a_bit(case, threads):
    model, inputs, outputs = case
    with contextlib.closing(start_team(threads)) as team:
        np.testing.assert_array_equal(prefill(model, team, inputs), outputs)


@pytest.mark.parametrize("size", [1, 3, 33])
def test_decoding_equals_prefill(team, case, size):
    model, inputs, outputs = case
    runner = Runner(model, team)
    cache = runner.new_cache()
    parts = [runner.run(part, [cache] * len(part)) for part in np.split(inputs, range(size, len(inputs), size))]
    np.testing.assert_array_equal(np.concatenate(parts), outputs)


def test_other_streams_in_the_batch_do_not_change_a_bit(team, case):
    model, inputs, outputs = case
    runner = Runner(model, team)
    caches = [runner.new_cache() for _ in range(4)]
    owners = np.random.default_rng(0).permutation(np.repeat(range(4), len(inputs)))
    mixed = noise(2, len(owners), WIDTH)
    mixed[owners == 0], mixed[owners == 1] = inputs, np.nan
    np.testing.assert_array_equal(runner.run(mixed, [caches[owner] for owner in owners])[owners == 0], outputs)


def test_lending_cores_in_the_middle_of_a_program_does_not_change_a_bit(case):
    model, inputs, outputs = case
    stop, loans = threading.Event(), []

    def toggle():
        while not stop.wait(1e-4):
            with team.lend(1 + len(loans) % 4):
                loans.append(stop.wait(1e-4))

    with contextlib.closing(start_team(3)) as team:
        lender = threading.Thread(target=toggle)
        lender.start()
        try:
            while len(loans) < 200 and lender.is_alive():
                np.testing.assert_array_equal(prefill(model, team, inputs), outputs)
        finally:
            stop.set()
            lender.join()
    assert len(loans) >= 200


def test_closing_ends_the_threads_and_the_team_still_works_alone(case):
    model, inputs, outputs = case
    before, team = set(threading.enumerate()), start_team(3)
    prefill(model, team, inputs)
    assert len(set(threading.enumerate()) - before) == 2
    team.close()
    np.testing.assert_array_equal(prefill(model, team, inputs), outputs)
    assert set(threading.enumerate()) <= before


def test_a_stack_of_layers_works_in_a_few_arrays_and_a_kept_result_is_its_own(team):
    program, ones = Program(1), np.ones((1, 64), np.float32)
    kept = x = combine(program, ones)
    addresses = set()
    for _ in range(20):
        x = combine(program, x, plus=ones)
        addresses.add(x.ctypes.data)
    team.run(program, 1)
    assert len(addresses) == 2 and (kept == 1).all() and (x == 21).all()
