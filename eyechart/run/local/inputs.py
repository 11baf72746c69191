"""A conversation as tensors. Each goes through the model's own processor alone, so no other can affect it.

A chat template may leave out or move parts of a conversation without complaint. So each outline is first
rendered with a marker for every text, and refused unless all of it comes out, in order.
"""

from __future__ import annotations

import copy
import logging
import re
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import PIL.Image

from eyechart.core.files import Json
from eyechart.core.records import Conversation, Image, Part
from eyechart.run.local.jobs import Job, reason

log = logging.getLogger(__name__)

PLACEHOLDER = "{prompt}"
# Without a chat template a model gets the bare prompt, but BLIP-2 would take that for the start of a caption.
WRAPPERS = {"blip-2": f"Question: {PLACEHOLDER} Answer:", "blip": PLACEHOLDER, "instructblip": PLACEHOLDER}
ANY_IMAGE = Image("")
# The tab shows up a template that prints a list of parts as Python or JSON, since both would escape it.
MARKER = "text\t{}."


class Row(NamedTuple):
    """A job and the processor's output for it, a batch of one."""

    job: Job
    tensors: Mapping[str, Any]

    @property
    def length(self) -> int:
        return int(self.tensors["input_ids"].shape[1])


class Outline(NamedTuple):
    """A conversation without its content. A message has a letter a part: "it" is an image, then text."""

    messages: tuple[str, ...]
    system: bool = False
    reasoning: bool = False
    schema: bool = False

    def marked(self) -> Conversation:
        """A conversation of this outline in which no two texts are the same."""
        messages = tuple(
            tuple(
                ANY_IMAGE if kind == "i" else MARKER.format(f"{turn}-{at}") for at, kind in enumerate(kinds)
            )
            for turn, kinds in enumerate(self.messages)
        )
        return Conversation(messages, MARKER.format("system") if self.system else None, self.reasoning)


SIMPLE = Outline(("it",))


def outline(asked: Conversation) -> Outline:
    kinds = tuple("".join("t" if isinstance(part, str) else "i" for part in each) for each in asked.messages)
    return Outline(kinds, bool(asked.system), asked.reasoning, asked.schema is not None)


class Preparer:
    """Turns jobs into rows, for one thread. Images are preprocessed once for a run of jobs that share them.

    It changes the processor that it is given.
    """

    def __init__(self, processor: Any, config: Any, preprocessing: Mapping[str, Any]) -> None:
        self.tokenizer = processor.tokenizer
        self._processor = processor
        self._wrapper = WRAPPERS.get(config.model_type)
        self._context = getattr(config.get_text_config(), "max_position_embeddings", None)
        self._image_token = str(getattr(processor, "image_token", None) or "")
        self._options = dict(preprocessing)
        self._accepted: set[Outline] = set()
        self._files: tuple[Path, ...] = ()
        self._pictures: dict[Path, PIL.Image.Image] = {}
        self._pixels: list[Any] = []  # what each call of the image processor gave for these files
        self._calls = 0  # of the image processor, for this row
        # The processor needs the images' sizes and tiles to lay out the text, so the two cannot be run apart.
        self._preprocess = processor.image_processor.preprocess
        processor.image_processor.preprocess = self._preprocess_once

    def wrapper(self) -> str:
        """The text around a prompt that comes after one image."""
        self._require(SIMPLE)
        return self._wrapper or self._rendered(Conversation(((ANY_IMAGE, PLACEHOLDER),)))

    def check(self, outlines: Sequence[Outline], name: str) -> None:
        """Raise ValueError unless both the template and the processor take every outline."""
        for each in outlines:
            self._require(each)
        for each in {each._replace(reasoning=False) for each in outlines} - {SIMPLE}:
            marked = each.marked()
            try:
                self._tensors(marked, [PIL.Image.new("RGB", (224, 224))] * len(marked.images))
            except Exception as error:
                raise ValueError(f"its processor refuses {_described(each)}: {reason(error)}") from error
        if any(each.reasoning for each in outlines) and not self._can_reason():
            log.warning(
                "%s has no switch for reasoning, so only the wording of a prompt can ask for it", name
            )

    def row(self, job: Job) -> Row:
        asked = job.conversation
        self._require(outline(asked))
        texts = [part for message in asked.messages for part in message if isinstance(part, str)]
        if self._image_token and any(self._image_token in text for text in (asked.system or "", *texts)):
            raise ValueError(f"the prompt holds {self._image_token}, which this model reserves for the image")
        row = Row(job, self._tensors(asked, self._opened(job.files), job.files))
        if self._context is not None and row.length >= self._context:
            raise ValueError(f"the prompt is {row.length:,} tokens long; the model takes {self._context:,}")
        return row

    def _require(self, asked: Outline) -> None:
        if asked in self._accepted:
            return
        if asked.schema:
            raise ValueError(
                "a local model cannot be held to a JSON schema; ask for the JSON in the prompt's wording, "
                "or serve the model with vLLM"
            )
        if self._wrapper is None:
            self._require_of_template(asked)
        elif asked.system or asked.messages not in (("it",), ("i",)):
            raise ValueError(f"it takes only one image and then one question, not {_described(asked)}")
        self._accepted.add(asked)

    def _require_of_template(self, asked: Outline) -> None:
        if not self._processor.chat_template:
            raise ValueError("it has no chat template; use its instruction-tuned version")
        marked = asked.marked()
        try:
            text = self._rendered(marked)
        except Exception as error:  # a template raises whatever it likes
            raise ValueError(f"its chat template refuses {_described(asked)}: {reason(error)}") from error
        if marked.system and marked.system not in text:  # Templates differ in where they put it.
            raise ValueError(
                "its chat template drops the system prompt; put that text in the prompt's wording"
            )
        parts = [part for message in marked.messages for part in message]
        # If a template does not write the image token itself, the processor is left to count the images.
        token = self._image_token if self._image_token in self._rendered(SIMPLE.marked()) else ""
        expected = list(filter(None, (part if isinstance(part, str) else token for part in parts)))
        found = re.findall("|".join(map(re.escape, expected)), text) if expected else []
        if found != expected:
            fault = "reorders" if sorted(found) == sorted(expected) else "drops or repeats"
            raise ValueError(f"its chat template {fault} parts of a conversation with {_described(asked)}")

    def _can_reason(self) -> bool:
        off = SIMPLE.marked()
        return self._wrapper is None and self._rendered(off) != self._rendered(off._replace(reasoning=True))

    def _rendered(self, asked: Conversation) -> str:
        chat = _chat(asked, [None] * len(asked.images))
        options = {"add_generation_prompt": True, "enable_thinking": asked.reasoning}
        return str(self._processor.apply_chat_template(chat, **options))

    def _tensors(self, asked: Conversation, pictures: list[Any], files: tuple[Path, ...] = ()) -> Any:
        if not files or files != self._files:
            self._files, self._pixels = files, []
        self._calls = 0
        if self._wrapper is not None:
            text = self._wrapper.replace(PLACEHOLDER, asked.text)
            return self._processor(images=pictures, text=[text], return_tensors="pt", **self._options)
        # Given a variable that the template lacks, transformers 5.20 would drop `processor_kwargs`.
        switched = "enable_thinking" in str(self._processor.chat_template)
        return self._processor.apply_chat_template(
            _chat(asked, pictures),
            add_generation_prompt=True,
            **({"enable_thinking": asked.reasoning} if switched else {}),
            tokenize=True,
            return_dict=True,
            return_tensors="pt",
            processor_kwargs=dict(self._options),
        )

    def _preprocess_once(self, *images: Any, **options: Any) -> Any:
        if self._calls == len(self._pixels):
            self._pixels.append(self._preprocess(*images, **options))
        self._calls += 1
        return copy.copy(self._pixels[self._calls - 1])  # Processors pop keys from it.

    def _opened(self, files: tuple[Path, ...]) -> list[PIL.Image.Image]:
        """The last job's pictures are kept, because worked examples show theirs in every job."""
        self._pictures = {path: self._pictures.get(path) or _picture(path) for path in files}
        return [self._pictures[path] for path in files]


def _chat(asked: Conversation, pictures: Iterable[Any]) -> list[Json]:
    """The conversation in transformers' form, with the pictures in the places of its images."""
    shown = iter(pictures)

    def content(part: Part) -> Json:
        return (
            {"type": "text", "text": part}
            if isinstance(part, str)
            else {"type": "image", "image": next(shown)}
        )

    turns = [("assistant" if turn % 2 else "user", parts) for turn, parts in enumerate(asked.messages)]
    system = [("system", (asked.system,))] if asked.system else []
    return [{"role": role, "content": list(map(content, parts))} for role, parts in (*system, *turns)]


def _described(asked: Outline) -> str:
    """What sets an outline apart from one question after one image."""
    images = asked.messages[-1].count("i")
    features = {
        "a system prompt": asked.system,
        "worked examples": len(asked.messages) > 1,
        "a question without an image": images == 0,
        f"{images} images": images > 1,
        "text before an image": any("ti" in kinds for kinds in asked.messages),
    }
    return (
        " and ".join(feature for feature, present in features.items() if present) or "an image and a question"
    )


def _picture(path: Path) -> PIL.Image.Image:
    try:
        with PIL.Image.open(path) as image:
            return image.convert("RGB")
    except OSError as error:
        # The library's message holds the full path, and errors are recorded.
        raise ValueError(f"cannot read image {path.name}") from error
