"""`choice`, `letter` and `labels`: finding a case's options in a reply, and which of them it chooses."""

from __future__ import annotations

from eyechart.registration.rules.commitment import FILLER, MENTION, NOT, PLAIN, UNSURE, VALUE
from eyechart.registration.rules.numerals import ROUND, SMALL
from eyechart.registration.rules.steps import (
    Step,
    drop,
    fold,
    keep_first,
    lookup,
    mark,
    read,
    replace,
    stop,
    when,
    words,
)

FIRST, SECOND = "\ue000", "\ue001"
OPTION = r"[\ue000-\uefff]"
# An option must not be found inside a word or a number.
BEFORE, AFTER = r"(?<![\w\xe0-\u052f])(?<![0-9][.,])", r"(?![\w\xe0-\u052f]|[.,][0-9])"
EACH_OPTION = r"(?<![^\x1e])([^\x1e]+)"

BARE_CHOICE = [
    when(
        r"\A[ -~\n]{1,80}\Z",
        replace(r"\A\s*(?:Answer: )?|[.\s]+\Z", "", out="bare"),
        mark("options", FIRST, r"\A", r"\Z", "bare", out="exact"),
        read(rf"\A({OPTION})\Z", source="exact"),
        fold("bare"),
        fold("options", out="spellings"),
        mark("spellings", FIRST, r"\A", r"\Z", "bare"),
        read(rf"\A({OPTION})\Z", source="bare"),
    )
]
BARE_LETTER = [read(r"\A\s{0,9}(?:Answer: )?\(?([A-Za-z])[.)]?\s{0,9}\Z")]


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
    r"\b(?:left[ -]to[ -]right|right[ -]to[ -]left|top[ -]to[ -]bottom)\b|\b(?:all|you're|you are|that's) right\b"
    r"|(?<!the )\bright(?= (?:now|away|here|there|next|beside|above|below|behind|in front|on top|at|angle))"
    r"|\bright(?= (?:answer|choice|option))|\Aright(?=, (?:so|let))|(?<=its )(?:left|right)(?= (?:side|edge))"
)

OPTION_MENTIONS = [
    fold("options", out="spellings"),
    replace(r"[‘’]", "'", "spellings"),
    articles("spellings"),
    replace(r"(?<![^\x1e])\s*(?:an |the )?([^\x1e]*[^\x1e\s.])[\s.]*", r"\1", "spellings"),
    lookup(r"[a-z]+", SAME_WORD, "spellings"),
    lookup(r"[a-z]+", SAME_WORD),
    replace(IDIOMS, "_"),
    mark("spellings", FIRST, BEFORE, AFTER),
    replace(EACH_OPTION, "\\1s\x1f\\1es", "spellings", out="plurals"),
    mark("plurals", FIRST, BEFORE, AFTER),
    # Only when no option is named outright, since "on top of" need not mean "above".
    when(
        OPTION,
        otherwise=[
            lookup(EACH_OPTION, SYNONYMS, "spellings", out="synonyms"),
            replace(r"\|", "\x1f", "synonyms"),
            mark("synonyms", FIRST, BEFORE, AFTER),
        ],
    ),
    replace(f"({OPTION})", r"⟦\1⟧"),
    replace(rf"{MENTION}(?:ish)?-{MENTION}", UNSURE),
]

ARTICLE = r"(?:(?:an|the|on|to|in|at|be|quite|really|option|choice) ){0,3}[(*\"]{0,2}"
REJECTED = [
    when(
        r"not|n't|neither|than|instead|unlike|opposed|wrong|incorrect|out\b|background|backdrop|\bno\b",
        drop(
            rf"(?:{NOT}|rather than|instead of|as opposed to|unlike|rules? out|ruling out) {ARTICLE}{MENTION}"
            rf"(?:[).]? \(?(?:option )?{MENTION})?(?:(?:, {ARTICLE}{MENTION}){{0,8}},? n?or {ARTICLE}{MENTION})?"
        ),
        drop(
            rf"{MENTION}[)*]{{0,3}} (?:is|are|would be) (?:wrong|incorrect|ruled out|not (?:correct|right|it))"
        ),
        when(
            "background|backdrop",
            source="question",
            otherwise=[drop(rf"{MENTION} (?:background|backdrop)|\bbackground is {MENTION}")],
        ),
    )
]

# Each pair: the words for one end of a scale, and for the other.
SCALES = [
    (
        "in_front front foreground on_top closer nearer closest overlaps overlapping covers covering occludes"
        " occluding",
        "behind background at_the_back underneath farther further hidden covered occluded overlapped obscured",
    ),
    ("larger largest", "smaller smallest"),
    ("taller tallest longer longest", "shorter shortest"),
    ("wider thicker", "narrower thinner"),
    ("first earlier before earliest", "second later after last latest"),
    ("darker darkest", "lighter brighter lightest brightest"),
    ("more most", "fewer less fewest least"),
    ("higher highest above", "lower lowest below"),
    ("left leftmost", "right rightmost"),
]
ENDS = {
    word.replace("_", " "): chr(0xF010 + 2 * scale + end)
    for scale, pair in enumerate(SCALES)
    for end, listed in enumerate(pair)
    for word in listed.split()
}
OTHER_END = {char: chr(ord(char) ^ 1) for char in ENDS.values()}
END_WORD = r"\b(?:in front|on top|at the back|[a-z]{4,11})\b"
END = r"[\uf010-\uf02f]"
WITHIN = rf"(?:(?!{NOT}|\b(?:and|while|whereas|but|if|whether)\b)[^⟦▲▼.!?;,\n])"
OPPOSITE_OPTION = [
    when(
        r"\A[^\x1e]*\x1e[^\x1e]*\Z",
        lookup("¬⟦.⟧", {f"¬⟦{FIRST}⟧": f"‼⟦{SECOND}⟧", f"¬⟦{SECOND}⟧": f"‼⟦{FIRST}⟧"}),
        source="options",
    ),
    drop(f"¬{MENTION}"),
]

# "Which is larger?" `▲` stands for the end of the scale that was asked for, and `▼` for the other end.
COMPARISONS = [
    lookup(r"[a-z]+", SAME_WORD, "question"),
    mark("spellings", FIRST, BEFORE, AFTER, "question", out="end"),
    lookup(END_WORD, ENDS, "end"),
    when(
        rf"\A(?=[^\uf010-\uf02f]*({END})(?:\1|[^\uf010-\uf02f])*\Z)",
        keep_first(f"({END})", "end", "end"),
        lookup(END, OTHER_END, "end", out="other end"),
        lookup(END_WORD, ENDS, out="compared"),
        mark("end", "▲", source="compared"),
        mark("other end", "▼", source="compared"),
        when(
            "[▲▼]",
            replace(r"([▲▼])(?:[a-z ]{0,8}\1){1,3}", r"\1", "compared", out="reply"),
            replace(rf"({MENTION}{WITHIN}{{0,60}}▲{WITHIN}{{0,40}}){MENTION}", r"\1"),
            replace(rf"{MENTION}({WITHIN}{{0,60}})▼({WITHIN}{{0,40}})({MENTION})", r"\3\1▲\2"),
            replace(rf"({MENTION}{WITHIN}{{0,60}})▲", r"‼\1"),
            replace(rf"({MENTION}{WITHIN}{{0,60}})(?:▼|{NOT} ▲)", r"¬\1"),
            replace(rf"▲({WITHIN}{{0,40}}(?: is| was|:) {WITHIN}{{0,40}})(?=⟦)", r"\1‼"),
            replace(rf"▼({WITHIN}{{0,40}}(?: is| was|:) {WITHIN}{{0,40}})(?=⟦)", r"\1¬"),
            *OPPOSITE_OPTION,
            source="compared",
        ),
        source="end",
    ),
]

NAMED = r"((?:(?!\b(?:in|on|of|at|to|is|above|below|left|right|larger|smaller|relative|compared|like)\b)[a-z-]+ ?){1,3})"
# "The square is below the circle", said of a circle that was asked about, means "above".
DIRECTIONS = {"left": "right", "right": "left", "above": "below", "below": "above"}
DIRECTION = words(" ".join(DIRECTIONS))
REVERSALS = [
    when(
        DIRECTION,
        keep_first(rf"\A(?:where )?(?:is|are) the {NAMED}(?<= )", "question", "placed"),
        replace(r" \Z", "", "placed"),
        mark("placed", "※", r"(?<=left of the )|(?<=right of the )|(?<=above the |below the )", r"(?![\w'])"),
        lookup(rf"{DIRECTION}(?=(?: of)? the ※)", DIRECTIONS),
        drop("※"),
        source="options",
    )
]
# `※` stands for the thing that the question is about.
SUBJECTS = [
    when(
        r"\b(?:end|lead|connect|fac|point|way|direction)",
        read(
            rf"{words('ends? leads? terminates? finishes connects? faces facing points pointing')}(?: up)?(?: in| towards?)?{FILLER}{VALUE}"
        ),
        source="question",
    ),
    keep_first(
        rf"(?:(?:color|shape)(?: is| are| of)|(?:side(?: of the [a-z]+)?|where) (?:is|are)|\Ais|\Aare|what is(?! the (?:color|shape))) the {NAMED}(?![a-z]?')",
        "question",
        "subject",
    ),
    when(
        r"\A\Z",
        keep_first(r"\A(?:which|what) (?:[a-z]+ ){1,3}is ([a-z]+)(?:\Z|[,:])", "question", "subject"),
        source="subject",
    ),
    replace(r" \Z", "", "subject"),
    mark("subject", "※", r"\b", r"\b"),
    when(
        "※",
        replace(
            rf"(※(?:{WITHIN}{{0,40}}?(?: is| are| appears| looks| sits| lies|:)){WITHIN}{{0,30}})(?=⟦)",
            r"\1‼",
        ),
        replace(rf"({MENTION}\*{{0,2}}(?: one| shape)?(?: is)? ※)", r"‼\1"),
        replace("‼‼", "‼"),
    ),
    # An option named only as a landmark for something else.
    drop(rf"(?:in front of|on top of|behind|occluding|covering|overlapping|[▲▼] of) the {MENTION}"),
    replace(
        rf"({MENTION}{PLAIN}{{0,60}}\b(?:than|next to|beside|compared (?:to|with)|against|surrounded by|with an) "
        rf"{ARTICLE}){MENTION}",
        r"\1",
    ),
]

# Statements that disagree, and that no conclusion settles.
UNSETTLED = [when("‼", stop())]

LETTER_MENTIONS = [
    # The list of options, repeated.
    drop(r"(?m)^\(?A[.):] [^\n]{1,200}\n\(?B[.):] [^\n]{1,200}(?:\n\(?[C-Z][.):] [^\n]{1,200})*(?=\n)"),
    replace(r"(?i)(\b(?:option|choice|letter) \*{0,2})([a-z])\b(?!')", r"\1⟦\2⟧"),
    replace(r"(?i)(\banswer(?::| is) [\"'*]{0,2})([a-z])(?=[\"'*]{0,2}(?:[.,)\n}]|\Z))", r"\1⟦\2⟧"),
    replace(r"(?<!\w)\(([A-Za-z])\)", r"⟦\1⟧"),
    replace(r"(?m)^(\*{0,2})([A-Za-z])(?=\*{0,2}(?:\)|[.:](?![a-z])|$))", r"\1⟦\2⟧"),
    articles("reply"),
    replace(r"(?<![\w⟦°&-])(?<![0-9] )(?<![A-Za-z]\.)([A-H])(?![\w&]|-[A-Za-z]|\.[A-Za-z])", r"⟦\1⟧"),
]
LETTER = "⟦[a-z]⟧"
LETTER_CANDIDATES = [
    when(
        LETTER,
        # A letter with the text of another option commits to neither.
        when(
            rf"\A(?:answer:)?{FILLER}{LETTER}[.):*, -]{{1,5}}(?:the |an )?⟦{OPTION}⟧[.*]{{0,3}}\Z",
            read(VALUE),
            stop(),
        ),
        drop(f"⟦{OPTION}⟧"),
    ),
    replace(rf"({LETTER})\)", r"\1."),
]
LETTER_ASSERTED = [
    read(rf"\A[*\" ]{{0,3}}⟦([a-z])⟧\*{{0,2}}[.:](?![^⟦]{{0,300}}\n\W{{0,3}}⟦)"),
    read(rf"{VALUE}\*{{0,2}} (?:is |as )?(?:the )?(?:best|closest|correct|matches|fits)\b"),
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
        rf"({OPTION})[\"'*` ]{{0,4}}[:=|][\"'*` ]{{0,6}}(?:\{{[^{{}}]{{0,2000}}?\"(?:value|present|label|answer)\": ?)?([+-])"
        r"|[^\ue000-\uefff]+|.",
        r"\1\2",
    ),
    read(r"\A(.+)"),
]
