"""`yes_no`: the word itself, or failing that a sentence that restates the question or denies it."""

from __future__ import annotations

from eyechart.registration.rules.commitment import MENTION, NOT, SENTENCE_START, UNSURE, VALUE
from eyechart.registration.rules.quantities import COLOUR
from eyechart.registration.rules.steps import (
    Step,
    drop,
    keep_first,
    lookup,
    mark,
    read,
    replace,
    stop,
    when,
    words,
)

BARE_YES_NO = [
    read(r"(?i)\A\s{0,9}(?:answer: )?y(?:es)?[.!]?\s{0,9}\Z", value="yes"),
    read(r"(?i)\A\s{0,9}(?:answer: )?no?[.!]?\s{0,9}\Z", value="no"),
]

CLAUSE_END = r"(?=[\"'*)\]}]{0,3}(?: ?[.,;:!(\n}]| - |\Z))"
STANDS_FIRST = rf"((?:{SENTENCE_START}|(?<=answer: )|(?<=answer is )|(?<=result: ))[\"'* ]{{0,3}})"
STATEMENT = r"(\b(?:that|this|it|statement|claim)(?: is|'s) \*{0,2})"

YES_NO_MENTIONS = [
    # Words that are quoted from the picture.
    drop(
        r"\b(?:says|reads|saying|reading|labell?ed|marked|word|text) "
        r"(?:\"[^\"\n]{1,80}\"|(?:yes|no)(?=,? but))"
    ),
    # A "yes" to the request, or to something other than what was asked.
    drop(
        r"\Ayes[,!.] i can (?:help|answer|see the (?:image|picture|photo))[^.!\n]{0,40}[.!]"
        r"|, yes(?=, but (?:no|there))"
    ),
    drop(r"\b(?:could|might|may) be (?:an )?(?:yes|no)(?=[.,])"),
    drop(
        r"(?<=the )\"(?:yes|no)\"(?= [a-z])|\bno\.(?= ?[0-9]{1,9} "
        r"(?:is|was|on|bus)\b|[0-9])|\byes ?(?:/|or) ?no(?=:)"
    ),
    drop(r"\b(?:answer|reply|respond)(?: with)?(?: only| just)? \"?yes\"? or \"?no\b"),
    replace(r"\byes(?:[ -](?:and|or)[ -]|/)no\b|\bif yes\b|\bnot (?:an )?(?:yes\b|no[.!])", UNSURE),
    replace(r"\b(?:yes|yeah|yep|yup|affirmative)\b", "⟦yes⟧"),
    replace(rf"\b(?:nope|nah)\b|\bno{CLAUSE_END}|\bno(?= or | because| since)", "⟦no⟧"),
    replace(rf"{STANDS_FIRST}no(?= (?:it|there|they|the|this|that|i|he|she)\b)", r"\1⟦no⟧"),
    replace(r"(\banswer(?::| is) \*{0,2})no(?= (?:as|given|based|for|in)\b)", r"\1⟦no⟧"),
    # "False" answers "is it false that ...?" either way.
    when(
        words("false untrue incorrect wrong"),
        source="question",
        otherwise=[
            when(
                "true|false|correct|indeed|course|absolutely|definitely|certainly|negative",
                replace(rf"{STANDS_FIRST}(?:true|correct){CLAUSE_END}", r"\1⟦yes⟧"),
                replace(rf"{STANDS_FIRST}(?:false|incorrect|not true|negative){CLAUSE_END}", r"\1⟦no⟧"),
                lookup(r'(?<=": )(?:true|false)(?=\s?\}\Z)', {"true": "⟦yes⟧", "false": "⟦no⟧"}),
                replace(rf"{STATEMENT}(?:true|correct)\b", r"\1⟦yes⟧"),
                replace(rf"{STATEMENT}(?:false|incorrect|not true|not correct)\b", r"\1⟦no⟧"),
                replace(rf"\A(?:absolutely|definitely|certainly) not{CLAUSE_END}", "⟦no⟧"),
                replace(r"\A(?:absolutely|definitely|indeed|of course)[.!]?\Z", "⟦yes⟧"),
            )
        ],
    ),
    # The word is talked about, or granted in passing before a "but".
    drop(
        rf"(?:\bnot|n't)(?: an)?(?: simple| clear| definite)? {MENTION}(?!,? (?:it|there|the|i)\b)"
        rf"|{MENTION}(?= would )"
    ),
    replace(r"⟦(?:yes|no)⟧ for [^.⟦]{1,60}(?:⟦no⟧|\bno|⟦yes⟧) for\b", UNSURE),
    drop(
        rf"(?:(?<=[a-z] )(?<!\bso )(?<!\bis )(?<!\bsay )(?<!think )(?<!probably )(?<!likely )(?<!lean )"
        rf"(?<!ically ))"
        rf"{MENTION}(?=[,;.]? (?:but|however)\b)"
    ),
    replace(r"\A([^⟦]{0,200}\.\.\. ?|hmm,? )(?=⟦)", "\\1\n"),
]

NEGATIVE = words(
    "not no none nothing nobody nowhere never neither nor without absent absence missing lacks? lacking"
    " free_of free_from (?<=-)free false untrue incorrect wrong devoid fails? zero except"
)
DENIAL = rf"{NOT}|{words('none nothing nobody nowhere without absent lacks?')}"
UNCOMMITTED = words(
    "if whether may might could possibly perhaps maybe or asks? asked asking check looking need"
    " doubt unlikely thought assumed? expected would says earlier"
)
AUXILIARY = r"(?:is|are|was|were|does|do|did|has|have|can)"
PRONOUN = r"(?:it|there|they|he|she|i)"
# Left out of both the question and the reply before one is looked for in the other.
PADDING = (
    r"\b(?:in|on|from|within) (?:the|this) (?:image|picture"
    r"|photo|photograph|scene)\b|'s\b|\*|\bit true that\b|\b(?:signs?|trace|evidence) of\b|"
    + words(
        "is are was were be been does do did has have ca can"
        " a an the this that these there it any some you i see"
        " image picture photo shows? contains? visible present appears? seems? to anywhere somewhere indeed"
        " clearly currently definitely anyone someone anybody somebody anything something person"
        " includes? depicts? depicted features? shown seen pictured find found spot provided"
    )
)
OPPOSITES = [
    ("open", "closed"),
    ("full", "empty"),
    ("on", "off"),
    ("above", "below"),
    ("left", "right"),
    ("larger", "smaller"),
    ("taller", "shorter"),
    ("inside", "outside"),
    ("indoors", "outdoors"),
    ("wet", "dry"),
]
CLAIMS = ("claim", "opposite", "claim of it", "opposite of it", "thing", "place")
PLACED = "(?:in|on|inside)"
IS_THERE = r"\A(?:(?:is|are) there|(?:can|do) you see)"
IT = r"(?:\A|(?<=[\n¬])) ?(?:(?:he|she|they) )?"


def _bare_words(name: str) -> list[Step]:
    return [
        replace(PADDING, " ", name),
        replace(r"(?<=[a-z]{3})(?:es|e|s)\b", "", name),
        replace(" {2,}", " ", name),
    ]


DESCRIPTIONS = [
    when("⟦", read(VALUE), stop()),
    # After a negated question, a description could be agreement or contradiction.
    when(rf"{NEGATIVE}|n't", stop(), source="question"),
    when("¿", stop()),
    drop(r"\b(?:no|without(?: an| any)?) (?:doubt|question)\b|\bnot only\b"),
    drop(
        r"\b(?:looks?|seems?|appears?) [^.;\n]{1,80}"
        r"(?=\bbut (?:it's|it is|that's) (?:an|actually|really|just|only) )"
    ),
    read(rf"(?s)\A(?:absolutely|definitely|indeed)[.,!](?!.*(?:{DENIAL}))", value="yes"),
    read(
        rf"\A(?:{PRONOUN} {AUXILIARY}(?: not|n't)(?: one| any)?|it's not|(?:probably|likely|unfortunately"
        rf"|sadly|apparently|(?:i'm )?afraid) not|that's not right|not (?:at all|really|quite|that i can see)"
        r"|i (?:don't|do not) (?:think so|believe so|see (?:one|any|anyone|anybody))"
        r"|it (?:doesn't|does not) (?:look like it|seem so|appear so)"
        r"|(?:there(?: is| are|'s) )?(?:none|nobody)(?: there)?)(?:[.,;!]| - |\Z)",
        value="no",
    ),
    read(
        rf"\A(?:(?:indeed,? )?{PRONOUN} (?:certainly |sure |definitely )?{AUXILIARY}"
        rf"(?: indeed| one)?|i (?:think|believe) so|that's right)"
        r"(?:[.,;!]| - |\Z)",
        value="yes",
    ),
    # `▲` stands for what the question claims, and `▼` for the claim with one word turned to its opposite.
    when(rf"\A{AUXILIARY}\b", source="question", otherwise=[stop()]),
    replace(r"\A", "", "question", out="claim"),
    lookup(r"[a-z]+", {**dict(OPPOSITES), **{b: a for a, b in OPPOSITES}}, "question", out="opposite"),
    # The same without its subject, for a reply that says "it".
    keep_first(rf"\A{AUXILIARY} the (?:{COLOUR} )?[a-z]+ (.+)", "question", "claim of it"),
    keep_first(rf"\A{AUXILIARY} the (?:{COLOUR} )?[a-z]+ (.+)", "opposite", "opposite of it"),
    # "Is there a thing in a place?" is answered by any clause that names both.
    keep_first(rf"{IS_THERE} (.+?) (?:{PLACED}|at|under|near|next to|behind) ", "question", "thing"),
    keep_first(rf"{IS_THERE} .+? {PLACED} (.+)", "question", "place"),
    replace(rf"[.,;:!\n]| - |{words('but although though because while just only')}", "\n"),
    drop(rf"(?m)^.*{UNCOMMITTED}.*"),
    replace(DENIAL, " ¬ "),
    drop(r"(?m)^[^¬\n]*¬[^¬\n]*¬.*"),
    # A denial that follows "with" or "and" is about what comes after it.
    replace(r"\b(?:with|and|which|who)\b[^¬\n]{0,30}¬", "\n¬"),
    replace(r"(?m)^([^¬\n]*)¬", r"¬ \1"),
    *(step for name in ("reply", *CLAIMS) for step in _bare_words(name)),
    *(replace(r"\A | \Z", "", name) for name in CLAIMS),
    mark("claim", "▲", r"\b", r"(?![\w-])"),
    mark("opposite", "▼", r"\b", r"(?![\w-])"),
    when(
        "[▲▼]",
        otherwise=[
            mark("thing", "※", r"\b", r"(?![\w-])"),
            mark("place", "‼", r"\b", r"(?![\w-])"),
            replace(rf"※(?: [a-z]{{2,12}})? {PLACED} ‼|‼ ※", "▲"),
            # What is nowhere in the picture is not in that place.
            when(r"※[^※]*※|except|other than|apart", otherwise=[replace(r"(?m)^¬ ※ ?$", "¬ ▲")]),
        ],
    ),
    mark("claim of it", "▲", IT, r"(?m: ?$)"),
    mark("opposite of it", "▼", IT, r"(?m: ?$)"),
    replace(r"(?m)^(?:¬[^▲\n]*▲|[^¬▼\n]*▼).*", "⟦no⟧"),
    replace(r"(?m)^[^¬▲\n]*▲.*", "⟦yes⟧"),
    read(VALUE),
]
