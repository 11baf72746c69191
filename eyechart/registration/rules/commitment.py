"""Which of the values that a reply mentions is its answer. Shared by every kind that reads prose.

A kind's own steps first wrap each mention as `⟦value⟧` and delete those that are not candidates. `⟦?⟧` is a
mention that commits to nothing, such as "3 or 4": it is no valid value, so reading it gives unreadable.
`‼` before a mention says that its sentence answers the question that was asked.
"""

from __future__ import annotations

from eyechart.registration.rules.steps import drop, read, replace, stop, when, when_cut_off, words

MENTION = "⟦[^⟧]{1,70}⟧"
VALUE = "⟦([^⟧]{1,70})⟧"
UNSURE = "⟦?⟧"
PLAIN = r"[^⟦.!?;\n]"  # A character that is neither a mention nor the end of a sentence.
SENTENCE_START = r"(?:\A|(?<=\n)|(?<=[.!?] ))"
NOT = r"(?:\b(?:not|never|neither|nor|no)\b|n't\b)"
ROUGHLY = (
    r"(?:about|approximately|approx\.?|around|roughly|exactly|precisely|just|only|nearly|almost|close to"
    r"|probably|(?:most )?likely|clearly|definitely|actually|indeed|still|currently|maybe|perhaps)"
)
# Words and marks that may stand between "the answer is" and the answer.
FILLER = (
    rf"(?:[ \n\"'*:=(\[{{~≈‼-]|\b(?:{ROUGHLY}|the|an|option|choice|letter|on|to|at|it's|it is|be)\b){{0,14}}"
)

DOUBT = (
    r"(?:(?:can't|couldn't|unable to|not able to|impossible to|not possible to|no way to|hard to|difficult to"
    r"|(?:blurry|blurred|dark|small|unclear) to) (?:be )?(?:[a-z]{1,12}ly )?"
    r"(?:tell|say|determin|know|sure|certain|read|count|answer|identif|confirm|verif|judg|decid|distinguish"
    r"|discern|locate|see (?:the|where the) (?:needle|pointer|hands|dial|display)|make out"
    r"|work out|view|open|access|process|analy|give|provide|help|assist|choose|pick)"
    r"|not (?:[a-z]{1,12}ly )?(?:sure|certain|clear (?:wh|if|how))"
    r"|\bun(?:sure|certain)\b|(?:it's|it is) unclear"
    r"|(?:image|picture|photo) (?:didn't|did not|hasn't|has not|failed to) (?:load|come through|upload)"
    r"|(?:don't|do not) know|no idea|(?:not enough|insufficient) (?:information|detail)"
    r"|(?:\bno|(?:n't|not) (?:see|have|receive) (?:an|any|the)) (?:image|picture|photo)s?\b(?! of))"
)
DESPITE = words("but however though although still guess estimate likely probably nevertheless anyway")

# "3 or 4", "red, but it could also be orange"; then "I can't tell", which leaves `¿`.
HEDGES = [
    when(
        r"\bor\b|/|also|possibl|maybe|perhaps|alternat|either|\bbe\b",
        replace(
            rf"{MENTION}(?:[^⟦.!?;:\n]{{0,24}}?(?:\bor\b|/)[^⟦.!?;:\n]{{0,24}}?{MENTION}"
            rf"|, ?(?:an )?{MENTION}(?=(?:, ?(?:an )?{MENTION}){{0,6}},? or )){{1,9}}",
            UNSURE,
        ),
        replace(
            rf"{MENTION}[^⟦\n]{{0,60}}?(?:(?:could|might|may) (?:also|equally|(?:just )?as (?:well|easily))"
            r"|(?:but|though|although) (?:it|there) (?:could|might|may) be"
            rf"|alternatively|(?:, |\()(?:maybe|possibly|perhaps)){PLAIN}{{0,24}}{MENTION}",
            UNSURE,
        ),
        replace(
            rf"(?:could|might|may) be {PLAIN}{{0,12}}{MENTION}[^⟦\n]{{0,80}}(?:could|might|may) be "
            rf"{PLAIN}{{0,12}}{MENTION}",
            UNSURE,
        ),
    ),
    when(
        r"n't|not |unable|ible to|no |hard|difficult|unsure|uncertain|unclear|too |insuff",
        # What follows "I can't tell" is no answer, until the reply says that it will try all the same.
        replace(rf"{DOUBT}(?:(?!{DESPITE}|\banswer(?::| is))(?s:.))*", "¿ "),
        replace(r"⟦no⟧[,.]? (?:sorry, )?(?:i|it's|it is|i'm|i am) ¿", "¿"),
    ),
]

CLAUSE_START = r"(?:\A|(?<=[\n(*])|(?<=[.!?,…-] )|(?<=\.\.\.)|(?<=but )|(?<=oh )|(?<=no )|(?<=hmm ))"
# These take back what was said, whether or not another value follows.
WITHDRAWAL = (
    rf"(?:{CLAUSE_START}(?:wait(?! (?:times?|for|staff))|hang on|correction|oops|whoops|"
    rf"(?:scratch|strike|ignore) that|just kidding"
    r"|never mind|that(?:'s| is| was) (?:wrong|incorrect|not right))(?![a-z])"
    r"|\bmy (?:mistake|bad|error)|\bon (?:second thought|reflection)|\blet me (?:correct|revise)"
    r"|\bi (?:was (?:wrong|mistaken)|mis(?:counted|read|spoke)|missed|overlooked|double.counted"
    r"|made an? (?:mistake|error)|take (?:that|it) back|stand corrected|changed? my (?:mind|answer)))"
)
# These may as well lead to a confirmation. Each becomes `¦` for the length of these steps.
RETRACTION = (
    rf"(?:{WITHDRAWAL}|{CLAUSE_START}"
    r"(?:hold on|actually|sorry|apologies|make that|no,|or rather|rather,|edit:|update:|(?:er|erm|um|uh),"
    r"|revised)(?![a-z])"
    r"|\b(?:on|upon|after) (?:an? )?(?:second|closer|further) "
    r"(?:look|glance|thought|inspection|examination|review|count)"
    r"|\b(?:checking|counting)(?: the [a-z]{1,12})? again|\bdouble.check|\blooking "
    r"(?:again|closer|more (?:closely|carefully))|\bi mean\b|\bmy apologies|\bi meant\b"
    r"|\bre-?(?:count|check|examin|consider)|let me (?:correct|(?:look|count|check) again))"
)
FIRST_THOUGHT = r"(?:at first|initially|first glance|originally|i (?:first )?thought)"
CORRECTIONS = [
    when(
        f"{RETRACTION}|{FIRST_THOUGHT}|hmm",
        when(
            "⟧[^⟦]*⟦",
            drop(rf"{FIRST_THOUGHT}[^⟦.!?;\n]{{0,60}}{MENTION}(?=[^⟦]{{0,400}}⟦)"),
            replace(rf"{MENTION}{PLAIN}{{0,30}}{FIRST_THOUGHT}(?=[^⟦]{{0,60}}\bbut\b[^⟦]{{0,200}}⟦)", " "),
        ),
        # Taken back, with nothing put in its place.
        drop(
            rf"(?s)\A.*⟧[^⟦]{{0,400}}?(?:{WITHDRAWAL}|(?<=[.!\n])\s?(?:but )?"
            rf"(?!sorry|apol|no,|actually,? (?:all|they|both))(?:{RETRACTION}|hmm))"
            r"(?![^.]{0,40}confirm)(?=[^⟦]*\Z)"
        ),
        replace(RETRACTION, "¦"),
        # The final answer counts: forget what came before the last retraction that a mention follows.
        when("⟧[^⟦¦]{0,2000}¦[^⟦]{0,2000}⟦", replace(r"(?s)\A(?=(.*⟦))(?=(.*¦)[^⟦¦]*⟦)\2", "\n")),
        when(
            r"⟧[^⟦¦]{0,2000}¦[^⟦]{0,200}(?:wrong|incorrect|not (?:right|correct)|n't (?:be )?right)", stop()
        ),
        when_cut_off(when(r"¦[^⟦¦]*\Z", stop())),
        drop("¦[ ,:.!]{0,3}"),
    ),
    # A number or a letter at the very end of a cut-off reply may be the start of another.
    when_cut_off(replace(r"⟦(?:[-0-9.:e]+⟧[.,:]?|a⟧)\Z", UNSURE)),
]

SAYS_ANSWER = (
    r"(?:\banswer(?:ing)?\*{0,2}(?: to (?:the|your|this) question)?(?: here| therefore)?"
    r"(?: ?[:=\n-]| is| would be| should be| must be| remains)"
    r"|\b(?:my|best|correct|final) (?:choice|option|guess|estimate|pick|count|reading|match)\*{0,2}"
    r"(?: ?:| is| would be)"
    r"|\b(?:conclusion|verdict)\*{0,2}:(?=[ *\n]{1,5}⟦[^⟧]{1,70}⟧\W{0,4}\Z)"
    r"|\bi(?:'d|'ll| would| will)? (?:go with|choose|pick|select|answer|settle on|lean towards?))"
)
EXPLICIT = [
    when(
        r"answer|\bmy |best|correct|likely|final|go with|choose|pick|select|settle|lean|result|conclusion"
        r"|verdict",
        replace(rf"{SAYS_ANSWER}(?=[^⟦]{{0,400}}⟦)", "¦"),
        # Nothing before the last explicit answer counts.
        when("¦", replace(r"(?s)\A.*¦", "¦")),
        read(
            rf"¦{FILLER}{VALUE}(?:(?! ?[,;] ?(?:and )?⟦)[\"'*)\]]{{0,3}} ?[.,;:!(\n}}-]"
            rf"|[^⟦.\n]{{0,200}}(?:[.\n]|\Z))"
        ),
        read(
            rf"{VALUE}[\"'*)]{{0,3}} is (?:the |my )?(?:correct\b"
            rf"|(?:right |best |final )?answer\b|best\b|most likely\W?(?:[.\n]|\Z))"
        ),
        read(rf"\bresult\*{{0,2}}(?::| is){FILLER}{VALUE}"),
        drop("¦"),
    ),
    # An explicit answer that names no value withdraws those that came before it.
    when(
        r"(?m)^\W{0,3}(?:final )?answer\W{1,6}(?:¿|unknown|unclear|null|n/a|neither|both|none of)[^⟦]*\Z",
        stop(),
    ),
]

# "..., so 7", where no other value follows.
THEREFORE = words(
    "so therefore thus hence overall in_conclusion which_means"
    " meaning makes making gives giving leaves leaving i'd_say"
)
LINK = words(
    "is are was be it us of at to with as equals matches have has see get count say"
    " reads? reading shows? indicates? contains?"
)
CONCLUSION = [
    when_cut_off(
        otherwise=[
            read(
                rf"(?:{THEREFORE}|[=≈→])(?:(?:(?!{NOT}|[▲▼] the ){PLAIN}){{0,100}}(?:{LINK}|[,:=≈▲]|'s))?"
                rf"{FILLER}{VALUE}[^⟦]*\Z"
            )
        ]
    )
]

OPENER = (
    r"(?:(?:it's|it is|that's|that is|i'd say|i would say"
    r"|i think|i believe|sure|well|ok|okay|hmm)[,!]? ){0,2}"
)
CLAUSE_ALONE = (
    rf"{OPENER}{FILLER}{VALUE}(?: (?:one|side|※))?[\"'*)\]]{{0,3}}"
    r"(?:[.!;\n]|\Z|,(?! ?(?:and )?(?:an )?⟦)| - | \([^()]{1,200}\)(?! ?[\w:*])| because| since)"
)
ALONE = [
    # A reply that opens on one value and closes on another has changed its mind, in whatever words.
    when(
        rf"(?s)\A(?:{OPENER}{FILLER}|[^⟦]*‼)({MENTION}).*(?:[.!\n…]|⟧,) ?(?:(?:[a-z]{{1,12}},? ){{0,4}}"
        rf"(?:it's|it is|i get|i make it|more (?:of|like)|that's)|[a-z]{{2,9}},){FILLER}(?!\1){MENTION}"
        rf"(?: ※| really| instead)?\W{{0,4}}\Z",
        *CONCLUSION,
        stop(),
    ),
    # A value that is a line to itself; then one that is all that the first clause says, or the last.
    read(rf"(?m)^[ \"'*(\[~≈‼]{{0,6}}{VALUE}[ \"'*)\].!]{{0,6}}$"),
    read(rf"(?:\A\s?|{SENTENCE_START}(?=[^⟦]{{0,40}}{MENTION}[^⟦.]{{0,200}}\W{{0,4}}\Z)){CLAUSE_ALONE}"),
]
ASSERTED = [read(f"‼{VALUE}")]
# Where the reasoning weighs both sides, the last sentence settles it.
LAST_ASSERTED = [when_cut_off(otherwise=[read(rf"‼{VALUE}(?=[^.\n]{{0,200}}\W{{0,4}}\Z)")])]

# A cut-off reply has committed only if one of the steps before this one read it.
CUT_OFF = [when_cut_off(stop())]

# The last resort: the one value in bold, or the one value mentioned at all.
REMAINING = [
    when(r"¿(?![^¿]{0,400}⟦)", stop()),
    # Not if the reply turns from it to something else.
    when(
        r"⟧[^⟦]{0,200}\b(?:but|however,) (?:it's|it is|this is|the [a-z ]{1,24} is) "
        r"(?:an (?!bit|little)|missing|empty)[^⟦]*\Z",
        stop(),
    ),
    read(rf"\*\*[^⟦*\n]{{0,40}}{VALUE}[^⟦*:\n]{{0,40}}\*\*(?![:\w⟦])"),
    read(VALUE),
]
