"""Finding a case's options in a reply, for `choice`, `letter` and `labels`."""

from __future__ import annotations

from eyechart.registration.rules.commitment import MENTION, NOT, UNSURE
from eyechart.registration.rules.numerals import ROUND, SMALL
from eyechart.registration.rules.steps import (
    Step,
    drop,
    fold,
    lookup,
    mark,
    read,
    replace,
    when,
    words,
)

FIRST, SECOND = "\ue000", "\ue001"
OPTION = r"[\ue000-\uefff]"
# An option must not be found inside a word or a number.
BEFORE, AFTER = r"(?<![\w\xe0-\u052f])(?<![0-9][.,])", r"(?![\w\xe0-\u052f]|[.,][0-9])"
EACH_OPTION = r"(?<![^\x1e])([^\x1e]+)"


def articles(name: str) -> Step:
    """Write the article "a" as "an", so that any "a" that is left is a letter."""
    verbs = words(
        "is was and or because since has seems looks appears fits matches would came comes leads shows"
    )
    return replace(
        rf"(?:(?<![\w'])a|(?:\A|(?<=[\n\"])|(?<=[.!?:] )|(?<=\*\*))A) (?!{verbs})(?=[\"*]{{0,2}}[A-Za-z0-9])",
        "an ",
        name,
    )


SAME_WORD = {"grey": "gray", "colour": "color", "centre": "center", "bigger": "larger", **SMALL, **ROUND}
del SAME_WORD["one"]
# What else an option may be called, when that is not itself an option.
SYNONYMS = {
    "above": "top|on top|over|higher|upper",
    "below": "bottom|under|underneath|beneath|lower",
    "top": "above|upper",
    "bottom": "below|lower",
    "up": "upward|upwards",
    "down": "downward|downwards",
    "left": "leftmost|leftward|lefthand",
    "right": "rightmost|rightward|righthand",
    "left of": "left",
    "right of": "right",
    "circle": "circular|round|disc|disk",
    "triangle": "triangular",
    "rectangle": "rectangular",
    "hexagon": "hexagonal",
    "pentagon": "pentagonal",
    "purple": "violet",
    "larger": "largest",
    "smaller": "smallest",
    "first": "1st",
    "second": "2nd",
    "1": "one",
}
IDIOMS = (
    r"\b(?:left[ -]to[ -]right|right[ -]to[ -]left|top[ -]to[ -]bottom)\b"
    r"|\b(?:all|you're|you are|that's) right\b|\bbottom line(?=:)|\btop of my head\b"
    r"|(?<!the )\bright(?= (?:now|away|here|there|next|beside|above|below|behind|in front|on top|at|angle))"
    r"|\bright(?= (?:answer|choice|option))|\Aright(?=, (?:so|let|it's the))|(?<=get this |get that )right|"
    r"(?<=its )(?:left|right)(?= (?:side|edge))"
)
# Adverbs that have left the meaning of their adjective behind.
NOT_ADVERBS = words(
    "clearly nearly largely highly hardly rightly mostly shortly lately fairly roughly likely closely"
    " normally partially fully sadly really naturally firstly secondly lastly"
)

OPTION_MENTIONS = [
    fold("options", out="spellings"),
    replace(r"[‘’]", "'", "spellings"),
    articles("spellings"),
    replace(r"(?<![^\x1e])\s*(?:an |the )?([^\x1e]*[^\x1e\s.])[\s.]*", r"\1", "spellings"),
    lookup(r"[a-z]+", SAME_WORD, "spellings"),
    lookup(r"[a-z]+", SAME_WORD),
    replace(IDIOMS, "_"),
    # "Bottom-right" is "bottom right".
    when(
        "[a-z][ -][a-z]",
        *(replace("(?<=[a-z])-(?=[a-z])", " ", name) for name in ("reply", "spellings")),
        source="spellings",
    ),
    mark("spellings", FIRST, BEFORE, AFTER),
    replace(EACH_OPTION, "\\1s\x1f\\1es", "spellings", out="plurals"),
    mark("plurals", FIRST, BEFORE, AFTER),
    # "Vertically" is "vertical", but "softly lit" says nothing of what is soft.
    replace(r"(?<![^\x1e])([a-z]{3,20}?)(?:(?<=al)ly)?(?![^\x1e])", "\\1\x1f\\1ly", "spellings", "adverbs"),
    mark("adverbs", FIRST, rf"{BEFORE}(?!{NOT_ADVERBS})", r"\b(?:(?<=ally)|(?! \w{2,12}ed\b| lit\b))"),
    # Only when no option is named outright, since "on top of" need not mean "above".
    when(
        OPTION,
        otherwise=[
            lookup(EACH_OPTION, SYNONYMS, "spellings", out="synonyms"),
            replace(r"\|", "\x1f", "synonyms"),
            mark("synonyms", FIRST, BEFORE, AFTER),
            # "The red one", where only one option has that word in it.
            replace(r"\b(?:the|and|not|with)\b|\b[a-z]{1,2}\b| ", "\x1f", "spellings", out="option words"),
            mark("option words", FIRST, r"\A(?:(?:on )?the |an )?", r"(?: one)?\.?\Z"),
        ],
    ),
    replace(f"({OPTION})", r"⟦\1⟧"),
    replace(rf"{MENTION}(?:ish)?-{MENTION}", UNSURE),
    # Torn between an option and something that is none.
    replace(rf"{MENTION} or (?:an )?[a-z]{{3,12}}(?=\.?\Z)|(?:\A|either )[a-z]{{3,12}} or {MENTION}", UNSURE),
]

ARTICLE = r"(?:(?:an|the|on|to|in|at|be|quite|really|option|choice) ){0,3}[(*\"]{0,2}"
REJECTED = [
    when(
        r"not|n't|neither|than|instead|unlike|over|opposed|none|background|backdrop|\bno\b",
        drop(
            rf"(?:{NOT}|rather than|instead of|as opposed to|unlike"
            rf"|none of(?: the)?(?: options| choices)?|(?<=⟧ )over)(?: [a-z]{{2,9}}ing)? {ARTICLE}{MENTION}"
            rf"(?:[).]? \(?(?:option )?{MENTION})?"
            rf"(?:(?:, {ARTICLE}{MENTION}){{0,8}}(?:,? n?or | to |-){ARTICLE}{MENTION})?"
        ),
        drop(rf"{MENTION}[)*]{{0,3}} (?:is|are|would be) not (?:correct|right|it)"),
        when(
            "background|backdrop",
            source="question",
            otherwise=[drop(rf"{MENTION} (?:background|backdrop)|\bbackground is {MENTION}")],
        ),
    )
]

TRUTH = {**dict.fromkeys(["true", "yes", "1"], "+"), **dict.fromkeys(["false", "no", "0"], "-")}
LABELS = [
    fold(),
    fold("options", out="spellings"),
    replace(r"[_-]", " ", "spellings"),
    replace(r"\\?_|(?<=\w)-(?=\w)", " "),
    replace("-", ","),
    replace(" {2,}", " "),
    drop(r"\+"),
    mark("spellings", FIRST, BEFORE, AFTER),
    lookup(
        r"\b(?:true|false|yes|no|0|1)(?=[\"'*`]{0,3}(?: ?[,;}(|\n]|\.(?![0-9])| because| [–—]|\Z))", TRUTH
    ),
    replace(
        rf"({OPTION})[\"'*` ]{{0,4}}[:=|][\"'*` ]{{0,6}}"
        rf"(?:\{{[^{{}}]{{0,2000}}?\"(?:value|present|label|answer)\": ?)?([+-])"
        r"|[^\ue000-\uefff]+|.",
        r"\1\2",
    ),
    read(r"\A(.+)"),
]
