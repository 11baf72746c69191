"""The answers `likeliest` and `encoder`: `python -m benchmarks.why [observers] [readouts] [speed]`.

observers  simulated observers behind a stand-in Chat server take one ladder under `--why`, as a user's would
readouts   a tiny model with random weights is read out, with true answers and with shuffled ones
speed      SmolVLM-256M, tiling off, in float32, beside a plain loop. Loading the weights is not timed.
"""

import argparse
import contextlib
import cProfile
import io
import logging
import math
import pstats
import random
import statistics
import time
from importlib import import_module

import eyechart
from benchmarks.measure import scratch
from eyechart.core.files import IMAGES
from eyechart.core.records import Conversation
from eyechart.text import table
from tests.support.logprobs import biased_observer
from tests.support.observers import RUNGS, Told
from tests.support.providers import StandIn
from tests.support.tints import Tint

SMOLVLM = "HuggingFaceTB/SmolVLM-256M-Instruct"


def exam(**settings):
    with scratch() as folder, contextlib.redirect_stderr(io.StringIO()):
        study = eyechart.exam(output=folder / "study", **settings)
        return {fit.answer: fit for fit in study.score.thresholds}, list(study.why()["lost"])


def observers(options):
    rows = []
    for count, bias, sees in (4, 4, True), (2, 4, True), (4, 0, True), (4, 4, False):
        near, covered, said, measured, blamed = [], [], [], [], []
        for number in range(options.runs):
            rng = random.Random(f"observer/{count}/{number}")
            truth, ratio = rng.uniform(1.5, RUNGS - 2.5), rng.uniform(1.3, 2)
            with StandIn(biased_observer(truth if sees else None, count, bias, ratio, number)) as server:
                asked = {"probes": [Told(count, "ABC")], "seed": number, "concurrency": 1}
                fits, (lost,) = exam(model="openai:m", base_url=server.url, why=True, **asked)
            found = {answer: fit.rungs(fit.ladder) or (math.nan,) * 3 for answer, fit in fits.items()}
            low, middle, high = found["likeliest"]
            near.append(abs(middle - truth) <= 1)
            covered.append(low <= truth <= high)
            said.append(abs(found["said"][1] - truth) <= 1)
            measured.append(fits["likeliest"].verdict == "threshold")
            blamed.append(bool(lost))
        shares = [f"{statistics.mean(each):.1%}" for each in (measured, near, covered, said, blamed)]
        rows.append(
            [count, bias, "yes" if sees else "no", *(shares if sees else [shares[0], *"---", shares[4]])]
        )
    figures = ["has a threshold", "within a rung", "coverage", "said: within a rung", "a stage is named"]
    print(table(["options", "bias", "sees", *figures], rows))


def readouts(options):
    from tests.run.local.tiny import save

    with scratch() as folder:
        name = save("llava", folder / "llava")
        for shuffled in (False, True):
            asked = {"probes": [Tint(shuffled)], "model": name, "answer": "encoder"}
            fits = [exam(seed=seed, **asked)[0]["encoder"] for seed in range(options.runs // 4)]
            found = sum(fit.reach is not None for fit in fits)
            print(
                f"{'shuffled' if shuffled else 'true'} answers: {found} of {len(fits)} readouts give a result"
            )


def seconds(work):
    start = time.perf_counter()
    work()
    return time.perf_counter() - start


def speed(options):
    import torch
    from PIL import Image

    from eyechart.run import local
    from eyechart.run.local.engine import Engine
    from tests.run.local.tiny import loaded

    import_module("eyechart.run.local.readout")  # so that its import is not timed
    model, processor = loaded(SMOLVLM)
    settings = local.resolve((model, processor), {"tiling": False, "max_tokens": 8})

    def engine(*rounds):
        """A new one, whose caches are empty."""
        made = Engine((model, processor), {**settings, local.SHOWN_AGAIN: True})
        return lambda: [found.body["text"] for found in made.answer((), rounds)]

    @torch.inference_mode()
    def plain_loop(jobs):
        for job in jobs:
            content = [{"type": "image"}, {"type": "text", "text": job.conversation.text}]
            prompt = processor.apply_chat_template(
                [{"role": "user", "content": content}], add_generation_prompt=True
            )
            image = Image.open(job.files[0]).convert("RGB")
            for option in job.conversation.options:
                inputs = processor(text=f"{prompt} {option}", images=[image], do_image_splitting=False)
                model(**inputs.convert_to_tensors("pt")).logits[0, -2].log_softmax(-1)

    with scratch() as folder:
        for probe in ("letter_size", "contrast"):
            made = eyechart.register(
                probes=[probe], n=options.cases + 2, output=folder / probe
            ).verified.registration
            prompt, images = made.sources[probe].prompts["default"], made.folder / IMAGES
            first, second, *cases = made.cases.values()
            said = [local.Job(key, prompt.conversation(case), images) for key, case in enumerate(cases)]
            likeliest = [
                job._replace(conversation=job.conversation._replace(options=first.choices)) for job in said
            ]
            ours, theirs = seconds(engine(likeliest)), seconds(lambda jobs=likeliest: plain_loop(jobs))
            each = f"{ours / len(cases):.2f} s a case, and the plain loop {theirs / len(cases):.2f} s"
            print(f"likeliest, {len(first.choices)} options: {each}: {theirs / ours:.1f} times as fast")
        examples = tuple((Conversation((case.parts,)), case.answer) for case in (first, second))
        encoder = [
            job._replace(conversation=job.conversation._replace(training="t"), examples=examples)
            for job in said
        ]
        apart = sum(seconds(engine(jobs)) for jobs in (said, likeliest, encoder))
        profile, together = cProfile.Profile(), engine(said, likeliest, encoder)
        shared = seconds(lambda: profile.runcall(together))
    print(f"all three answers, with two training cases: {shared:.1f} s together, {apart:.1f} s in three runs")
    pstats.Stats(profile).sort_stats("cumulative").print_stats("eyechart/run/local", 12)


if __name__ == "__main__":
    parts = {part.__name__: part for part in (observers, readouts, speed)}
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("parts", nargs="*", metavar="PART", help=", ".join(parts))
    parser.add_argument(
        "--runs", type=int, default=200, help="observers of each kind; a quarter as many readouts"
    )
    parser.add_argument("--cases", type=int, default=8, help="cases that are timed")
    given = parser.parse_args()
    logging.getLogger("eyechart").setLevel(logging.ERROR)
    for part in given.parts or parts:
        parts[part](given)
