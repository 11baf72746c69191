"""One loaded model answering a stream of jobs: prepare ahead, batch, decode, and retry smaller on failure."""

from __future__ import annotations

import logging
import time
from collections import deque
from collections.abc import Iterable, Iterator, Mapping
from concurrent.futures import Future, ThreadPoolExecutor
from typing import Any

import torch

from eyechart.recording.local import greedy, hardware, plain
from eyechart.recording.local.inputs import Preparer, Row
from eyechart.recording.local.jobs import Answer, Job, by_length
from eyechart.recording.local.loading import Source, reason
from eyechart.recording.local.tiles import TileCache

log = logging.getLogger(__name__)

# A batch closes at this many prompt tokens, counting one row for each image. On a CPU more would gain
# little, and would keep answers from the journal for minutes.
CPU_TOKENS = 1024
GPU_TOKENS = 32_768


class Engine:
    def __init__(self, name: str, resolved: Mapping[str, Any]) -> None:
        device, dtype = hardware.choose(resolved["device"], resolved["dtype"])
        source = Source(name, resolved["revision"])
        with source.refusing():
            processor = source.processor(resolved["image_processor"]["backend"])
            self._model = source.model(device, dtype)
        self._identity = {"model": source.label, "revision": source.revision}
        self._tokenizer = processor.tokenizer
        self._preparer = Preparer(processor, source.config, resolved["preprocessing"])
        self._options = {**resolved["generation"], "max_new_tokens": resolved["max_tokens"]}
        if "stop_strings" in self._options:
            self._options["tokenizer"] = self._tokenizer
        self._decode = (
            greedy.decoded if greedy.suits(source.config, resolved["generation"]) else plain.generated
        )
        self._ends = plain.end_tokens(self._model)
        self._batch_size: int = resolved["batch_size"]
        self._on_cpu = device == "cpu"
        if self._on_cpu and dtype == "float32":
            hardware.speed_up_gelu(self._model)
        encoder = self._model.get_encoder("image")
        self._tiles = TileCache(encoder)
        if encoder is not self._model:  # transformers returns the model itself when it finds no encoder.
            encoder.forward = self._tiles

    def answer(self, jobs: Iterable[Job]) -> Iterator[Answer]:
        batch: list[Row] = []
        for job, prepared in self._ahead(by_length(jobs)):
            error = prepared.exception()
            if error is not None:
                yield _failed(job, error, time.time())
                continue
            batch.append(prepared.result())
            tokens = sum({row.job.image: row.length for row in batch}.values())
            same_image = len(batch) > 1 and batch[-2].job.image == job.image
            if len(batch) > 1 and not same_image and tokens > (CPU_TOKENS if self._on_cpu else GPU_TOKENS):
                yield from self._answered(batch[:-1])
                del batch[:-1]
            if len(batch) >= self._batch_size:
                yield from self._answered(batch)
                batch = []
        yield from self._answered(batch)

    def _ahead(self, jobs: Iterable[Job]) -> Iterator[tuple[Job, Future[Row]]]:
        """Jobs with their rows, which a thread prepares a batch ahead while a GPU computes."""
        pool = ThreadPoolExecutor(1)
        waiting: deque[tuple[Job, Future[Row]]] = deque()
        try:
            for job in jobs:
                waiting.append((job, pool.submit(self._preparer.row, job)))
                if len(waiting) > (0 if self._on_cpu else self._batch_size):
                    yield waiting.popleft()
            yield from waiting
        finally:
            pool.shutdown(cancel_futures=True)

    def _answered(self, rows: list[Row]) -> Iterator[Answer]:
        """Answer every row. After a failure the rest go in halves, until the row at fault stands alone."""
        if len(rows) > self._batch_size:
            yield from self._answered(rows[: self._batch_size])
            yield from self._answered(rows[self._batch_size :])
            return
        if not rows:
            return
        started = time.time()
        left = {id(row): row for row in rows}
        try:
            for row, tokens in self._decoded(rows):
                body = self._body(row, tokens)
                del left[id(row)]
                yield Answer(row.job, body, None, started, time.time() - started)
            return
        except Exception as error:
            log.debug("a batch of %d failed", len(rows), exc_info=True)
            failures = [_failed(row.job, error, started) for row in left.values()]
            short_of_memory = hardware.out_of_memory(error)
        # Only now has the traceback let go of the batch's tensors.
        if short_of_memory:
            self._tiles.clear()
            hardware.release_memory()
            self._batch_size = max(1, len(rows) // 2)
        if len(rows) == 1:
            yield from failures
        else:
            rest = list(left.values())
            yield from self._answered(rest[: len(rest) // 2])
            yield from self._answered(rest[len(rest) // 2 :])

    @torch.inference_mode()  # type: ignore[untyped-decorator]
    def _decoded(self, rows: list[Row]) -> Iterator[plain.Decoded]:
        yield from self._decode(self._model, rows, self._options, self._ends)

    def _body(self, row: Row, tokens: list[int]) -> dict[str, Any]:
        ended = tokens[-1] in self._ends
        cut_off = not ended and len(tokens) >= self._options["max_new_tokens"]
        return {
            "text": self._tokenizer.decode(tokens[:-1] if ended else tokens, skip_special_tokens=True),
            "finish_reason": "length" if cut_off else "stop",
            **self._identity,
            "usage": {"input_tokens": row.length, "output_tokens": len(tokens)},
        }


def _failed(job: Job, error: BaseException, started: float) -> Answer:
    return Answer(job, None, reason(error), started, time.time() - started)
