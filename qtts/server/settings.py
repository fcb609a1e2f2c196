"""What the operator chose."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path


@dataclass(frozen=True)
class Settings:
    host: str = "127.0.0.1"
    port: int = 8080
    wyoming_port: int | None = None
    zeroconf: str | None = None  # the name under which that port is announced; empty to have one made up
    api_keys: tuple[str, ...] = ()
    origins: tuple[str, ...] = ()
    voice_dir: Path | None = None
    voice_aliases: Mapping[str, str] = field(default_factory=dict)
    sources: Mapping[str, str] = field(default_factory=dict)  # the name or path that each model was loaded from
    reference_dir: Path | None = None  # where ref_audio may name a file
    reference_hosts: tuple[str, ...] = ()  # from which ref_audio may be fetched
    request_logs: Path | None = None
    latency: str = "smooth"  # for requests that name none
    volume: float = 1.0  # likewise
    spell_numbers: bool | None = None  # likewise
    skip_code: bool | None = None  # likewise
    replace: Mapping[str, str] = field(default_factory=dict)  # a request's own entries add to these
    max_text: int = 20_000  # characters in one utterance
    max_queue: int = 64  # utterances under way
    max_batch_items: int = 32
