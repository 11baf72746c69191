"""`choice`: which option a reply chooses, when it names more than one."""

from __future__ import annotations

from eyechart.registration.rules.commitment import FILLER, MENTION, NOT, PLAIN, VALUE
from eyechart.registration.rules.options import (
    AFTER,
    ARTICLE,
    BEFORE,
    FIRST,
    OPTION,
    SAME_WORD,
    SECOND,
)
from eyechart.registration.rules.quantities import COLOUR
from eyechart.registration.rules.steps import (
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

# Each pair: the words for one end of a scale, and for the other.
SCALES = [
    (
        "in_front front foreground on_top closer nearer closest overlaps overlapping covers covering occludes"
        " occluding",
        "behind background at_the_back underneath farther"
        " further hidden covered occluded overlapped obscured",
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
            # "A is larger than B" and "B is smaller than A" both choose A; "B is smaller" rules out B (`¬`).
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

NAMED = (
    r"((?:(?!\b(?:in|on|of|at|to|is|above|below|left|right"
    r"|larger|smaller|relative|compared|like)\b)[a-z-]+ ?){1,3})"
)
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
        # Where something ends up, or which way it points.
        r"\b(?:end|lead|connect|fac|point|way|direction)",
        read(
            rf"{words('ends? leads? terminates? finishes connects? faces facing points pointing')}"
            rf"(?: up)?(?: in| towards?)?{FILLER}{VALUE}"
        ),
        source="question",
    ),
    keep_first(
        rf"(?:(?:color|shape|size)(?: is| are| of)|(?:side(?: of the [a-z]+)?|where) (?:is|are)"
        rf"|\Ais|\Aare|what is(?! the (?:color|shape))) the {NAMED}(?![a-z]?')",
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
        # "The circle is red", "a red circle".
        replace(
            rf"(※(?:{WITHIN}{{0,40}}?(?: is| are| appears| looks| sits| lies|:)|,"
            rf" which is){WITHIN}{{0,30}})(?=⟦)",
            r"\1‼",
        ),
        replace(rf"({MENTION}\*{{0,2}}(?: one| shape)?(?: is)? ※)", r"‼\1"),
        replace("‼‼", "‼"),
        # The thing asked about is said to be something that is no option, or not to be there.
        when(
            "‼",
            otherwise=[
                when(r"\bno ※", stop()),
                when("color", when(rf"※ is (?:{COLOUR}|silver|gold|beige)", stop()), source="question"),
                when("shape", when("※ is an [a-z]{3,12}[,.]", stop()), source="question"),
            ],
        ),
    ),
    # An option named only as a landmark for something else.
    drop(rf"(?:in front of|on top of|behind|occluding|covering|overlapping|[▲▼] of) the {MENTION}"),
    replace(
        rf"({MENTION}{PLAIN}{{0,60}}\b(?:than|next to|beside"
        rf"|compared (?:to|with)|against|surrounded by|with an) "
        rf"{ARTICLE}){MENTION}",
        r"\1",
    ),
]

# Statements that disagree, and that no conclusion settles.
UNSETTLED = [when("‼", stop())]
