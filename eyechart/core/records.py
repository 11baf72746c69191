"""The records of a study. They are frozen, and the same from a probe to the report."""

from __future__ import annotations

import json
from collections.abc import Callable, Iterable, Mapping, Sequence
from pathlib import Path
from string import ascii_uppercase
from types import MappingProxyType
from typing import Any, Literal, NamedTuple, Union

from .files import IMAGES, Json, digest

OUTCOMES = ("correct", "wrong", "unreadable", "truncated", "refused", "error")
# The outcome of a reply that nothing has decided. It is neither a pass nor a fail.
UNSCORED = "unscored"
GRADES = "grades/1"  # the one source of a study that grades another's replies
DEGRADATIONS = (
    "blur",
    "jpeg",
    "resolution",
    "noise",
    "contrast",
    "darkness",
    "rotation",
    "occlusion",
    "size",
)
# How a model writes places: whether x or y comes first, and the number that stands for a whole side.
COORDINATES = ("pixels", "xy-1", "xy-100", "xy-1000", "yx-1000", "xy-10000")
CREDIT = ("title", "author", "licence", "source")  # what a case may say of where its image is from
EMPTY: Mapping[str, Any] = MappingProxyType({})
# Where a model's answer is taken from: its reply, its log-probabilities, or a readout of its image features.
ANSWERS = SAID, LIKELIEST, ENCODER = "said", "likeliest", "encoder"
# Cases that are set aside and never scored: `likeliest` takes its habit from the first, and `encoder` is
# trained on both.
ASIDE = HABIT, TRAINING = "habit", "training"


class Image(NamedTuple):
    name: str  # SHA256.png or SHA256.jpg
    size: tuple[int, int] | None = None
    changes: Sequence[str] = ()  # what was done to the file that was brought
    original: str | None = None  # the sha256 of that file, if it was changed
    file: str | None = None  # what the user called it

    @property
    def digest(self) -> str:
        return self.name[:64]

    @property
    def media_type(self) -> str:
        return "image/png" if self.name.endswith(".png") else "image/jpeg"


Part = Union[str, Image]


class Target(NamedTuple):
    """One expected answer. `field` names its place in a JSON reply; without one it is the whole reply."""

    kind: str
    answer: Any = None
    options: tuple[str, ...] = ()
    tolerance: str | None = None
    checks: Sequence[Json] = ()  # each {label, pattern, must}
    lures: Mapping[str, Any] = EMPTY  # by name, lists of tempting wrong answers
    field: str | None = None
    accepted: Sequence[Any] = ()  # other answers that are correct too
    coordinates: str | None = None  # for a box or a point, those that the question asks for
    unscored: bool = False  # whether it has no answer yet, so that a reply is only read


class Derived(NamedTuple):
    of: str  # the id of the case that this one was made from, or the source that it is set aside for
    transform: str
    level: float | None = None


class Case(NamedTuple):
    id: str
    source: str
    parts: tuple[Part, ...]
    targets: tuple[Target, ...]
    factors: Mapping[str, Any] = EMPTY  # text, numbers or flags
    cluster: str | None = None  # shared by cases that are not independent of each other
    derived: Derived | None = None
    pair: str | None = None  # shared by the halves of a pair within one source
    system: str | None = None
    credit: Mapping[str, Any] = EMPTY
    practice: bool = False  # whether it is asked before a ladder, to see which wordings the model follows

    @property
    def wording(self) -> Any:
        """Returns which of its source's ways to put the question it uses, or None."""
        return self.factors.get("wording")

    @property
    def images(self) -> tuple[Image, ...]:
        return tuple(part for part in self.parts if isinstance(part, Image))

    @property
    def question(self) -> str:
        return text_of(self.parts)

    @property
    def answer(self) -> Any:
        return self.by_field([target.answer for target in self.targets])

    def by_field(self, values: Sequence[Any]) -> Any:
        """Takes a value for each target. Returns the only one, or an object if the targets are fields."""
        return dict(zip((t.field for t in self.targets), values)) if self.targets[0].field else values[0]

    @property
    def unscored(self) -> bool:
        return self.targets[0].unscored

    @property
    def control(self) -> str | None:
        return "blind" if self.derived and self.derived.transform == "blind" else None

    @property
    def aside(self) -> str | None:
        """Returns "habit" or "training" if the case is set aside for that, and otherwise None."""
        return self.derived.transform if self.derived and self.derived.transform in ASIDE else None

    @property
    def choices(self) -> tuple[str, ...]:
        """Returns the answers that it can have, sorted. There are none unless they can be listed."""
        kind, options = self.targets[0].kind, self.targets[0].options
        if self.targets[0].field or kind not in ("choice", "letter", "yes_no"):
            return ()
        letters = ascii_uppercase[: len(options)]
        return tuple(sorted(options if kind == "choice" else letters if kind == "letter" else ("yes", "no")))

    @property
    def shown(self) -> tuple[str, ...]:
        """Returns the names of its images, or else its question."""
        return tuple(image.name for image in self.images) or (self.question,)


class Example(NamedTuple):
    parts: tuple[Part, ...]
    answer: str


class Prompt(NamedTuple):
    """A wording, in which `{question}` stands for the question. `reasoning` turns the provider's on."""

    template: str
    reasoning: bool = False
    system: str | None = None
    examples: Sequence[Example] = ()
    schema: Json | None = None  # the JSON Schema that the reply is to fit
    id: str = "default"

    def filled(self, parts: tuple[Part, ...]) -> tuple[Part, ...]:
        """The images that open `parts` stay in front, and the rest takes the place of each `{question}`."""
        first, *others = self.template.split("{question}")
        front = next((place for place, part in enumerate(parts) if isinstance(part, str)), len(parts))
        joined: list[Part] = [p for p in (parts[:front] if others else parts) if isinstance(p, Image)]
        for part in [first, *(part for after in others for part in (*parts[front:], after))]:
            if isinstance(part, str) and joined and isinstance(joined[-1], str):
                joined[-1] += part
            elif part:
                joined.append(part)
        return tuple(joined)

    def conversation(self, case: Case) -> Conversation:
        turns = [(self.filled(example.parts), (example.answer,)) for example in self.examples]
        system = "\n\n".join(filter(None, (self.system, case.system))) or None
        messages = (*(message for turn in turns for message in turn), self.filled(case.parts))
        return Conversation(messages, system, self.reasoning, self.schema)


class Conversation(NamedTuple):
    """All that a model is shown. The messages are the user's and the model's in turn."""

    messages: tuple[tuple[Part, ...], ...]
    system: str | None = None
    reasoning: bool = False
    schema: Json | None = None
    options: tuple[str, ...] = ()  # for a local model that writes no reply, those that it chooses among
    training: str | None = None  # for a readout, the digest of what it is trained on

    @property
    def images(self) -> list[Image]:
        return [part for message in self.messages for part in message if isinstance(part, Image)]

    @property
    def text(self) -> str:
        """Returns the text of the last message, which asks the case."""
        return text_of(self.messages[-1])

    def as_json(self) -> Json:
        messages = [[p if isinstance(p, str) else {"image": by_digest(p)} for p in m] for m in self.messages]
        return {
            "messages": messages,
            "system": self.system,
            "reasoning": self.reasoning,
            "schema": self.schema,
            **({"options": list(self.options)} if self.options else {}),
            **({"training": self.training} if self.training else {}),
        }


def text_of(parts: Sequence[Part]) -> str:
    return "".join(part for part in parts if isinstance(part, str))


def by_digest(image: Image) -> str:
    """Returns what stands for an image's base64 in a recorded request."""
    return f"sha256:{image.digest}"


class Ladder(NamedTuple):
    """The levels of a source's difficulty, from the easiest to the hardest."""

    levels: Sequence[float]
    unit: str = ""
    guess: tuple[int, int] = (0, 1)  # the accuracy of guessing, as a fraction
    of: str | None = None  # for degraded copies, the source of the clean cases
    calls: int | None = None  # if the levels are chosen adaptively, the most calls of one model and prompt
    round_size: int = 16
    # A wording is followed if its practice has the first number of right answers before the second of misses.
    practice: tuple[int, int] | None = None


class Source(NamedTuple):
    """Where some of a study's cases came from: a probe, a case table or a dataset."""

    name: str
    prompts: Mapping[str, Prompt]
    difficulty: str | None = None  # a numeric factor
    harder: str = "higher"
    design: Mapping[str, Any] = EMPTY  # {effect, dose, nuisance}, naming factors
    code: Mapping[str, Any] = EMPTY  # {class, file, sha256, options} of the Python that scores its cases
    dataset: Mapping[str, Any] = EMPTY
    ladder: Ladder | None = None
    probe: Mapping[str, Any] = EMPTY  # {name, version, options} of the built-in probe that drew its cases
    drawn: Mapping[str, Any] = EMPTY  # {seed, training} by which a probe drew cases to set aside

    @property
    def adaptive(self) -> bool:
        return bool(self.ladder and self.ladder.calls)

    def level(self, case: Case) -> Any:
        """Returns how hard one of its cases is, or None."""
        return case.derived.level if case.derived else case.factors.get(self.difficulty or "")


class Registration(NamedTuple):
    name: str
    sources: Mapping[str, Source]
    cases: Mapping[str, Case]  # by id, in registered order
    rules: Json
    seed: int = 0
    reps: int = 1
    hypotheses: Sequence[Json] = ()
    parent: str | None = None  # in a judgment, the id of the study whose replies it labels or grades
    imported: Json | None = None
    # Set once it is stored: its folder, the digest of its file, and any images kept under other names.
    folder: Path = Path()
    pin: str = ""
    image_files: Mapping[str, str] = EMPTY

    def images(self, cases: Iterable[Case] | None = None) -> list[Image]:
        """Returns the images of its prompts and of these cases, which are all its cases by default."""
        cases = self.cases.values() if cases is None else cases
        prompts = (prompt for source in self.sources.values() for prompt in source.prompts.values())
        holders: list[Case | Example] = [*cases, *(e for p in prompts for e in p.examples)]
        return list({p.name: p for held in holders for p in held.parts if isinstance(p, Image)}.values())

    def image_file(self, image: Image) -> str:
        return self.image_files.get(image.name) or f"{IMAGES}/{image.name}"


class Likelihood(NamedTuple):
    """How likely a model finds a case's choices. Each field has a value for each choice."""

    logprobs: tuple[float, ...]  # for an option that the server did not return, the most that it can be
    returned: tuple[bool, ...]
    probabilities: tuple[float, ...] = ()  # less the habit, and adding up to 1


class Response(NamedTuple):
    """What a protocol finds in a recorded response. One without a `reply` may still have been paid for."""

    reply: str | None = None
    ending: Literal["stop", "length", "refused"] = "stop"
    reasoning: str = ""  # kept for people and the judge; never read as the answer
    served: str | None = None  # the model and revision that the server says it used
    input_tokens: int = 0
    output_tokens: int = 0  # reasoning included
    marked: tuple[bool, Any] | None = None  # in an import, its source's verdict and what the source read
    likelihood: Likelihood | None = None  # under `likeliest`, whose reply is the option that follows from it
    cache_writes: int = 0  # those of the input tokens that were written to a cache, and so cost more
    cost: float | None = None  # as a function states it
    by_ollama: bool = False  # which drops what does not fit its context, and does not say so


class Protocol(NamedTuple):
    """One way to ask a model. Studies store its name, so what it sends and reads never changes.

    `request` raises ValueError, saying what is too much, for a conversation that it cannot carry.
    """

    name: str
    request: Callable[[Model, Conversation, Callable[[Image], str]], Json | None]
    read: Callable[[Json, Json], Response]  # from a recorded response, and the model's settings


class Model(NamedTuple):
    """A model as it is asked. One whose settings depend on the prompt's reasoning is planned twice."""

    name: str  # that it is reported under: its label, or else `provider:name`
    protocol: Protocol
    settings: Json  # all that shapes the request or the generation
    coordinates: str | None = None  # how it writes boxes and points, in place of a target's
    factors: Mapping[str, Any] = EMPTY  # words or numbers that describe it; in no request and no key
    labelled: str | None = None  # if `name` is a label, the `provider:name` that it stands for
    answer: str = SAID

    @property
    def wire_name(self) -> str:
        """Returns `provider:name`, as it is in a request and in a call's key."""
        return self.labelled or self.name


class Training(NamedTuple):
    """What a readout is trained on."""

    cases: Sequence[Case]
    stated: Json  # {readout, seed, cases, sha256}, as the plan has it


class Arm(NamedTuple):
    """One model, asked some of one source's cases with one prompt."""

    model: Model
    source: str
    prompt: Prompt
    reps: int = 1
    cases: Sequence[str] | None = None  # None for all
    training: Training | None = None  # under `encoder`


class Call(NamedTuple):
    """A planned call, and what came back. The recorded request was verified to equal `request`."""

    case: Case
    arm: Arm
    rep: int = 0
    response: Response = Response()
    duration_ms: float | None = None
    origin: str | None = None  # the study that it was taken from, if it was not asked anew
    batch: str | None = None  # the provider's batch that it was sent in
    rechecked: bool = False  # whether it has other answers or checks here than in its origin
    given_up: bool = False  # whether it kept failing, so that its ladder went on and counted it as a miss

    @property
    def model(self) -> str:
        return self.arm.model.name

    @property
    def prompt(self) -> str:
        return self.arm.prompt.id

    @property
    def reply(self) -> str | None:
        return self.response.reply

    @property
    def conversation(self) -> Conversation:
        asked, model = self.arm.prompt.conversation(self.case), self.arm.model
        if model.answer == SAID or "url" in model.settings:  # a server is not sent the options
            return asked
        training = self.arm.training and digest(self.arm.training.stated)
        return asked._replace(options=self.case.choices, training=training or None)

    @property
    def request(self) -> Json | None:
        return self.arm.model.protocol.request(self.arm.model, self.conversation, by_digest)

    @property
    def key(self) -> str:
        """Returns the digest of all that could change the reply.

        Stored studies hold these digests, so a new field may enter only where it is set.
        """
        asked, answer = self.conversation, self.arm.model.answer
        later = {"answer": answer != SAID and answer, "options": asked.options, "training": asked.training}
        return digest(
            {
                **{name: value for name, value in later.items() if value},
                "model": self.arm.model.wire_name,
                "settings": self.arm.model.settings,
                "messages": asked.as_json()["messages"],
                "system": asked.system,
                "reasoning": asked.reasoning,
                "schema": json.dumps(asked.schema),  # as text, since its order counts
                "rep": self.rep,
            }
        )


class Mark(NamedTuple):
    """How a reply did on one target."""

    outcome: str
    read: Any = None
    credit: float | None = None  # the soft score of a count, or the VQA accuracy
    reason: str | None = None  # why nothing was read
    prose: bool = False  # whether it was read from prose, and not from a stated answer


class Scored(NamedTuple):
    call: Call
    outcome: str
    marks: tuple[Mark, ...]  # one for each of the case's targets

    @property
    def read(self) -> Any:
        return self.call.case.by_field([mark.read for mark in self.marks])
