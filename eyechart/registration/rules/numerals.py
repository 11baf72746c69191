"""Numbers in words, and the ways of writing digits, brought to one form such as `-1234.5`."""

from __future__ import annotations

from eyechart.registration.rules.steps import drop, keep_first, lookup, mark, replace, stop, when, words

UNITS = "zero one two three four five six seven eight nine".split()  # noqa: SIM905
TEENS = [
    "ten",
    "eleven",
    "twelve",
    "thirteen",
    "fourteen",
    "fifteen",
    "sixteen",
    "seventeen",
    "eighteen",
    "nineteen",
]
TENS = "twenty thirty forty fifty sixty seventy eighty ninety".split()  # noqa: SIM905
SMALL = {word: str(number) for number, word in enumerate(UNITS + TEENS)}
ROUND = {word: f"{tens}0" for tens, word in enumerate(TENS, 2)}
FRACTIONS = {"½": "1/2", "¼": "1/4", "¾": "3/4"}
EIGHTHS = {f"{top}/{bottom}": str(top / bottom)[1:] for bottom in (2, 4, 8) for top in range(1, bottom, 2)}

# "one" is as often a pronoun as a number.
PRONOUN_ONE = (
    rf"{words('the this that each every which any another other either neither last first')}"
    rf"(?: [a-z]{{2,12}})? one\b"
    r"|(?<=\bone )[a-z]{2,12} one\b|\ban? [a-z]{2,12} one\b"
    r"|(?<=.)\bno one\b|\bone(?: by one| at a time| another|'s)\b"
    r"|(?<!only )(?<!just )(?<!exactly )\bone (?:of|side|end|moment|can|could|might|would)\b"
)
IDIOM_ONE = (
    r"\bone (?:moment|more (?:time|try|look)|(?:more |last )?thing|way or)\b|\b(?:at one point|on one hand)\b"
    r"|\A(?:just )?one (?:sec|second|minute)(?=,| -| please| while|\.\.\.)|\bfor one,"
)

# "46 million" is 46 when millions were asked for. The rules do not convert from another scale.
SCALE_WORD = "(?:thousand|million|billion)"
SCALE_ASKED = [
    keep_first(rf"(?:\bin |\bmany |\()[$€£]? ?({SCALE_WORD})", "question", "scale"),
    when(
        ".",
        replace(r"(?<=[0-9])k\b", " thousand"),
        mark("scale", "¦", r"\b", r"s?\b"),
        when(rf"{SCALE_WORD}|¦,? (?:and )?(?:[0-9]|{words(' '.join([*SMALL, *ROUND]))})", stop()),
        drop(" ?¦"),
        source="scale",
    ),
]

# Run before folding, which would join a fraction or a power to the digit before it.
BEFORE_FOLDING = [
    when(
        "[½¼¾²³]",
        replace("([½¼¾])", r" \1"),
        lookup("[½¼¾]", FRACTIONS),
        replace("(?<=[0-9])[²³]", "^2"),
    )
]

NUMBER_WORDS = [
    when(SCALE_WORD, *SCALE_ASKED, source="question"),
    when(
        "zero|one|two|three|four|five|six|seven|eight|nine|ten|eleven|twelve|teen|ty|hundred|thousand|dozen",
        when(
            r"\bone\b",
            replace(IDIOM_ONE, "it"),
            replace(
                r"\b(is|are|see|shows|has|only|just|exactly|about|count|reads)( (?:only|just))? one\b",
                r"\1\2 1",
            ),
            replace(PRONOUN_ONE, "it"),
        ),
        replace(rf"({words(' '.join(TENS))})[- ](?={words(' '.join(UNITS[1:]))})", "\\1 ¦"),
        lookup(r"\b[a-z]{3,9}\b", {**SMALL, **ROUND}),
        drop("0 ¦"),
        when(
            "hundred|thousand|dozen",
            replace(r"\bhalf an? dozen\b", "6"),
            replace(r"\b(?:an?|1) (?:even |full |round )?dozen\b", "12"),
            replace(r"\b2 dozen\b", "24"),
            replace(r"\ban? (?=hundred\b|thousand\b)", "1 "),
            replace(r"(?<![0-9.])([0-9]{1,2})[- ]hundred\b(?:(?: and)?[- ]([0-9]{1,2})\b)?", r"\1¦00\2¦"),
            replace(r"¦[0-9]{0,2}([0-9]{2})¦", r"\1"),
            replace(r"(?<![0-9.])([0-9]{1,3}) thousand\b(?:(?:,| and)? ([0-9]{1,3})\b)?", r"\1¦000\2¦"),
            replace(r"¦[0-9]{0,3}([0-9]{3})¦", r"\1"),
        ),
    ),
]

DIGITS = [
    # BLIP's tokenizer puts a space after every mark.
    replace(r"\A(?:(-) ?)?([0-9]{1,9}[.,]) ([0-9]{1,9})\Z", r"\1\2\3"),
    when(
        "[0-9][,.' ][0-9]",
        replace(r"(?<![0-9.,])([0-9]{1,3})\.([0-9]{3}),([0-9]{1,2})(?![0-9])", r"\1\2.\3"),
        replace(
            r"(?<![0-9.,])([1-9][0-9]{0,2})([,' ])([0-9]{3})"
            r"(?:\2([0-9]{3}))?(?:\2([0-9]{3}))?(?![0-9]|,[0-9])",
            r"\1\3\4\5",
        ),
        replace(r"(?<![0-9.,])([0-9]{1,9}),([0-9]{1,3})(?![0-9]|[.,][0-9])", r"\1.\2"),
    ),
    when(
        r"point|minus|negative|below|half|quarter|/|thousand|illion|\^|k\b",
        replace(r"([0-9]) point ([0-9]{1,3})(?: ([0-9])\b)?(?: ([0-9])\b)?", r"\1.\2\3\4"),
        replace(r"\b(?:minus|negative) (?=[0-9])", "-"),
        replace(r"(?<![0-9.])([0-9.]{1,12})( ?[°a-z ]{0,20}) below 0\b", r"-\1\2"),
        replace(r"([0-9]) and (?:an?|1)[ -]half\b", r"\1.5"),
        replace(r"([0-9]) and (?:an?|1)[ -]quarter\b", r"\1.25"),
        replace(r"\A(?:about )?half an (?=[a-z]+\.?\Z)", "0.5 "),
        replace(r"([0-9]) and 3[ -]quarters\b", r"\1.75"),
        replace(r"(?<=[0-9]) (?:and )?(?=[1357]/[248]\b)", "¦"),
        lookup(r"(?<![0-9./])[1357]/[248](?![0-9/])", EIGHTHS),
        drop("¦"),
        replace(r"([0-9])(?: thousand|k)\b", r"\1e3"),
        replace(r"([0-9]) million\b", r"\1e6"),
        replace(r"([0-9]) billion\b", r"\1e9"),
        replace(r"([0-9]) ?[x×*] ?10\^\{?(-?[0-9]{1,2})\}?", r"\1e\2"),
    ),
]

# Digits that are not part of a word, an ordinal or a longer run.
NUMBER = (
    r"(?<![\w^])(?<![0-9][.])(?<![a-z]-)((?:(?<![\w)%°])-)?"
    r"(?:[0-9]{1,30}(?:\.[0-9]{1,30})?|(?<![.a-z])\.[0-9]{1,30})"
    r"(?:e[-+]?[0-9]{1,2})?)(?![0-9]|\.[0-9]|(?:st|nd|rd|th|d)\b|(?<=0)s\b)"
)
