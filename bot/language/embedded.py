"""A small sentence encoder that picks the action whose examples a message is most like.

Everything here blocks, so callers run it off the event loop.
"""

import atexit
import shutil
import threading
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from bot.actions.base import Actions
from bot.language.examples import NONE, SAMPLE_NAMES, examples
from bot.language.words import Names, Word, read

REPOSITORY = "Xenova/all-MiniLM-L6-v2"
_WEIGHTS, _TOKENIZER = "onnx/model_quantized.onnx", "tokenizer.json"
_LONGEST = 64  # tokens
_MASKS = {
    "service": "app", "environment": "production", "revision": "v2", "number": "5", "step": "5 more",
    "factor": "double", "duration": "10 minutes", "time": "noon", "quote": '"text"',
    "memory": "512 megabytes", "cpu": "2",
}  # fmt: skip
_SHARPNESS, _SMOOTHING = 2.0, 0.1


class Unavailable(Exception):
    """Says why, and what to do."""


def download(folder: Path, progress: bool = True) -> None:
    """Fills a folder for `models.embedded.folder` or HANDRAIL_MODEL_DIR."""
    for name in (_WEIGHTS, _TOKENIZER):
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        shutil.copyfile(_fetched(name, progress), folder / name)


def _fetched(name: str, progress: bool) -> Path:
    from huggingface_hub import hf_hub_download, try_to_load_from_cache
    from huggingface_hub.utils.tqdm import disable_progress_bars, enable_progress_bars

    if isinstance(cached := try_to_load_from_cache(REPOSITORY, name), str):
        return Path(cached)
    (enable_progress_bars if progress else disable_progress_bars)()
    try:
        return Path(hf_hub_download(REPOSITORY, name))
    except Exception as error:
        raise Unavailable(
            f"{REPOSITORY} could not be downloaded ({type(error).__name__}). "
            "Allow access to Hugging Face, or set HANDRAIL_MODEL_DIR to a folder that holds it."
        ) from error


def _located(name: str, folder: Path | None, progress: bool) -> Path:
    if folder is None:
        return _fetched(name, progress)
    for path in (folder / name, folder / Path(name).name):
        if path.is_file():
            return path
    raise Unavailable(f"{folder} has no {name}. Copy it there from {REPOSITORY}.")


def masked(words: Sequence[Word]) -> str:
    """Without names and values, which say nothing about the action and differ between teams."""
    return " ".join(_MASKS.get(word.kind) or word.key for word in words if word.key != "\n")


class Classifier:
    def __init__(self, weights: Path, vocabulary: Path, known: Mapping[str, Sequence[str]]) -> None:
        import numpy as np
        import onnxruntime
        from tokenizers import Tokenizer

        onnxruntime.disable_telemetry_events()
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = options.inter_op_num_threads = 1
        options.enable_cpu_mem_arena = False
        try:
            self._session = onnxruntime.InferenceSession(str(weights), options, ["CPUExecutionProvider"])
            tokenizer: Any = Tokenizer.from_file(str(vocabulary))
            self._tokenizer = tokenizer.compile()
        except Exception as error:
            raise Unavailable(
                f"The files in {vocabulary.parent} are damaged. Download them again."
            ) from error
        names = Names(SAMPLE_NAMES)
        self._labels = list(known)
        pairs = [(label, text) for label, texts in known.items() for text in texts]
        self._examples = np.stack([self._embed(masked(read(text, names))) for _, text in pairs])
        # Kernel ridge regression: every example votes by nearness, and near-duplicates share one vote.
        wanted = np.array([[label == other for other in self._labels] for label, _ in pairs], dtype=float)
        nearness = np.stack([self._nearness(vector) for vector in self._examples])
        self._votes = np.linalg.solve(nearness + _SMOOTHING * np.eye(len(pairs)), wanted)

    def classify(self, words: Sequence[Word]) -> str | None:
        if len(words) > _LONGEST // 2:  # a long message has its request at one end
            words = [*words[: _LONGEST // 4], *words[-_LONGEST // 4 :]]
        scores = self._nearness(self._embed(masked(words))) @ self._votes
        label = self._labels[int(scores.argmax())]
        return None if label == NONE else label

    def _nearness(self, vector: Any) -> Any:
        import numpy as np

        return np.exp(_SHARPNESS * (self._examples @ vector - 1))

    def _embed(self, text: str) -> Any:
        import numpy as np

        ids = np.array([self._tokenizer.encode(text, padding=None).ids], dtype=np.int64)
        inputs = {"input_ids": ids, "attention_mask": np.ones_like(ids), "token_type_ids": np.zeros_like(ids)}
        vector = self._session.run(None, inputs)[0][0].mean(axis=0)
        return vector / np.linalg.norm(vector)


_loaded: dict[object, Classifier] = {}
_loading = threading.Lock()
# Python aborts if it exits while a daemon thread is inside onnxruntime, so the exit waits for that part.
_in_native_code = threading.Lock()
atexit.register(_in_native_code.acquire, timeout=20)


def shared(folder: Path | None, progress: bool, actions: Actions) -> Classifier:
    """One copy a process for the same actions, which a reloaded config goes on using."""
    known = examples(actions)
    key = folder, tuple(known.items())
    with _loading:
        if key not in _loaded:
            weights, vocabulary = (_located(name, folder, progress) for name in (_WEIGHTS, _TOKENIZER))
            with _in_native_code:
                _loaded[key] = Classifier(weights, vocabulary, known)
        return _loaded[key]
