"""`time`: a time of day in digits or in words."""

from __future__ import annotations

from eyechart.registration.rules.commitment import FILLER, MENTION, PLAIN, SENTENCE_START, UNSURE
from eyechart.registration.rules.quantities import BARE
from eyechart.registration.rules.steps import drop, read, replace, when, when_cut_off

HOUR = r"(?<![0-9:.⟦-])([01]?[0-9]|2[0-4])(?![0-9⟧])"
MINUTE = r"(?<![0-9:.⟦-])([0-5]?[0-9])(?![0-9⟧])"
MINUTES = r" min(?:ute)?s?"
OCLOCK = r"(?: o'clock)?"

BARE_TIME = [when_cut_off(otherwise=[read(BARE % "[0-9]{1,2}:[0-9]{2}")])]

TIME_MENTIONS = [
    replace(r"\b([ap])\.m\b\.?", r"\1m"),
    replace(r"\bo[' ]{0,2}clock\b", "o'clock"),
    replace(r"\b(?:12 )?(?:noon|midday|midnight)\b", "12 o'clock"),
    # Where a hand points is not the time.
    drop(r"[0-9]{1,2} o'clock(?= (?:position|mark|direction))"),
    replace(r"(\bhands?\b(?:(?!time|\bso\b|indicat|show|read|mak|mean)[^.,;\n]){0,60}?[0-9]) o'clock", r"\1"),
    replace(r"(?<![0-9:])([0-9]{1,2}) ?: ?([0-9]{2})(?::[0-9]{2})?(?![0-9])", r"⟦\1:\2⟧"),
    replace(rf"\bhours?\W{{1,4}}{HOUR}\W{{1,5}}minutes?\W{{1,4}}{MINUTE}", r"⟦\1:\2⟧"),
    replace(rf"{HOUR} hours?,? (?:and )?{MINUTE}{MINUTES}", r"⟦\1:\2⟧"),
    replace(r"\b(?:an |1 )?quarter(?: of an hour)?[ -](?=past|after|to|till?|before)", "15 minutes "),
    replace(r"\bhalf[ -](?=past|after)", "30 minutes "),
    replace(rf"{MINUTE}(?:{MINUTES})? (?:past|after)[ -]{HOUR}{OCLOCK}", r"⟦\2:\1⟧"),
    # "4 to 5" is a range, so minutes that are not called minutes must be a round figure.
    replace(
        rf"(?:(?=(?:5|10|20|25) )|(?=[0-9]{{1,2}} min)){MINUTE}"
        rf"(?:{MINUTES})? (?:to|till?|until|before)[ -]{HOUR}{OCLOCK}",
        r"⟦\2:-\1⟧",
    ),
    replace(rf"{HOUR}[ -](?:oh?|0)[ -]([0-9])\b", r"⟦\1:0\2⟧"),
    replace(rf"{HOUR}[ .h-]([0-5][0-9])(?![0-9]|\.[0-9]| ?(?:°|deg|min))", r"⟦\1:\2⟧"),
    drop(rf"\bbetween {HOUR}{OCLOCK} and {HOUR}{OCLOCK}"),
    replace(rf"\b[0-9]{{1,2}} (?:or|to) {HOUR}(?: o'clock| ?[ap]m\b)", UNSURE),
    replace(rf"{HOUR}(?: o'clock| ?[ap]m\b| in the (?:morning|afternoon|evening))", r"⟦\1:00⟧"),
    replace(rf"\A(?:it's |it is )?{HOUR}\.?\Z", r"⟦\1:00⟧"),
    replace(r"⟧ ?[ap]m\b|⟧ o'clock", "⟧"),
    when(
        "between|not|n't|than|past|after|before|instead|⟧ ?(?:-|to) ?⟦",
        drop(rf"\bbetween {MENTION} and {MENTION}"),
        drop(rf"(?:\bnot|n't|than|instead of|past|after|before) {MENTION}"),
        replace(rf"{MENTION}(?:-| to ){MENTION}", UNSURE),
    ),
]
TIME_CANDIDATES = [
    replace(
        rf"({SENTENCE_START}(?:(?!\bif\b){PLAIN}){{0,60}}?"
        rf"(?:time(?: [a-z]{{2,9}}){{0,4}}(?: is|:)|shows"
        rf"|showing|reads|says|displays|it is|it's){FILLER})(?=⟦)",
        r"\1‼",
    )
]
