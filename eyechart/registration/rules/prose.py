"""`text`: a sentence about the picture gives its one code or run of capitals, or nothing. Never itself."""

from __future__ import annotations

from eyechart.registration.rules.steps import fold, mark, read, replace, stop, when, words

WRITING = words(
    "text words? string code number name title label sign"
    " plate letters characters inscription caption message"
    " transcription writing image picture serial sequence digits brand heading"
)
# The words of the prompt, as phrases to mark.
ASKED = [
    fold("prompt", out="asked"),
    replace(
        r"\b[a-z]{1,2}\b|\b(?:the|are|this|that|what|and|for|with|you|only|from)\b|[^a-z]", "\x1f", "asked"
    ),
]
REPORTS = words("says reads shows showing displays displaying spells indicates flashes")
SHOWN = words("displayed shown written printed labell?ed marked stamped engraved visible")
OPENS = r"\A(?:The|This|That|There|Its?|An?|On|In|At|His|Her|You|We|I)\b"
CODE = r"(?=[\w#./:+-]{0,40}[0-9]|[A-Z]{2})[A-Z0-9#](?:[\w#./:+-]{0,40}\w)?"
# `※` stands for a word of the prompt. A sentence that has none and reports nothing may be the text itself.
ABOUT_THE_PICTURE = (
    rf"\A(?:‼|The (?:[a-z]{{1,12}} ){{0,2}}※ \S{{1,40}} |An? [a-z ]{{0,20}}※ (?:with|on|in) )"
    rf"|{OPENS}.{{0,80}} (?:{REPORTS}|is (?:written|printed|visible))|\A.{{1,80}} is the [a-z ]{{0,20}}※"
    rf"|\A(?=.{{0,200}}※).{{0,200}} (?:{REPORTS}|{SHOWN}|(?:gives|lists|bears|carries) |is ※)"
)
PROSE = [
    *ASKED,
    mark("asked", "※", r"\b", r"\b", out="prose"),
    # No sentence is itself a code, a number or a word.
    when(
        rf"(?i)\A[^.?]{{0,40}}{words('code number plate surname word price date')}(?![^.?]{{0,40}} say)",
        replace(rf"{OPENS}(?=(?: \S{{1,40}}){{3}})", "‼", "prose"),
        source="prompt",
    ),
    when(
        ABOUT_THE_PICTURE,
        # Not if it is hedged, or may be only a part of the text.
        when(r"(?i)n't|\b(?:not?|or|but|might|may|could|part\w{0,5}|if|and)\b", stop()),
        replace(rf"(?<!\S){CODE}(?: {CODE}){{0,9}}(?=[.,]?(?:\s|\Z))", r"⟦\0⟧", "prose"),
        when(r"⟧[^⟦]*⟦|[^.] [A-Z][a-z]", stop(), source="prose"),
        read(
            rf"(?:\A|(?:※|{WRITING}|{REPORTS}|{SHOWN}|\b(?:as|is))[:,]? )⟦([^⟦⟧]*)⟧"
            r"(?:\.|\Z| (?:is|on|in|at|※)(?!\w))",
            source="prose",
        ),
        stop(),
        source="prose",
    ),
]
