"""What the page shows for one question, and what may come back for it."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, NamedTuple

from eyechart.core.files import Json, get, require
from eyechart.core.kinds import MAX_ANSWER, PLACE_KINDS
from eyechart.core.records import Case, Image, Part

SKIP, UNDO, FINISH = "skip", "undo", "finish"


class Button(NamedTuple):
    key: str  # as the browser names it; empty if it has none
    text: str
    value: Any  # what pressing it answers, which the page is not sent
    note: str = ""
    boxes: Sequence[Sequence[float]] = ()  # to draw on the picture, in fractions of its sides


class Answer(NamedTuple):
    value: Any  # a button's value, the typed text, or a list of points or boxes in fractions of the picture
    action: str | None  # one of the screen's actions, in place of a value
    seconds: float  # since the picture appeared
    pixel_ratio: float  # the screen's pixels for each CSS pixel


class Screen(NamedTuple):
    title: str
    texts: Sequence[tuple[str, str]]  # each with its heading, which may be empty
    images: Sequence[Image] = ()
    prompt: str = ""  # stays in sight above the buttons, however long the texts are
    entry: str = ""  # beside the buttons: "text", "count", "point", "box", "boxes" or nothing
    buttons: Sequence[Button] = ()
    actions: Sequence[str] = ()
    progress: tuple[int, int, str] = (0, 0, "")  # how many are done, of how many, and that in words
    marked: int = 0  # which of the images a point or a box is on
    exact: bool = False  # whether a pixel of a picture is one of the screen, even if it then does not fit
    intro: str = ""  # shown in place of the first picture and during a break
    draft: str = ""  # an answer that can be copied to be edited
    problem: str = ""  # why the last answer was not taken
    upcoming: Sequence[Image] = ()  # loaded ahead, so that the next screen is quick

    def as_json(self) -> Json:
        """Returns what the page is sent. An image goes by its digest, as its name can tell the answer."""
        names = {key: [image.name for image in getattr(self, key)] for key in ("images", "upcoming")}
        buttons = [button._replace(value=None)._asdict() for button in self.buttons]
        return {**self._asdict(), **names, "buttons": buttons}

    def answer(self, sent: Json) -> Answer:
        """Returns the answer that the page has sent. Raises ValueError unless this screen offers it."""
        seconds, ratio = (get(sent, key, (int, float)) for key in ("seconds", "pixel_ratio"))
        require(0 <= seconds < 1e9 and 0 < ratio < 100, "its time or its pixel ratio is out of range")
        action = get(sent, "action", str, None)
        require(action is None or action in self.actions, "no such action")
        return Answer(None if action else self._value(sent), action, seconds, ratio)

    def _value(self, sent: Json) -> Any:
        if "button" in sent:
            require(0 <= get(sent, "button", int) < len(self.buttons), "no such button")
            return self.buttons[sent["button"]].value
        if self.entry not in PLACE_KINDS:
            text = get(sent, "text", str).strip()
            require(self.entry and 0 < len(text) <= MAX_ANSWER, "no such text is taken")
            return text
        places, numbers = get(sent, "places", list), 2 if self.entry == "point" else 4
        require(self.entry == "boxes" or len(places) == 1, "it must be one place")
        for place in places:
            whole = isinstance(place, list) and len(place) == numbers
            require(whole and all(type(x) in (int, float) and 0 <= x <= 1 for x in place), "no such place")
        return places


def entry_for(case: Case) -> str:
    """Returns how an answer to the case is entered, if not by a button."""
    target = case.targets[0]
    if case.choices:
        return ""
    has_entry = target.kind == "count" or (target.kind in PLACE_KINDS and case.images)
    return target.kind if has_entry and not target.field else "text"


def choice_buttons(choices: Sequence[str]) -> list[Button]:
    """Returns a button a choice. Its key is its first character if those all differ, or else its number."""
    keys = [choice[0].lower() for choice in choices]
    if len(set(keys)) < len(keys) or not all(key.isascii() and key.isalnum() for key in keys):
        keys = ["1234567890"[place : place + 1] for place in range(len(choices))]
    return [Button(key, choice, choice) for key, choice in zip(keys, choices)]


def with_marks(parts: Sequence[Part], images: Sequence[Image]) -> str:
    """Returns the text, with `<image N>` for each image unless `images` all stand in front of it."""
    front = len(images) if tuple(parts[: len(images)]) == tuple(images) else 0
    texts = (part if isinstance(part, str) else f"<image {images.index(part) + 1}>" for part in parts[front:])
    return "".join(texts)
