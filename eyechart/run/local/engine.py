"""Answers jobs with one loaded model: it prepares ahead, batches, decodes, and halves a batch that fails."""

from __future__ import annotations

import gc
import logging
import threading
import time
from collections import OrderedDict, deque
from collections.abc import Iterable, Iterator, Mapping
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import contextmanager
from functools import partial
from itertools import chain
from typing import TYPE_CHECKING, Any

import torch

from eyechart.core.files import Json
from eyechart.run.local import decoding, loading, settings
from eyechart.run.local.inputs import Row
from eyechart.run.local.jobs import SHOWN_AGAIN, Answer, Job, LocalModel, by_length, label, reason
from eyechart.run.local.spellings import Spellings
from eyechart.run.local.tiles import CAPACITY, CAPACITY_BESIDE_FEATURES, FeatureCache, TileCache

if TYPE_CHECKING:
    from eyechart.run.local.readout import Readout

log = logging.getLogger(__name__)

# A batch closes at this many prompt tokens. On a CPU more would gain little, and would keep answers from the
# journal for minutes.
CPU_TOKENS = 1024
GPU_TOKENS = 32_768
ROOMY_BATCHES = 4  # in a row that fit in memory, after which a batch size that was halved is doubled
TRACE_MARKS = ("<think>", "</think>", "<|channel>", "<channel|>")


class Engine:
    """It takes every setting from the plan, and refuses a model that is no longer what the plan describes."""

    def __init__(self, model: LocalModel, resolved: Mapping[str, Any]) -> None:
        checkpoint = loading.checkpoint(model, resolved["revision"])
        with checkpoint.refusing():
            device, dtype = checkpoint.placement(resolved["device"], resolved["dtype"], loading.choose)
            self._identity = {"model": label(model), "revision": checkpoint.revision()}
            self._changes = settings.planned_changes(resolved, checkpoint.config)
            self._preparer = settings.planned_preparer(resolved, checkpoint)
            self._model = checkpoint.model(device, dtype)
        self._tokenizer, self._preparing = self._preparer.tokenizer, threading.Lock()
        added = self._tokenizer.added_tokens_decoder
        self._special = {number for number, token in added.items() if token.special}
        self._trace_marks = {number for number in self._special if added[number].content in TRACE_MARKS}
        self._options = {**resolved["generation"], "max_new_tokens": resolved["max_tokens"]}
        if "stop_strings" in self._options:
            self._options["tokenizer"] = self._tokenizer
        known = decoding.is_known(self._model, resolved["generation"])
        keeps_features = known and bool(resolved.get(SHOWN_AGAIN))
        grouping = decoding.alike_when_padded if known else decoding.alike
        if keeps_features:  # which are kept by call, so a row that is shown again must have a call of its own
            grouping = decoding.apart
        self._decode = partial(decoding.written, grouping=grouping)
        # A model in memory may attend in a way that takes only a mask of its padding.
        takes_masks = known and (isinstance(model, str) or device == "cpu")
        quick_following = partial(decoding.quick_following, grouping=grouping)
        self._follow = quick_following if takes_masks else decoding.plain_following
        self._spellings = Spellings(self._tokenizer)
        self._readouts: dict[str, Readout | str] = {}  # by training; or why that failed
        self._ends = decoding.end_tokens(self._model)
        self._planned_size: int = resolved["batch_size"]
        self._batch_size, self._fitted = self._planned_size, 0
        self._on_cpu = device == "cpu"
        self._encoder = self._model.get_encoder("image")
        self._tiles = TileCache(self._encoder, CAPACITY_BESIDE_FEATURES if keeps_features else CAPACITY)
        self._features = FeatureCache(self._model.base_model) if keeps_features else None

    def answer(self, jobs: Iterable[Job], later: Iterable[Iterable[Job]] = ()) -> Iterator[Answer]:
        with _restoring(self._model):
            self._model.eval()
            for name in self._changes:
                settings.CHANGES[name](self._model)
            if self._encoder is not self._model:  # transformers returns the model when it finds no encoder.
                self._encoder.forward = self._tiles
            if self._features:
                self._model.base_model.get_image_features = self._features
            for round_jobs in chain([jobs], later):
                yield from self._in_batches(round_jobs)

    def _in_batches(self, jobs: Iterable[Job]) -> Iterator[Answer]:
        batch: list[Row] = []
        for job, prepared in self._ahead(by_length(jobs)):
            error = prepared.exception()
            if error is not None:
                yield _failed(job, error, time.time())
                continue
            batch.append(prepared.result())
            tokens = sum(row.length for row in batch)
            if len(batch) > 1 and tokens > (CPU_TOKENS if self._on_cpu else GPU_TOKENS):
                yield from self._answered(batch[:-1])
                del batch[:-1]
            if len(batch) >= self._batch_size:
                yield from self._answered(batch)
                batch = []
        yield from self._answered(batch)

    def _ahead(self, jobs: Iterable[Job]) -> Iterator[tuple[Job, Future[Row]]]:
        """Yields the jobs with their rows, which a thread prepares a batch ahead while a GPU computes."""
        pool = ThreadPoolExecutor(1)
        waiting: deque[tuple[Job, Future[Row]]] = deque()
        try:
            for job in jobs:
                waiting.append((job, pool.submit(self._row, job)))
                if len(waiting) > (0 if self._on_cpu else self._batch_size):
                    yield waiting.popleft()
            yield from waiting
        finally:
            pool.shutdown(cancel_futures=True)

    def _answered(self, rows: list[Row]) -> Iterator[Answer]:
        """Answer every row. After a failure the rest go in halves, until the row at fault stands alone."""
        if len(rows) > (size := self._batch_size):  # which answering the first part may change
            yield from self._answered(rows[:size])
            yield from self._answered(rows[size:])
            return
        if not rows:
            return
        started = time.time()
        left = {id(row): row for row in rows}
        try:
            for row, body in self._bodies(rows):
                del left[id(row)]
                yield Answer(row.job, body, None, started, time.time() - started)
            self._fitted += 1
            if self._fitted % ROOMY_BATCHES == 0:
                self._batch_size = min(2 * self._batch_size, self._planned_size)
            return
        except Exception as error:
            log.debug("a batch of %d failed", len(rows), exc_info=True)
            failures = [_failed(row.job, error, started) for row in left.values()]
            short_of_memory = _out_of_memory(error)
        # Retry outside the handler, where the traceback no longer holds the batch's tensors.
        if short_of_memory:
            for cache in filter(None, (self._tiles, self._features)):
                cache.clear()
            release_memory()
            self._batch_size, self._fitted = max(1, len(rows) // 2), 0
        if len(rows) == 1:
            yield from failures
        else:
            rest = list(left.values())
            yield from self._answered(rest[: len(rest) // 2])
            yield from self._answered(rest[len(rest) // 2 :])

    @torch.inference_mode()  # type: ignore[untyped-decorator]
    def _bodies(self, rows: list[Row]) -> Iterator[tuple[Row, Json]]:
        read_out = [row for row in rows if row.job.examples]
        choosing = [row for row in rows if row.job.conversation.options]
        if writing := [row for row in rows if not (row.job.examples or row.job.conversation.options)]:
            for row, tokens in self._decode(self._model, writing, self._options, self._ends):
                ended = tokens[-1] in self._ends
                cut_off = not ended and len(tokens) >= self._options["max_new_tokens"]
                text = self._text(tokens[:-1] if ended else tokens)
                yield row, self._body(text, row.length, len(tokens), cut_off=cut_off)
        if choosing:
            for row, logprobs in self._spellings.logprobs(self._model, choosing, self._follow):
                yield row, {**self._body("", row.length), "logprobs": logprobs}
        for row in read_out:
            yield row, self._body(self._readout(row.job).answer(row))

    def _body(self, text: str, read: int = 0, written: int = 0, *, cut_off: bool = False) -> Json:
        return {
            "text": text,
            "finish_reason": "length" if cut_off else "stop",
            **self._identity,
            "usage": {"input_tokens": read, "output_tokens": written},
        }

    def _readout(self, job: Job) -> Readout:
        """Returns the job's readout, trained on first use. A training that failed is not tried again."""
        from eyechart.run.local.readout import Readout

        if (training := job.conversation.training or "") not in self._readouts:
            try:
                examples = ((self._row(example), answer) for example, answer in job.training)
                self._readouts[training] = Readout(self._model, examples)
            except (ArithmeticError, ValueError) as error:
                self._readouts[training] = f"its readout cannot be trained: {reason(error)}"
        if isinstance(readout := self._readouts[training], str):
            raise ValueError(readout)
        return readout

    def _row(self, job: Job) -> Row:
        with self._preparing:  # a readout prepares its training cases while another thread works ahead
            return self._preparer.row(job)

    def _text(self, tokens: list[int]) -> str:
        """Decodes the tokens without the special ones, but for those that tell a trace from the answer."""
        if self._trace_marks.isdisjoint(tokens):
            return str(self._tokenizer.decode(tokens, skip_special_tokens=True))
        shown = [token for token in tokens if token in self._trace_marks or token not in self._special]
        return str(self._tokenizer.decode(shown, skip_special_tokens=False))


def _failed(job: Job, error: BaseException, started: float) -> Answer:
    return Answer(job, None, reason(error), started, time.time() - started)


@contextmanager
def _restoring(model: Any) -> Iterator[None]:
    """Put back each module's attributes, and the contents of the dicts in which it keeps hooks and buffers.

    Besides the engine's own changes, generating installs hooks and caches positions in a model.
    """
    attributes = [vars(module) for module in model.modules()]
    tables = [
        *attributes,
        *(value for table in attributes for value in table.values() if type(value) in (dict, OrderedDict)),
    ]
    saved = [(table, dict(table)) for table in tables]
    try:
        yield
    finally:
        for table, contents in saved:
            for added in table.keys() - contents.keys():
                del table[added]
            table.update(contents)


def _out_of_memory(error: Exception) -> bool:
    """Only CUDA has an exception of its own for this; the other allocators raise RuntimeError."""
    message = str(error)
    return isinstance(error, MemoryError) or "out of memory" in message or "can't allocate memory" in message


def release_memory() -> None:
    gc.collect()
    torch.cuda.empty_cache()
