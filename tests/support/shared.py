"""What is slow to make and the same for every test, and so is made once in a run."""

import functools
import hashlib
import json
import shutil
from pathlib import Path

from filelock import FileLock

_WEIGHTS_FOLDER = "session.model_external_initializers_file_folder_path"


def _listing(folder):
    found = {path.relative_to(folder).as_posix(): path.stat() for path in folder.rglob("*") if path.is_file()}
    return {name: [status.st_size, status.st_mtime_ns] for name, status in found.items()}


class SharedFolders:
    """Folders that the first worker to ask for writes, and that no test may change."""

    def __init__(self, root):
        root.mkdir(exist_ok=True)
        self.root, self._listings = root.resolve(), {}

    def get(self, kind, key, write):
        folder = self.root / f"{kind}-{hashlib.sha256(repr(key).encode()).hexdigest()[:8]}"
        if folder not in self._listings:
            note = folder.with_suffix(".json")
            with FileLock(folder.with_suffix(".lock")):
                if not note.exists():
                    shutil.rmtree(folder, ignore_errors=True)  # a failed attempt may have left some of it
                    folder.mkdir()
                    write(folder)
                    note.write_text(json.dumps(_listing(folder)))
            self._listings[folder] = json.loads(note.read_text())
        self._require_unchanged(folder)
        return folder

    def require_unchanged(self):
        for folder in self._listings:
            self._require_unchanged(folder)

    def _require_unchanged(self, folder):
        assert _listing(folder) == self._listings[folder], f"A test changed {folder}, and should have copied it."


def sharing_sessions(new_session, root):
    """An `InferenceSession` that optimises a graph only once, if its weights lie in `root` and so cannot change."""
    sessions = {}

    def weights_folder(options):
        try:
            return Path(options.get_session_config_entry(_WEIGHTS_FOLDER))
        except RuntimeError:
            return Path()

    @functools.wraps(new_session, updated=())
    def session(graph, sess_options=None, **keywords):
        if sess_options is None or not weights_folder(sess_options).is_relative_to(root):
            return new_session(graph, sess_options, **keywords)
        key = graph, weights_folder(sess_options), sess_options.intra_op_num_threads, repr(keywords)
        if key not in sessions:
            sessions[key] = new_session(graph, sess_options, **keywords)
        return sessions[key]

    return session
