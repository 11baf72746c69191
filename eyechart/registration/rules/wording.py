"""`text`, `vqa` and `regex`: the kinds whose value is a piece of the reply, in the model's own spelling."""

from __future__ import annotations

from typing import Any

from eyechart.registration.rules.cleaning import ANSWER_KEY, boxes
from eyechart.registration.rules.commitment import DOUBT
from eyechart.registration.rules.numerals import SMALL
from eyechart.registration.rules.prose import ASKED, PROSE, WRITING
from eyechart.registration.rules.steps import (
    drop,
    fold,
    lookup,
    mark,
    read,
    replace,
    stop,
    when,
    when_cut_off,
    words,
)

# What `str.strip` and `str.splitlines` take for space and for the end of a line.
SPACE = r"\t-\r\x1c- \x85\xa0\u1680\u2000-\u200a\u2028\u2029\u202f\u205f\u3000"
LINE_END = r"\n-\r\x1c-\x1e\x85\u2028\u2029"
FIRST_LINE = [read(rf"([^{SPACE}](?:[^{LINE_END}]*[^{SPACE}])?)", "first")]

# Letters and digits added since Unicode 13: a check's `\w` and `\d` match them on some Pythons only.
NEWER_LETTERS = (
    r"\u0558\u058b-\u058c\u0870-\u0887\u0889-\u088f\u08b5\u08c8-\u08c9\u0c5c-\u0c5d\u0cdc-\u0cdd\u170d"
    r"\u171f\u1b4c\u1c89-\u1c8a\u208f\u209d-\u209f\u2c2f\u2c5f\u9ffd-\u9fff\ua7c0-\ua7c1\ua7cb-\ua7f4"
    r"\uab6c-\uab6d\U00010570-\U000105f3\U00010780-\U000107bf\U00010940-\U00010959\U00010d40-\U00010d85"
    r"\U00010ec2-\U00010eee\U00010f70-\U00010f81\U00011071-\U00011075\U0001123f-\U00011240"
    r"\U00011380-\U000113d3\U000116d0-\U000116e3\U00011740-\U00011746\U00011ab0-\U00011abf"
    r"\U00011b0a-\U00011bf9\U00011db0-\U00011df1\U00011f02-\U00011f59\U0001246f\U00012475-\U0001247f"
    r"\U00012550-\U00012ff0\U0001342f-\U000143fa\U00016100-\U00016139\U00016a70-\U00016ac9"
    r"\U00016d40-\U00016d79\U00016ea0-\U00016ed3\U00016ff2-\U00016ff6\U000187f8-\U000187ff"
    r"\U00018cd6-\U00018cff\U00018d09-\U0001affe\U0001b11f-\U0001b132\U0001b155\U0001b168"
    r"\U0001ccf0-\U0001ccf9\U0001d2c0-\U0001d2d3\U0001d6a6\U0001df00-\U0001e06d\U0001e290-\U0001e2ad"
    r"\U0001e4d0-\U0001e7fe\U0002a6de-\U0002a6df\U0002b735-\U0002b73f\U0002b81e\U0002cea2-\U0002cead"
    r"\U0002ebf0-\U0002ee5d\U00031350-\U0003fc3f"
)
WHOLE_LINE = [
    when(r"[^\x00-\u086f]", replace(f"[{NEWER_LETTERS}]", "\ufffd")),
    # The first line of a cut-off reply counts only if it was finished.
    when_cut_off(when("\n", otherwise=[stop()])),
]

BARE_WORD = [
    when_cut_off(otherwise=[read(r"\A\s{0,9}(?!(?i:unreadable|illegible))([A-Za-z0-9]{1,80})\.?\s{0,9}\Z")])
]

TEXT_KEY = (
    r"(?:text|word|words|string|transcription|value|result|code|content|number|ocr|\w{1,20}_(?:text|number))"
)
JSON_VALUE = r"""["'] ?:\s?(?:"((?:[^"\\]|\\.){0,4000})"|'([^'\n]{0,400})'|(-?[0-9.]{1,40}))"""
TAKEN = "⟦([^⟦⟧]*)⟧"
EXPLICIT_WORDING = [
    when(
        r"[\\<{]",
        # A box, an answer tag or a JSON value. JSON that holds none of these is not the text.
        drop("[⟦⟧]"),
        *boxes(r"⟦\1⟧"),
        replace(rf"(?i)[\"']{ANSWER_KEY}{JSON_VALUE}", r"⟦\1\2\3⟧"),
        replace(r"(?i)\A<(ocr|text|output|result|transcription)>([^<]{1,2000})</\1>\Z", r"⟦\2⟧"),
        when("⟦", otherwise=[replace(rf"(?i)[\"']{TEXT_KEY}{JSON_VALUE}", r"⟦\1\2\3⟧")]),
        when("⟦", otherwise=[replace(rf"\{{\s?[\"']\w{{1,40}}{JSON_VALUE}\s?\}}", r"⟦\1\2\3⟧")]),
        when(
            "⟦",
            lookup(r"\\.", {r"\"": '"', r"\n": "\n", r"\\": "\\", r"\/": "/"}),
            when(r"⟦[^⟦⟧]*\\u[0-9A-Fa-f]{4}", stop()),
            read(r"⟦\s*([^⟦⟧]*[^⟦⟧\s])?\s*⟧", "last"),
        ),
        when(r"\A(?:```\w{0,9}\n)?\{\s?\"", stop()),
    ),
    when(
        r"(?i)answer|wait|actually|correction|sorry|look|mean|hmm|oops|that|again",
        # Keep what follows the last correction, then what follows the last "Answer:".
        drop(
            r"(?is)\A.*[.!?,\n…—-] ?(?:(?:no|oh|but),? )?(?:wait|actually"
            r"|correction|sorry|oops|scratch that|make that|hmm,? no|(?:let me \w+|checking) again|i mean"
            r"|on (?:a )?(?:closer|second) \w+"
            r"|looking (?:again|closer|more closely))[,:.!—-][ \n]?"
            r"(?:no[,.] )?(?=.{0,200}(?:[\"“*`]|\bit(?:'s| is| says| reads) ))"
        ),
        drop(
            r"(?is)\A(?:.*[\n.] ?)?\*{0,2}(?:(?:so|the|my|final|short|correct),? ){0,3}answer"
            r"(?:\*{0,2}:(?:\*\*(?=\s))?| is:?)\s?(?=\S)"
        ),
    ),
]

# Talk of being unable to read. Narrow, since a sign may itself say "Sorry" or "No".
REFUSAL = (
    r"(?i)\A(?:(?:i'm |i am )?sorry\b.{0,20}\b(?:i|but|the)\b|unfortunately,|i apologi[sz]e|as an ai\b)"
    r"|\bi(?: can't| can’t| cannot| can not| couldn't| could not"
    r"|(?:'m|’m| am) (?:unable|not able|not sure)| do(?:n't| not) (?:know|see))"
    r"(?:\.|\Z| (?:to |quite |\w{2,12}ly )?(?:read|see|make|tell|determine"
    r"|identify|help|view|answer|transcribe|any|what|which|an?\b))"
    r"|\b(?:there is|there's|there are|contains|has|see) no (?:\w{2,12} )?(?:text|words?|writing|image)\b"
    r"|\A\W?(?:unreadable|illegible|n/a)\W{0,2}\Z|\bnothing is (?:written|printed|legible)"
    r"|\Aunable to\b|\bi can(?:'t|not) be (?:sure|certain)"
    r"|\b(?:hard|difficult|impossible) to (?:read|tell|say|make out)"
    r"|\btoo [a-z]{3,12} (?:for me )?to (?:read|tell|say|make out|be read)"
    r"|\Ano (?:\w{2,12} )?text\b|(?:not|n't) (?:contain|have|show) any\b"
    r"|\b(?:is|are) (?:illegible|unreadable|not (?:legible|readable|visible)|too (?:blurr|small|faint|dark)"
    r"|blank|blurry|blurred|obscured|hidden|covered|cut off)"
)
QUOTED = (
    r"(?:\*{0,2}[\"“„«「]\*{0,2}([^\"“”«»「」\n]{1,400}?)\*{0,2}[\"”“»」]"
    r"|`([^`\n]{1,400})`|\*\*([^*\n]{0,400}[^*:\n])\*\*(?!:)"
    r"|(?<!\w)['‘]((?:[^'‘’\n]|(?<=\w)['’](?=\w)){1,400})['’](?!\w))"
)
INSIDE = "\\1\\2\\3\\4"
SAYS = words("says? reads? spells?(?:_out)? shows? displays? states? contains?")
CHATTER = (
    r"(?:let me know|would you like|is there anything|if you "
    r"(?:need|have|want|'d)|i hope|hope (?:this|that)|feel free)"
)
# What leads to a quotation that is denied, imagined, a translation, a landmark or only a part.
NOT_THE_TEXT = (
    r"(?:(?:\bnot|n't)(?: say| read| (?:the|an?) [a-z]{2,9})?|rather than|instead of|means|meaning"
    r"|translates (?:to|as)|spelling of|\A(?:under|below|beside|next to)"
    r"|\b(?:starts?|begins?|ends?) (?:with|in)|\bexpected|\bif it (?:said|were|was)|\byou said"
    r"|\b(?:usually|typically|normally) (?:say|read)s?|\bat first i (?:read|saw|thought it said)"
    r"|\b(?:first|last) (?:letter|character|digit) is)"
)
QUOTATIONS = [
    replace(r"(?i)\A(?:sure|certainly|of course|okay)[!,.] (?=\S.{8}|(?-i:[A-Z]{3}))", ""),
    drop(r"(?i)\A(?:#{1,4} |\*\*)(?:[a-z]{1,12} )?(?:text|transcription|result):?(?:\*\*)?:?\n"),
    replace(r"(?i)\*\*([a-z ]{1,20})\*\*(?= (?:font|letter|text|ink|paint|background))", r"\1"),
    replace(r'\A\[("[^"\n]{1,400}")\]\Z', r"\1"),
    drop(rf"(?is)(?:\n|(?<=[.!\"*]) ?){CHATTER}.*"),
    drop(r"(?<=:\n)> "),
    read(r"(?s)```(?:[a-z]{0,12}\n)?\s?((?:(?!```).){0,4000}?)\s?```"),
    when(
        "[\"“„«「`*'‘]",
        # A full stop or comma inside the closing quote belongs to the sentence.
        replace(r"(?<=\w)([.,])([\"”])(?=\s|\Z)", r"\2\1"),
        replace(QUOTED, f"⟦{INSIDE}⟧", out="quotes"),
        when(
            rf"(?i)\A(?:⟦|(?:the|it|i|there|this|possibly|perhaps|maybe|either)\b)|{WRITING}"
            rf"|{SAYS}|\b(?:is|it's|like|written|printed|see|be)\b",
            # Two readings offered; one rejected or translated; a single quotation.
            when(
                r"(?i)⟧,? \(?(?:or|maybe|possibly|perhaps|but (?:it )?(?:could|might)) [a-z ]{0,20}⟦|⟧/⟦"
                r"|⟧[^⟦]{0,20}\b(?:wait|but the rest)\b[^⟦]*\Z",
                stop(),
                source="quotes",
            ),
            replace(rf"(?i){NOT_THE_TEXT} ⟦[^⟦⟧]*⟧", "¬", "quotes"),
            when(
                r"\A⟦[^⟦⟧]*⟧ (?!is\b|in\b|[(-])\w", source="quotes", otherwise=[read(TAKEN, source="quotes")]
            ),
            # Of several, the one that the picture is said to show, unless they are a list.
            when(r"⟧(?:,?\s(?:and |then |followed by )?|[^⟦.]{0,40}\band )⟦", stop(), source="quotes"),
            read(
                rf"(?i)(?:\A|(?:{SAYS}|{WRITING}(?: [\w ]{{1,30}})? is|{WRITING}):?\s){TAKEN}",
                source="quotes",
            ),
            when("[⟦¬]", stop(), source="quotes"),
            source="quotes",
        ),
    ),
]

# `¦` stands for "The bus is ", after a question about the bus.
RESTATEMENT = [
    *ASKED,
    mark(
        "asked",
        "¦",
        r"\AThe (?:[a-z]{1,12} ){0,3}?",
        r"(?:'s)?(?: [a-z]{1,12}){0,6}? (?:is|are|says|reads)(?: called| named| titled)? (?=\S)",
    ),
]
# Talk about the picture, or a choice of readings, that no step could take a text out of.
TALK = (
    r"\b(?:[Tt]h(?:e|is)|[Aa]n?|clearer|sharper|better) "
    r"(?:image|picture|photo|sign|label|letters|lettering|font)\b"
    r"|\A(?:Let me|I need|I'll|I'm afraid|Could you|Can you) [a-z]|\bblurr|legible|transcribe|\bI can read\b"
    r"|\b[Nn]o (?:label|sign|caption|writing)\b"
    r"|\A[^a-z\n]{2,80} or [^a-z\n]{2,80}\Z|\S[.…] ?(?i:(?:no,? )?wait|sorry|actually|i mean|correction)[,:]"
)
TEXT = [
    when(REFUSAL, when(r"\A[\"“]|(?i:\bbut\b.{0,60})[\"“*]|(?:says|reads):? [\"“]", otherwise=[stop()])),
    *QUOTATIONS,
    when_cut_off(stop()),
    when(r"(?:\A| )[\"“][^\"”]{1,400}\Z", stop()),
    when(r"(?i)\b(?:either|(?:could|might|may) be|maybe)\b.{1,60}\bor\b", stop()),
    # A label that names what was asked for, as in "Postcode: EH7 5QT".
    when(
        r"\A\*{0,2}(?!Warning|Caution|Danger|Notice)[A-Z](?:CR)?[a-z ]{0,30}\*{0,2}:\*{0,2}\s\S",
        *ASKED,
        fold(out="label"),
        mark("asked", "¦", r"\b", r"\*{0,2}:", "label"),
        when(
            r"\A[^:]*(?:¦|\b(?:a|output|result|response|ocr|reading|extracted|here you go)\*{0,2}:)",
            drop(r"\A[^:]*:(?:\*\*)?\s"),
            source="label",
        ),
    ),
    drop(r"\A(?:#{1,4}|[-•]) (?=[A-Za-z][^\n]*\Z)"),
    # A sentence or a heading that introduces the text.
    replace(rf"\Athe(?= (?:[a-z]{{1,12}} )?{WRITING} (?:is|says|reads) )", "The"),
    replace(r"\Ait(?= (?:says|reads) )", "It"),
    replace(
        r"\A(?:(?:Looking at|Based on|In|From) (?:the|this) [a-z]{1,12},"
        r"|I (?:think|believe)) (?:t(?=he )|(i)(?=t\b))",
        r"¦\1",
    ),
    lookup(r"\A¦i?", {"¦": "T", "¦i": "I"}),
    drop(
        rf"(?i)\A\*{{0,2}}(?:(?:the|here|this|in|i)\b[^:\n]{{0,60}}|(?:[a-z]{{1,12}} )?)(?:{WRITING}|{SAYS})"
        r"(?: [a-z]{1,12}){0,8}\*{0,2}:\*{0,2}\s(?=\S)"
    ),
    replace(
        r"\A(?:Possibly|Probably|Looks like|I see|I'd say|I read|I can (?:see|read|make out)"
        r"|My (?:best )?guess is|That would be) (?=[A-Z0-9]{2})|\A(?:A|There's a|There is a) [a-z]{2,12} "
        r"(?:that says|that reads|reading|saying) ",
        "It is ",
    ),
    # What is said of the thing that bears the text is not the text.
    when(r"\AThe (?:sign|label|plate|image|picture|photo) is [a-z]+ [a-z ]+\.?\Z", stop()),
    when(
        r"\A(?:The|It|This|That|In|I|His|Her)\b",
        replace(
            rf"\A(?:(?:The|This|In the) [^.\n]{{0,60}}?\b(?:says?|reads?|spells?(?: out)?)|It "
            rf"(?:says|reads|spells|(?:appears|seems) to (?:say|read|be)|looks like)|It's|It is"
            rf"|(?:The|This|I)\b[^.\n]{{0,40}}? the (?:word|text|number|string|code|letters)s?"
            rf"|(?:The|His|Her) (?:\w{{1,12}} ){{0,2}}{WRITING}(?: [a-z]{{1,12}}){{0,8}}?"
            r" (?:is|are|appears to be))"
            r",? (?=\S)",
            "¦",
        ),
        # After "what does it say?", "The door is alarmed" may be the whole text.
        when(r"(?i)\b(?:say|transcribe)\b", source="prompt", otherwise=RESTATEMENT),
        replace(r"\A¦(?:(?:written|printed|shown|given|listed) as|spelled|probably|likely|clearly) ", "¦"),
        replace(r"\A(¦[^a-z\n]{2,80}?),? (?:in|on) [a-z ]{3,40}\.?\Z", r"\1"),
        when(r"\A¦(?:an?|written|in|on|not|too|displayed|printed|shown|partly|partially) ", stop()),
        replace(
            r"(?s)\A¦(.*?)(?:\. [A-Z][a-z].*|, (?:which|not|I think|I believe|(?:al)?though|in [a-z]"
            r"|by)[a-z]*\b.*| on it\.?|,? (?:written|printed|in the "
            r"(?:image|picture)|in (?:[a-z]+ ){1,3}(?:letters|font|text))\b.*)?\Z",
            r"\1",
        ),
    ),
    # A description of the picture, even one that follows a first line, is not trimmed away.
    when(
        r"\b(?:[Tt]h(?:e|is) (?:image|picture|photo|text|word)) [a-z]+ |(?:in|on) the (?:image|picture)\b",
        stop(),
    ),
    # Emphasis, an aside in brackets, a line of explanation, and the sentence's full stop.
    replace(
        r"\A\*([^*\n]+)\*\.?\Z|\A(.{1,80}) \((?:written|printed|in [a-z]|the [a-z]).{1,80}\)\.?\Z", r"\1\2"
    ),
    replace(r"\A(\S{1,80})\n(?:The|This|It|Note|Explanation|\()[^\n]{0,200} [a-z]+ (?s:.*)", r"\1"),
    drop(r"(?s)\n\(Note\b.*| is (?:what it says|(?:written|printed) (?:on|in) the [a-z]{2,12})\.?\Z"),
    replace(
        r"(?s)\A([^a-z\n]{2,80}?)"
        r"(?:\. (?:The|It|This) [a-z].*| [-–—] (?:the|it) .*| \(\w[a-z]+ [a-z ]{1,40}\)\.?"
        r"|\nConfidence: .*)\Z",
        r"\1",
    ),
    when(TALK, stop()),
    # A report in labelled lines.
    when(r"(?m)^(?:[-*] )?\*\*[^*\n]{1,40}(?::\*\*|\*\*:) ", stop()),
    when(rf"(?i)\A(?:i\b|hmm|it's|it is|that's).{{0,40}}{DOUBT}", stop()),
    when(r"\b[a-z]{2,12} [a-z]", *PROSE),
    replace(r"\A([^\n]*[^.\n])\.\Z", r"\1"),
    read(r"(?s)\A(.+)"),
]

VQA = [
    when(REFUSAL, stop()),
    read(r"(?i)\A\*{0,2}(yes|no)\*{0,2}(?:[,.!;\n]| - )"),
    *QUOTATIONS,
    when_cut_off(when(r"\n|\. ", otherwise=[stop()])),
    drop(r"(?s)(?:\n|(?<=[a-z0-9]{3})\. (?=[A-Z])).*"),
    when(
        r"\A(?:The|It|There|They|He|She|This|That)\b",
        *RESTATEMENT,
        drop(r"\A(?:¦|(?:It|There|They|He|She|This|That)(?:'s|'re| is| are| says| reads) (?=\S))"),
    ),
    replace(r"\A(.*[^.])\.\Z", r"\1"),
    read(r"\A(.+)"),
]

TEXT_FOLDING: dict[str, Any] = {
    "ignore_case": True,
    "characters": {**dict.fromkeys("‘’ʼ", "'"), **dict.fromkeys("“”„", '"'), **dict.fromkeys("‐‑–—−", "-")},
    "trim": " .,;:!?\"'",
}

CONTRACTIONS = (
    "ain't aren't can't couldn't didn't doesn't don't hadn't hasn't haven't isn't mightn't mustn't needn't"
    " oughtn't shan't shouldn't wasn't weren't won't wouldn't could've might've must've should've would've"
    " they've we've what've where've who've you've they're what're why're you're it'll how'll they'll what'll"
    " who'll why'll you'll he'd how'd it'd there'd they'd"
    " where'd who'd you'd he's how's that's there's what's"
    " when's where's who's why's ma'am o'clock y'all"
)
VQA_SCORING: dict[str, Any] = {
    "marks": ';/[]"{}()=+\\_-><@`,?!',
    "words": {
        **{word: digits for word, digits in SMALL.items() if int(digits) <= 10},
        "none": "0",
        **dict.fromkeys(["a", "an", "the"], ""),
        **{word.replace("'", ""): word for word in CONTRACTIONS.split()},
    },
    # Three of ten people gave the answer.
    "threshold": 0.9,
}
