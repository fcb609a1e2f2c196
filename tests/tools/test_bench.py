import json
import os
import subprocess
import sys
from xml.etree import ElementTree

import pytest

import qtts
from qtts.cli import main
from qtts.models.costs import Cost, Machine
from qtts.tools.bench import measure, peers
from qtts.tools.bench.chart import chart
from qtts.tools.bench.limits import stage_rows
from qtts.tools.bench.projection import board_rtf, print_projection, recommendation, scaled_rtf
from qtts.tools.bench.report import print_bench
from qtts.tools.bench.scenarios import scenarios
from qtts.tools.bench.simulation import Computer
from support.hub import serving
from support.outside import oracle_python, peer_python


def test_figures_follow_from_what_a_process_reports():
    timings = dict.fromkeys(("tokenizing", "post_processing", "overlapped"), 0)
    timings |= {"prefill": 0.1, "talker": 0.2, "code_predictor": 0.3, "vocoder": 0.4}
    chunks = [(0.1, 5.0, False), (0.25, 0.5, True), (0.9, 1.5, True)]
    run = {"chunks": chunks, "seconds": 1.0, "peak_memory": 1.5e9, "frames": 25, "timings": timings}
    start_up = {"started_at": 102.0, "chunks": [(0.5, 0.08, True)]}
    answer = {"spawned_at": 100.0, "runs": [start_up, run], "facts": {"bytes_per_frame": 2e8}}
    expected = {"rtf": 0.5, "first_audio_ms": 250, "start_to_first_audio_s": 2.5, "peak_memory_gb": 1.5}
    expected |= {"audio_s": 2, "frames": 25, "prefill_ms": 100, "gb_per_s": 10, "talker_ms_per_frame": 8}
    expected |= {"code_predictor_ms_per_frame": 12, "vocoder_ms_per_frame": 16}
    assert measure.figures(answer) == pytest.approx(expected)


def test_a_gap_is_a_chunk_that_comes_after_the_one_before_has_played():
    chunks = [(1.0, 0.5, True), (1.4, 0.2, False), (1.9, 1.0, True), (2.0, 0.1, True), (3.05, 0.1, True), (9, 0, True)]
    assert measure._gaps({"chunks": chunks}) == pytest.approx([0.2, 0.05])


def test_a_stutter_is_a_gap_inside_a_sentence():
    chunks = [(1.0, 0.5, True), (1.7, 0.5, True), (2.0, 0.1, False), (3.3, 1.0, True)]
    run = {"chunks": chunks, "ends_sentence": [False, True, True, True], "alone_seconds": 2, "file_seconds": 2.6}
    expected = {"stutters": 1, "gaps": 2, "gaps_ms": 1200, "waiting_s": 2.2, "fair_waiting_s": 2.5}
    assert measure._listening(run) == pytest.approx(expected)


def test_a_projection_is_the_slower_stage_or_on_one_core_their_sum(capsys):
    cost = Cost(weights=0.85e9 * 32 / 34, vocoder_macs=0.55e9)
    assert Machine(4, 25, 5).rtf(cost, "q8_0") == pytest.approx(0.1 / 0.08)
    assert Machine(1, 25, 5).rtf(cost, "q8_0") == pytest.approx(0.24 / 0.08)
    print_projection("Here", Machine(2, 20, 100).table())
    verdicts = {line.split()[0]: line.split(maxsplit=5)[5] for line in capsys.readouterr().out.splitlines()}
    assert (verdicts["pocket"], verdicts["qwen3-0.6b"], verdicts["qwen3-1.7b"]) == ("yes", "with --quant q6_k", "no")


@pytest.mark.parametrize(
    ("generating", "vocoder", "timed", "advice"),
    [
        (60, 40, "q8_0", "--quant q8_0"),
        (80, 40, "q8_0", "--quant q6_k"),
        (100, 40, "q8_0", "--quant q5_0"),
        (120, 40, "q8_0", "--quant q4_0"),
        (150, 40, "q8_0", "No weight type"),
        (100, 90, "q8_0", "No weight type"),
        (30, 30, "q4_0, int8 vocoder", "--quant q8_0"),
    ],
)
def test_the_most_exact_type_that_keeps_up_is_recommended(generating, vocoder, timed, advice):
    figures = {"talker_ms_per_frame": 10, "code_predictor_ms_per_frame": generating - 10, "frames": 25, "audio_s": 2}
    figures |= {"vocoder_ms_per_frame": vocoder, "rtf": (generating + 10) / 80}
    assert advice in recommendation(scaled_rtf(figures, timed))


def test_a_batch_shares_the_weights_and_is_then_bound_by_arithmetic():
    cost, board = Cost(weights=1.6e9, vocoder_macs=1e9), Computer(4, 10, 10, 16)
    assert board_rtf(board, cost, "q8_0", 1) == pytest.approx(0.2 / 0.08)
    assert board_rtf(board, cost, "q8_0", 2) == pytest.approx(0.1 / 0.08)
    assert board_rtf(board, cost, "q8_0", 16) == pytest.approx((0.1 + 0.1) / 4 / 0.08)
    assert board_rtf(board, Cost(weights=1e6, vocoder_macs=1e9), "q8_0", 1) == pytest.approx(0.1 / 2 / 0.08)


def test_the_chart_has_a_bar_for_each_engine():
    def engine(rtf):
        return {"weight_type": "q8_0", "title": "<peer>", "scenarios": {"one": {"median": {"rtf": rtf}}}}

    result = {"model": "m", "qtts": engine(1), "peer": engine(4), "ratios": {"one": {"median": {"rtf": 4}}}}
    _, ours, theirs = ElementTree.fromstring(chart([result])).findall("{*}rect")
    assert 4 * int(ours.get("width")) == int(theirs.get("width"))


@pytest.mark.slow
def test_each_stage_is_timed_beside_its_limit(qwen_model):
    with qtts.load(qwen_model(quant="q8_0")) as model:
        _, *rows = stage_rows(model, rounds=1)
    assert [row[0].split()[0] for row in rows] == ["Talker", "More", "Vocoder"]


def test_the_best_is_the_least_time_and_the_most_bandwidth():
    summary = measure.summarise([{"rtf": value, "gb_per_s": value} for value in (2, 9, 1)])
    assert (summary["best"], summary["median"]) == ({"rtf": 1, "gb_per_s": 9}, {"rtf": 2, "gb_per_s": 2})


@pytest.mark.slow
def test_a_missing_model_is_timed_on_generated_weights(qwen_model, monkeypatch, capsys):
    folder = qwen_model(quant="q8_0")
    monkeypatch.setattr("qtts.tools.generated.generated_model", lambda *key: {("qwen3-0.6b", "q8_0"): folder}[key])
    options = "--scenario sentence --scenario listener --frames 3 --runs 1 --kv-cache turbo --threads 1"
    with serving(monkeypatch) as hub:
        assert main(["bench", "--json", *options.split()]) == 0
    printed = capsys.readouterr()
    result = json.loads(printed.out)
    assert hub.requests == 0 and result["generated_weights"] and "generated weights" in printed.err
    assert (result["kv_cache"], result["threads"]) == ("q8", 1)
    assert result["scenarios"]["one sentence"]["best"]["frames"] == 3
    assert list(result["rtf_by_quant"]) == ["q8_0", "q6_k", "q5_0", "q4_0"]
    print_bench(result)
    table = capsys.readouterr().out
    assert all(
        word in table
        for word in ("generated weights", "RTF", "First audio", "Talker", "GB/s", "Gaps", "Real time?", "Peak memory")
    )


def test_an_error_in_the_timed_process_reaches_the_caller(tmp_path):
    with pytest.raises(qtts.ModelError, match="holds no model"):
        measure.Engine.ours(measure.choose_subject(str(tmp_path), None), {}).ask([])


def test_quant_is_refused_for_a_path(tmp_path):
    with pytest.raises(qtts.OptionError, match="timed as it is"):
        measure.choose_subject(str(tmp_path), "q4_0")


def test_each_of_a_peers_figures_is_from_its_best_setting():
    settings = [measure.summarise([figures]) for figures in ({"rtf": 1, "gaps": 4}, {"rtf": 2, "gaps": 3})]
    assert measure.best_of(settings)["best"] == {"rtf": 1, "gaps": 3}


def test_the_peer_is_the_fastest_that_runs_the_model_unless_one_is_named(monkeypatch, tmp_path):
    monkeypatch.setattr(peers, "generated_model", lambda name, quant: tmp_path)
    defaults = [peers.choose_peer(f"pocket{kind}", None)[0].package for kind in ("", "-french", "-18m", "-7m", "-2m")]
    assert defaults == ["ptts"] * 2 + ["pocket-tts"] * 3
    assert peers.choose_peer("pocket", None, "pocket-tts")[0].package == "pocket-tts"
    for model, package in (("pocket-2m", "ptts"), ("pocket", "moshi")):
        with pytest.raises(qtts.OptionError, match=rf"{package} cannot run {model}\. Use --peer .*pocket-tts"):
            peers.choose_peer(model, None, package)


def test_one_sentence_is_one_segment_whatever_the_family(pocket_model):
    engine = measure.Engine.ours(measure.choose_subject(str(pocket_model()), None), {})
    (run,) = engine.ask(scenarios(["sentence"], 2))["runs"]
    assert (run["segments"], run["frames"]) == (1, 2)


def ptts_python():
    return os.environ.get("QTTS_PTTS_PYTHON") or pytest.skip("QTTS_PTTS_PYTHON does not name a Python that has ptts")


@pytest.mark.slow
@pytest.mark.parametrize(
    ("model", "python"), [("qwen3-0.6b", peer_python), ("pocket", ptts_python), ("pocket-2m", oracle_python)]
)
def test_both_engines_speak_as_many_frames_from_the_same_weights(model, python):
    python()
    options = f"-m {model} --json --scenario=sentence --frames=2 --runs=1"
    command = [sys.executable, "-m", "qtts.tools.bench.peers", *options.split()]
    result = json.loads(subprocess.run(command, stdout=subprocess.PIPE, check=True).stdout)
    ours, peer = (result[engine]["scenarios"]["one sentence"]["best"] for engine in ("qtts", "peer"))
    # ptts decodes all the frames that are ready at once, and is credited with the whole of its last chunk.
    heard = min(peer["audio_s"], 0.16) if python is ptts_python else peer["audio_s"]
    assert ours["audio_s"] == pytest.approx(0.16) == heard
    assert result["ratios"]["one sentence"]["best"]["rtf"] == peer["rtf"] / ours["rtf"]
