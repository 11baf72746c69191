"""Asking the models that run here: a Hugging Face model, or any Python callable."""

from __future__ import annotations

import logging
import time
from collections.abc import Callable, Iterator
from functools import lru_cache
from io import BytesIO
from itertools import chain
from typing import Any

from eyechart.errors import InputError
from eyechart.evidence.encoding import decode, encode
from eyechart.recording import local
from eyechart.recording.journal import Attempt
from eyechart.recording.planning import Subject, reasons
from eyechart.recording.redaction import environment_secrets
from eyechart.recording.sitting import FAILED_CALLS, Sitting
from eyechart.recording.slots import Planned
from eyechart.text import printable

log = logging.getLogger(__name__)

MAX_REPLY_CHARACTERS = 1_000_000


def ask_here(sitting: Sitting, subject: Subject, calls: Iterator[Planned], ray: str | None) -> None:
    registration = sitting.registration
    first = next(calls, None)
    if first is None:  # a resumed run loads no weights for a model that is done
        return
    jobs = (_job(sitting, call) for call in chain([first], calls) if sitting.wants(call))
    if function := subject.model.function:
        answers = (_called(sitting, function, job) for job in jobs)
    else:
        answers = local.answer(subject.model.bare_name, subject.resolved, jobs, ray=ray)
    failures = 0  # in a row
    try:
        for answer in answers:
            call = sitting.journal.slots[answer.job.key]
            response = None if answer.body is None else {"status": 200, "headers": {}, "body": answer.body}
            request = subject.request(registration, call.case, call.arm)
            sitting.keep(call, Attempt(request, response, answer.error, answer.started, answer.seconds))
            if answer.error is not None:
                sitting.give_up(call, answer.error)
            failures = 0 if answer.error is None else failures + 1
            if function and failures == FAILED_CALLS:  # it may pay for each reply that it then loses
                sitting.stop(subject.name, f"{failures} calls in a row failed ({answer.error})")
            if sitting.halted.is_set():
                break
    except InputError as error:  # its weights cannot be loaded, which is no reason to stop the other models
        sitting.stop(subject.name, error.message)
    finally:
        answers.close()


def _job(sitting: Sitting, call: Planned) -> local.Job:
    registration, image = sitting.registration, call.case["image"]
    prompt = registration.prompt(call.case, call.arm.prompt)
    return local.Job(
        call.slot, prompt, registration.image_path(image) if image else None, reasons(registration, call.arm)
    )


@lru_cache(maxsize=1)  # the calls of one image come together
def _picture(data: bytes) -> Any:
    from PIL import Image

    return Image.open(BytesIO(data)).convert("RGB")


def _called(sitting: Sitting, function: Callable[[Any, str], str], job: local.Job) -> local.Answer:
    data = job.image and sitting.image(sitting.journal.slots[job.key].case)
    image = _picture(data).copy() if data else None  # the function may draw on it
    started = time.time()
    try:
        text = function(image, job.prompt)
        if not isinstance(text, str):
            raise TypeError(f"it returned {type(text).__name__}, not text")
        if len(text) > MAX_REPLY_CHARACTERS:
            raise ValueError(f"its reply is past the limit of {MAX_REPLY_CHARACTERS:,} characters")
    except Exception as error:
        log.debug("the model raised", exc_info=True)
        said = printable(f"{type(error).__name__}: {environment_secrets().scrub(str(error))}", 400)
        return local.Answer(job, None, said, started, time.time() - started)
    # Read back, so that a surrogate pair is hashed as the one character that JSON makes of it.
    return local.Answer(
        job, decode(encode({"text": text, "finish_reason": "stop"})), None, started, time.time() - started
    )
