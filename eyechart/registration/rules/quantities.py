"""`count` and `number`: which of the numbers in a reply is the one that was asked for."""

from __future__ import annotations

from eyechart.registration.rules.commitment import (
    FILLER,
    MENTION,
    NOT,
    PLAIN,
    ROUGHLY,
    SENTENCE_START,
    UNSURE,
    VALUE,
)
from eyechart.registration.rules.numerals import NUMBER
from eyechart.registration.rules.steps import (
    drop,
    keep_first,
    lookup,
    mark,
    read,
    replace,
    when,
    when_cut_off,
    words,
)

# The whole of a short reply. A cut-off one is not read here, since "1" may be the start of "12".
BARE = r"\A\s{0,9}(?:Answer: )?(%s)\.?\s{0,9}\Z"
BARE_COUNT = [when_cut_off(otherwise=[read(BARE % "[0-9]{1,15}")])]
BARE_NUMBER = [when_cut_off(otherwise=[read(BARE % r"-?[0-9]{1,15}(?:\.[0-9]{1,15})?")])]

UNIT = r"(?: ?[°%※a-z][a-z/]{0,11})?"
BOUND = words("at_least at_most more_than less_than fewer_than greater_than up_to over under upwards_of")
ARITHMETIC = [
    when(
        r"[-+×*/=±]|\b(?:x|by|times|plus|to)\b|⟧x|not|n't|than|instead|least|most|over|under|between|more",
        drop(rf"(?:±|\+/-|plus or minus|give or take) ?{MENTION}"),
        drop(rf"(?:\bnot|n't|rather than|instead of) (?:be |quite )?\*{{0,2}}{MENTION}"),
        # Operands are not results.
        drop(
            rf"{MENTION}(?:(?: [a-z※]{{1,12}}){{0,2}} ?(?:[+×]|x|\bplus|\btimes|\bby|(?<= )\*(?= )) ?\(?{MENTION}\)?){{1,60}}"
        ),
        drop(rf"{MENTION} ?[-/÷] ?{MENTION}(?= ?=)"),
        drop(rf"\bbetween (?:the )?{MENTION}{PLAIN}{{0,16}}? and (?:the )?{MENTION}"),
        drop(rf"\bfrom {MENTION}{PLAIN}{{0,16}}? (?:to|through) {MENTION}"),
        drop(rf"{MENTION} ?(?:-|to) ?{MENTION}(?={UNIT} (?:scale|range|gauge|dial))"),
        drop(rf"(?:scale|range)s?\b{PLAIN}{{0,20}}{MENTION} ?(?:-|to) ?{MENTION}"),
        replace(rf"{MENTION}{UNIT}(?:-| - (?={MENTION}{UNIT}(?:[.\n]|\Z))| to ){MENTION}", UNSURE),
        replace(rf"{MENTION}(?:\+(?! ?⟦)| or more\b)", UNSURE),
    ),
]

GLUE = (
    "are is was were can could do does did in on at of that which there you have has appear visible shown"
    " present and or with to the an more each per"
)
NOT_GLUE = rf"(?!{words(GLUE)})"
# `※` stands for the thing to be counted, and `▲` for the word that tells it from others of its sort.
THING_ASKED = [
    keep_first(
        rf"(?:how many(?: of the)?|number of|count(?: all)? the) ((?:{NOT_GLUE}[a-z-]{{1,20}}\b ?){{1,4}})",
        "question",
        "thing",
    ),
    replace(r" \Z", "", "thing"),
    keep_first(r"\A([a-z-]+) ", "thing", "quality"),
    when(
        r"\A\Z",
        keep_first(rf"\b(?:are|is) {NOT_GLUE}([a-z]{{3,20}})\Z", "question", "quality"),
        source="quality",
    ),
    replace(r"\A(.+?)(e?)s\Z", "\\0\x1f\\1\x1f\\1\\2", "thing"),
    mark("thing", "※", r"\b", r"\b"),
    mark("quality", "▲", r"\b", r"\b"),
]
ADJECTIVES = rf"\*{{0,2}}(?: {NOT_GLUE}[a-z-]{{1,20}},?){{0,3}}"
PART = words(
    "row rows column columns left right top bottom middle upper lower corner each first second group side"
)
SEES = r"(?:there (?:are|is|appears? to be|seems? to be)|there's|i (?:can )?(?:see|count|counted)|shows|contains|has)"

COUNT_MENTIONS = [
    when(
        r"\bno|n't|single|pair",
        replace(rf"(?:\bno|(?:n't|\bnot) (?:[a-z]{{2,8}} )?(?:any|an single))(?={ADJECTIVES} ※)", " 0"),
        replace(r"\bnone\b(?! (?:of (?:them|which|these) )?(?:are |is )?(?:overlap|touch|hidden))", "0"),
        replace(r"(?:(?:n't|\bnot) (?:[a-z]{2,8} )?any|\bnothing)(?=[.!]|\Z)", " 0"),
        replace(r"\ban single\b", "1"),
        replace(r"\ban pair of(?= ※)", "2"),
    ),
    replace(r"\b([0-9]{1,3})x([0-9]{1,3})\b", r"\1 x \2"),
    replace(r"\b([0-9]{1,15})\.0\b", r"\1"),
    replace(NUMBER, r"⟦\1⟧"),
    # "five (5)" is one mention, and counting aloud ends on its total.
    replace(rf"({MENTION}) \(\1\)", r"\1"),
    replace(rf"⟦1⟧, ?⟦2⟧(?:, ?(?:and )?({MENTION})){{1,200}}", r"\1"),
    replace(rf"{BOUND} {MENTION}", UNSURE),
]
COUNT_CANDIDATES = [
    drop(
        rf"{MENTION}(?:-[a-z]|%| (?:rows?|columns?|groups?|clusters?|pairs|dozen|o'clock)\b(?: of {MENTION})?)"
    ),
    drop(rf"\b(?:row|column|figure|image|group|rows of|groups of) {MENTION}"),
    when(
        r"(?s)\A[^⟦]*⟦.*⟦",
        replace(rf"({MENTION}\*{{0,2}}(?: ※)?) (?:out )?of (?:the )?{MENTION}", r"\1"),
        drop(rf"\b(?:out of|of the|among the) {MENTION}"),
        read(rf"{VALUE}(?: of (?:them|which|these|those))?(?: ※)? (?:are|is) ▲"),
        # Other things, counted beside the one that was asked about.
        when(
            rf"⟧{ADJECTIVES} ※",
            drop(rf"{MENTION}(?!{ADJECTIVES} ※)(?={ADJECTIVES} {NOT_GLUE}(?!ones|others)[a-z]{{2,20}}s\b)"),
            drop(rf"(?<=and )⟦1⟧(?!{ADJECTIVES} ※)(?= {NOT_GLUE}[a-z]{{2,20}} {NOT_GLUE}(?!it\b)[a-z])"),
        ),
        read(
            rf"(?:\btotal(?: (?:number|count))?(?: of (?:[a-z]{{1,12}} ){{0,2}}※)?(?: in the [a-z]{{1,9}})?"
            rf"(?: of| is| comes to| to|,? {SEES})?|\b(?:altogether|in all),? {SEES}){FILLER}{VALUE}"
            rf"(?!{ADJECTIVES} (?:[a-z]{{2,20}}s\b))",
            "last",
        ),
        read(rf"{VALUE}{ADJECTIVES}(?: ※)?\*{{0,2}} (?:in total|total|altogether|in all|overall)\b", "last"),
    ),
    # A statement of the count, unless it is about one part of the picture or the sentence goes on to add more.
    replace(
        rf"({SENTENCE_START}(?:(?:(?!{PART}){PLAIN}){{0,80}}?(?:{SEES}|※[^⟦.\n]{{0,30}} is|※:))?{FILLER})"
        rf"(?=⟦[^⟧]{{1,20}}⟧(?:(?!{PART})[^⟦.!?;:,(\n]){{0,100}}"
        rf"(?:[.!;:(\n]|, (?!and|plus|⟦[^⟧]{{1,20}}⟧ more)|\Z|(?:(?<=with )|(?<=- ))⟦))",
        r"\1‼",
    ),
    when(r"⟧ more\b|another|\bplus\b|additional|also (?:see |has )?⟦", drop("‼")),
]

# Spellings of the units that a gauge with two scales, or a helpful model, gives side by side.
UNIT_NAMES = {
    **dict.fromkeys(["°c", "celsius", "centigrade"], "degc"),
    **dict.fromkeys(["°f", "fahrenheit"], "degf"),
    **dict.fromkeys(["km/h", "kph"], "kmh"),
    **dict.fromkeys(["kilograms", "kilos"], "kg"),
    **dict.fromkeys(["pounds", "lbs"], "lb"),
    **dict.fromkeys(["litres", "liters"], "l"),
    **dict.fromkeys(["millilitres", "milliliters"], "ml"),
    **dict.fromkeys(["centimetres", "centimeters"], "cm"),
    **dict.fromkeys(["millimetres", "millimeters"], "mm"),
    **dict.fromkeys(["metres", "meters"], "m"),
    **dict.fromkeys(["amps", "amperes"], "amp"),
    **{"grams": "g", "ounces": "oz", "volts": "v", "bars": "bar", "percent": "%", "feet": "ft"},
}
UNITS_KNOWN = (
    "degc degf kmh mph kg lb g oz l ml cm mm m ft inches v mv amp ma psi bar kpa mpa hpa mbar mmhg rpm"
)
UNIT_WORD = r"°[cf]\b|km/h|\b[a-z]{3,11}\b"
MARK = words(
    "marks? markings? ticks? lines? divisions? graduations? labels? intervals? increments? steps? notch(?:es)?"
)
SCALE = words(
    "max maximum min minimum limit capacity full[-_]scale rated up_to out_of goes_to tops_out_at every"
)
BESIDE = words("past beyond above below under over before after short_of shy_of towards? than")
READS = words(
    "reads? reading shows? showing indicates? indicating displays? displaying points? pointing set is measures"
    " weighs says sits rests"
)

NUMBER_MENTIONS = [
    replace(r"\bdegrees? (?=[cf]\b)|[°º] (?=[cf]\b)", "°"),
    drop(r"\bdegrees? (?=celsius|fahrenheit)"),
    replace(NUMBER, r"⟦\1⟧"),
]
NUMBER_CANDIDATES = [
    when(
        r"(?s)\A[^⟦]*⟦.*⟦",
        drop(rf"{MENTION} o'clock|[x×] ?{MENTION}|{MENTION}(?: [a-z]{{1,9}})? {MARK}(?<=s)"),
        drop(
            rf"(?:{SCALE}|\beach {PLAIN}{{0,30}}?|(?:increments|steps|intervals) of)(?: [a-z]{{2,9}}){{0,3}}:? {MENTION}"
        ),
        drop(
            rf"{MENTION}(?={UNIT} (?:max|maximum|limit|full.scale|scale|per (?:tick|division|mark)|each)\b)"
        ),
        drop(rf"{MENTION}(?:, ?(?:and )?{MENTION}){{2,60}}"),
        drop(rf"{MENTION}(?={UNIT} {BESIDE} )"),
    ),
    drop(rf"{BESIDE} (?:the )?{MENTION}|\bat (?:least|most) {MENTION}"),
    when(
        r"(?s)\A[^⟦]*⟦.*⟦",
        lookup(UNIT_WORD, UNIT_NAMES),
        lookup(UNIT_WORD, UNIT_NAMES, "prompt", out="unit"),
        keep_first(rf"(?i:\b(?:in|many) (?:degrees )?|\()((?i:{words(UNITS_KNOWN)})|%)", "unit", "unit"),
        mark("unit", "※", r"(?<=⟧)\*{0,2} ?", r"(?![a-z/])"),
        # The same reading in a unit that was not asked for.
        when("⟧※", drop(rf"{MENTION} ?{words(UNITS_KNOWN)}"), replace("⟧※", "⟧ ※")),
        replace(rf"({MENTION}{UNIT}\*{{0,2}}) \({PLAIN}{{0,20}}{MENTION} ?{words(UNITS_KNOWN)}\)", r"\1"),
    ),
    replace(
        rf"({SENTENCE_START}(?:(?:(?!{NOT}|\bif\b|normal|typical|usual){PLAIN}){{0,100}}?(?:{READS}|'s|:)"
        rf"(?:(?!{NOT})[^⟦.!?;,\n]){{0,30}}?)?{FILLER})(?=⟦)",
        r"\1‼",
    ),
]
