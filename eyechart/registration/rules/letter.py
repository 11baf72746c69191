"""`letter`: the letter of an option, or failing that the option's own text."""

from __future__ import annotations

from eyechart.registration.rules.commitment import FILLER, VALUE
from eyechart.registration.rules.options import (
    OPTION,
    articles,
)
from eyechart.registration.rules.steps import (
    drop,
    lookup,
    read,
    replace,
    stop,
    when,
)

BARE_LETTER = [read(r"\A\s{0,9}(?:Answer: )?\(?([A-Za-z])[.)]?\s{0,9}\Z")]

ORDINALS = {
    f"{ordinal} {noun}": f"({letter})"
    for ordinal, letter in zip(["first", "second", "third", "fourth", "fifth"], "ABCDE")
    for noun in ("option", "choice")
}
LETTER_MENTIONS = [
    # A walk through the options that breaks off as it reaches the next one.
    when(r"(?s)\A(?=.*\bOption A\b)(?=.*[.\n] ?(Option [B-H])\Z)(?!.*\1.)", stop()),
    # The list of options, repeated.
    drop(r"(?m)^\(?A[.):] [^\n]{1,200}\n\(?B[.):] [^\n]{1,200}(?:\n\(?[C-Z][.):] [^\n]{1,200})*$"),
    drop(
        r"(?<!\S)\(?A[.)] [^\n.]{1,60} \(?B[.)] [^\n.]{1,60}(?: \(?[C-Z][.)] [^\n.]{1,60}){1,24}(?![^\n.])"
        r"(?<! [A-Z])"
    ),
    replace(r"(?i)(\b(?:option|choice|letter) \*{0,2})([a-z])\b(?!')", r"\1⟦\2⟧"),
    replace(r"(?i)(\banswer(?::| is) [\"'*]{0,2})([a-z])(?=[\"'*]{0,2}(?:[.,)\n}]|\Z))", r"\1⟦\2⟧"),
    lookup(r"\b[a-z]{5,6} (?:option|choice)(?=\.?\Z)", ORDINALS),
    replace(r"(?<!\w)\(([A-Za-z])\)", r"⟦\1⟧"),
    replace(r"(?m)^(\*{0,2})([A-Za-z])(?=\*{0,2}(?:\)|[.:](?![a-z])|$))", r"\1⟦\2⟧"),
    articles("reply"),
    replace(
        r"(?<![\w⟦°&-])(?<![0-9] )(?<![A-Za-z]\.)(?<!itamin )(?<![Pp]lan )([A-H])"
        r"(?![\w&]|-[A-Za-z]|\.[A-Za-z])",
        r"⟦\1⟧",
    ),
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
    read(r"\A[*\" ]{0,3}⟦([a-z])⟧\*{0,2}[.:](?![^⟦]{0,300}\n\W{0,3}⟦)"),
    read(rf"{VALUE}\*{{0,2}} (?:is |as )?(?:the )?(?:best|closest|correct|matches|fits|remains)\b"),
]
