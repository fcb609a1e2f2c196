"""One engine in a process of its own. Takes a job as JSON on stdin, and answers as JSON on stdout.

It also runs under the peer's Python, so at the top it imports the standard library only.
"""

import contextlib
import dataclasses
import json
import logging
import os
import queue
import re
import sys
import threading
import time
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from importlib.metadata import version
from importlib.util import find_spec
from pathlib import Path
from typing import Any

if sys.platform != "win32":
    import resource

_SEED = 1
_DEVICE_SECONDS = 0.1
_POCKET_FRAME_RATE = 12.5


class Ours:
    def __init__(self, job: dict[str, Any]) -> None:
        import qtts
        from qtts.families import families
        from qtts.model import runtime_of
        from qtts.text.pieces import plan_text
        from qtts.text.plan import Spoken

        logging.basicConfig(format="qtts: %(message)s")
        logging.getLogger("qtts").setLevel(logging.INFO)
        self._model = qtts.load(Path(job["model"]), **job["options"])
        self._description = runtime_of(self._model).description
        self.facts = {**dataclasses.asdict(self._model.info), "bytes_per_frame": self._description.bytes_per_frame}
        self._speech = job.get("speech", {})
        if self._model.info.family == "kyutai":  # its lead-in reads weights too, so frames are no measure of bytes
            self.facts["bytes_per_frame"] = 0
        self.facts["speech_options"] = self._speech
        whole = (each["text"] for each in job["scenarios"] if each["whole"])
        plans = {text: plan_text(text, {}, families()[self._model.info.family].text, None) for text in whole}
        self._raw = {text for text, plan in plans.items() if sum(isinstance(item, Spoken) for item in plan) > 1}

    def speak(self, scenario: dict[str, Any], notes: dict[str, Any]) -> Iterator[tuple[float, bool]]:
        """Yields each chunk's seconds, and whether it is speech and not a pause."""
        limit = {"max_frames": scenario["frames"]} if self._description.takes("max_frames") else {}
        raw = scenario["text"] in self._raw
        stream = self._model.stream(
            scenario["text"], live=scenario["live"], seed=_SEED, raw=raw, **limit, **self._speech
        )
        samples = 0
        for chunk in stream:
            is_speech = chunk.segment_index is not None
            samples += len(chunk.samples) * is_speech
            notes.setdefault("ends_sentence", []).append(not is_speech or chunk.segment is not None)
            notes["segments"] = notes.get("segments", 0) + (chunk.segment is not None)
            yield len(chunk.samples) / chunk.sample_rate, is_speech
        notes["timings"] = vars(stream.timings)
        if self._description.frame_samples:
            notes["frames"] = round(samples / self._description.frame_samples)

    def close(self) -> None:
        self._model.close()


class QwenCpp:
    def __init__(self, job: dict[str, Any]) -> None:
        from qwentts_cpp_cpu import QwenTTS

        self._engine, self._speaker = QwenTTS(job["talker"], job["codec"], cpu_threads=job["threads"]), job["speaker"]
        self.facts = {"version": version("realtimetts-qwen-native-cpu"), "threads": job["threads"]}

    def speak(self, scenario: dict[str, Any], notes: dict[str, Any]) -> Iterator[tuple[float, bool]]:
        frames = scenario["peer_frames"]
        options = {"lang": "english", "speaker": self._speaker, "seed": _SEED, "max_new_tokens": frames}
        for samples, rate in self._engine.stream(text=scenario["peer_text"], **options):
            yield len(samples) / rate, True

    def close(self) -> None:
        self._engine.close()


class OfficialPocket:
    def __init__(self, job: dict[str, Any]) -> None:
        import torch
        from pocket_tts import TTSModel

        torch.set_num_threads(job["threads"])  # importing the package sets 1; its decoder has a thread besides
        torch.manual_seed(_SEED)
        self._model = TTSModel.load_model(config=job["config"], quantize=True)
        self._voice = self._model.get_state_for_audio_prompt(Path(job["voice"]))
        backend = "torchao" if find_spec("torchao") else "torch.ao"
        self.facts = {"version": f"{version('pocket-tts')} (torch {torch.__version__}, int8 by {backend})"}

    def speak(self, scenario: dict[str, Any], notes: dict[str, Any]) -> Iterator[tuple[float, bool]]:
        model, frames = self._model, scenario["peer_frames"]
        model._estimate_max_gen_len = lambda tokens: frames  # it has no option for this
        left = round(frames * model.sample_rate / model.config.mimi.frame_rate)
        for samples in model.generate_audio_stream(self._voice, scenario["peer_text"]):
            yield len(samples) / model.sample_rate, True
            if (left := left - len(samples)) <= 0:  # like qtts, it does not go on to another chunk of the text
                return

    def close(self) -> None:
        for thread in threading.enumerate():  # torch aborts the process if one of them is running at exit
            if thread is not threading.current_thread():
                thread.join(timeout=1)


class Ptts:
    def __init__(self, job: dict[str, Any]) -> None:
        import ptts

        ptts.set_num_threads(job["threads"])
        self._model = ptts.TTS(job["folder"], device="cpu", quant="q8_0", voice=job["voice"], seed=_SEED, lang="en")
        self.facts = {"version": f"{ptts.__version__} ({self._model.quant})"}

    def speak(self, scenario: dict[str, Any], notes: dict[str, Any]) -> Iterator[tuple[float, bool]]:
        rate = self._model.sample_rate
        left = round(scenario["peer_frames"] * rate / _POCKET_FRAME_RATE)  # it has no option for this
        with self._model.stream(scenario["peer_text"]) as stream:
            for samples in stream:
                yield len(samples) / rate, True
                if (left := left - len(samples)) <= 0:
                    return

    def close(self) -> None:
        """Each stream has ended its own threads."""


class OfficialMoshi:
    _CLICK_FRAMES = 2  # both engines decode these, and drop them

    def __init__(self, job: dict[str, Any]) -> None:
        os.environ["NO_TORCH_COMPILE"] = "1"
        import torch
        from moshi.models.loaders import CheckpointInfo
        from moshi.models.tts import TTSModel

        torch.set_num_threads(job["threads"])
        torch.manual_seed(_SEED)
        folder, guidance = Path(job["checkpoint"]), job["speech"].get("cfg_alpha", 2.0)
        config = json.loads((folder / "config.json").read_bytes())
        files = [folder / config[key] for key in ("moshi_name", "mimi_name", "tokenizer_name")]
        codec = folder / config["mimi_config_name"] if "mimi_config_name" in config else None
        info = CheckpointInfo.from_hf_repo("", *files, folder / "config.json", codec)
        books, voice = job["speech"].get("codebooks", config["n_q"]), next((folder / "voices").glob("alba.*"))
        self._model = model = TTSModel.from_checkpoint_info(
            info, dtype=getattr(torch, job["dtype"]), n_q=books, temp=0.6
        )
        if model.multi_speaker:
            self._attributes, self._prefixes = [model.make_condition_attributes([voice], guidance)], None
        else:
            model.cfg_coef = guidance
            self._attributes, self._prefixes = [model.make_condition_attributes([])], [model.get_prefix(voice)]
        self._pool = ThreadPoolExecutor(1)  # it gives frames to a callback only
        self.facts = {"version": f"{version('moshi')} (torch {torch.__version__})", "threads": job["threads"]}

    def _generate(self, text: str, frames: int, heard: "queue.SimpleQueue[float | None]") -> None:
        model, count = self._model, 0
        unheard = model.delay_steps + self._CLICK_FRAMES + (self._prefixes[0].shape[-1] if self._prefixes else 0)
        model.max_gen_length = max(model.lm.delays) + unheard + frames

        def decode(frame: Any) -> None:
            nonlocal count
            if (count := count + 1) > model.delay_steps:
                samples = model.mimi.decode(frame[:, 1:, :])
                if count > unheard:
                    heard.put(samples.shape[-1] / model.mimi.sample_rate)

        try:
            with model.mimi.streaming(1):
                script = model.prepare_script([text], padding_between=1)
                model.generate([script], self._attributes, self._prefixes, on_frame=decode)
        finally:
            heard.put(None)

    def speak(self, scenario: dict[str, Any], notes: dict[str, Any]) -> Iterator[tuple[float, bool]]:
        heard: queue.SimpleQueue[float | None] = queue.SimpleQueue()
        work = self._pool.submit(self._generate, scenario["peer_text"], scenario["peer_frames"], heard)
        yield from ((seconds, True) for seconds in iter(heard.get, None))
        work.result()

    def close(self) -> None:
        self._pool.shutdown()


_ENGINES: dict[str, Any] = {
    "qtts": Ours,
    "qwentts.cpp": QwenCpp,
    "pocket-tts": OfficialPocket,
    "ptts": Ptts,
    "moshi": OfficialMoshi,
}


def peak_memory() -> int | None:
    """Peak RSS in bytes, mapped pages included."""
    with contextlib.suppress(OSError):  # on Linux, `ru_maxrss` starts from the peak of the parent process
        if found := re.search(r"VmHWM:\s*(\d+) kB", Path("/proc/self/status").read_text()):
            return int(found[1]) * 1024
    if sys.platform == "win32":
        with contextlib.suppress(ImportError):
            import psutil

            return psutil.Process().memory_info().peak_wset
        return None
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * (1 if sys.platform == "darwin" else 1024)


def _run(engine: Any, scenario: dict[str, Any]) -> dict[str, Any]:
    notes: dict[str, Any] = {"started_at": time.time(), "listener": scenario["listener"]}
    start = time.perf_counter()
    chunks, heard_until = [], 0.0
    for seconds, is_speech in engine.speak(scenario, notes):
        arrival = time.perf_counter() - start
        chunks.append((arrival, seconds, is_speech))
        if scenario["listener"]:  # like a sound device, it takes the next chunk while the last of this one plays
            heard_until = max(heard_until, arrival) + seconds
            time.sleep(max(0, heard_until - arrival - _DEVICE_SECONDS))
    return {**notes, "chunks": chunks, "seconds": time.perf_counter() - start, "peak_memory": peak_memory()}


def _run_with_bounds(engine: Any, scenario: dict[str, Any]) -> dict[str, Any]:
    """A listener's waiting is judged by the first sentence alone, and by the same text written to a file."""
    run = _run(engine, scenario)
    if scenario["listener"] and isinstance(engine, Ours):
        unpaced = {**scenario, "listener": False}
        alone = _run(engine, {**unpaced, "text": scenario["text"].partition(". ")[0] + "."})
        run |= {"alone_seconds": alone["seconds"], "file_seconds": _run(engine, {**unpaced, "live": False})["seconds"]}
    return run


def main() -> None:
    job = json.load(sys.stdin)
    with os.fdopen(os.dup(1), "w") as answers:
        os.dup2(2, 1)  # whatever an engine prints must not get into the answer
        try:
            with contextlib.closing(_ENGINES[job["engine"]](job)) as engine:
                runs = [_run_with_bounds(engine, scenario) for scenario in job["scenarios"]]
                answer = {"facts": engine.facts, "runs": runs}
        except Exception as error:  # the parent reports it
            is_ours = type(error).__module__.startswith("qtts.")
            answer = {"error": str(error) if is_ours else f"The engine {job['engine']} failed: {error!r}"}
        json.dump(answer, answers)


if __name__ == "__main__":
    with contextlib.suppress(KeyboardInterrupt):
        main()
