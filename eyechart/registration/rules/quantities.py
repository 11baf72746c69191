"""`count` and `number`: which of the numbers in a reply is the one that was asked for."""

from __future__ import annotations

from eyechart.registration.rules.commitment import (
    FILLER,
    MENTION,
    NOT,
    PLAIN,
    SENTENCE_START,
    UNSURE,
    VALUE,
)
from eyechart.registration.rules.numerals import NUMBER
from eyechart.registration.rules.steps import (
    drop,
    fold,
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

SEVERAL = r"⟧[^⟦]*⟦"
UNIT = r"(?: ?[°%※a-z][a-z/]{0,11})?"
BOUND = words("at_least at_most more_than less_than fewer_than greater_than up_to over under upwards_of")
ARITHMETIC = [
    when(
        rf"{SEVERAL}|not |n't |\+|than |instead|or more",
        drop(rf"(?:±|\+/-|plus or minus|give or take) ?{MENTION}"),
        drop(rf"(?:\bnot|n't|rather than|instead of) (?:be |quite )?\*{{0,2}}{MENTION}"),
        drop(rf"closer to {MENTION} than (?:to )?{MENTION}"),
        # Operands are not results.
        drop(
            rf"{MENTION}(?:(?: [a-z※]{{1,12}}){{0,2}} ?(?:[+×]|x|\bplus"
            rf"|\btimes|\bby|(?<= )\*(?= )) ?\(?{MENTION}\)?){{1,60}}"
        ),
        drop(rf"{MENTION} ?[-/÷] ?{MENTION}(?= ?=)"),
        # A range places the answer or describes the scale. Given as the answer, it commits to nothing.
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
        keep_first(rf"\b(?:are|is) {NOT_GLUE}([a-z]{{3,20}})\b", "question", "quality"),
        source="quality",
    ),
    replace(r"\A(.+?)(e?)s\Z", "\\0\x1f\\1\x1f\\1\\2", "thing"),
    mark("thing", "※", r"\b", r"\b"),
    mark("quality", "▲", r"\b", r"\b"),
]
ADJECTIVES = rf"\*{{0,2}}(?: {NOT_GLUE}[a-z-]{{1,20}},?){{0,3}}"
COLOUR = words("red orange yellow green cyan blue purple magenta pink brown black white gray grey")
USUALLY = words("standard normal(?:ly)? typical(?:ly)? usual(?:ly)? regular traditional(?:ly)?")
PART = words(
    "row rows column columns left right top bottom middle upper lower corner each first second group side"
)
TIMES = {"once": "1 time", "twice": "2 times", "thrice": "3 times"}
SEES = (
    r"(?:there (?:are|is|appears? to be|seems? to be)|there's"
    r"|i (?:can )?(?:see|count|counted)|shows|contains|has)"
)

COUNT_MENTIONS = [
    when(r"\b(?:times|often)\b", lookup(r"\b(?:once|twice|thrice)\b", TIMES), source="question"),
    when(
        r"\bno|n't|single|pair",
        # Counts that are not number words.
        replace(r"\A(?:nobody|no[- ]1)\b", "0"),
        replace(rf"(?:\bno|(?:n't|\bnot) (?:[a-z]{{2,8}} )?(?:any|an single))(?={ADJECTIVES} ※)", " 0"),
        replace(
            r"\bnone\b(?! (?:of (?:them|which|these) )?(?:are |is )?"
            r"(?:overlap|touch|hidden|(?<=is )[a-z]{3,9}ed\b(?<!pictured)(?<!depicted)))",
            "0",
        ),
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
    replace(rf"{BOUND} {MENTION}|{MENTION}{PLAIN}{{0,40}}(?:and|or) (?:maybe|possibly|perhaps) an", UNSURE),
    # A count that the reply itself says is not the whole.
    replace(
        rf"{MENTION}{PLAIN}{{0,30}}(?:(?:possibly|maybe|perhaps|probably|many|several|few) more\b"
        rf"|\bso far\b|\band (?:an|several|some|an few){ADJECTIVES} (?:※|ones?\b))"
        rf"|\bso far{PLAIN}{{0,30}}{MENTION}"
        rf"|{MENTION}[^⟦]{{0,60}}\ban (?:third|fourth|fifth|sixth|seventh|eighth|ninth|tenth)\b(?! of)"
        rf"|\ban{ADJECTIVES} ※ and {MENTION}(?={ADJECTIVES} ※)",
        UNSURE,
    ),
    # A denial that calls the thing by another name.
    replace(
        r"\A[^⟦※.]{0,40}?(?:(?:are|contains|has|see|shows) no|(?:n't|not) (?:[a-z]{2,8} )?any)"
        r" (?:[a-z]{1,20} ){0,2}[a-z]{1,20}s\b(?![^⟦※]*[⟦※])",
        "⟦0⟧",
    ),
]
COUNT_CANDIDATES = [
    # So many in each row is not the total.
    when(
        r"\b(?:each|per|every)\b",
        source="question",
        otherwise=[
            drop(rf"{MENTION}(?={ADJECTIVES}(?: ※)? (?:each(?:[.,]|\Z)|per |(?:in|on) (?:each|every) ))"),
            drop(rf"\beach(?: [a-z]{{2,9}})? (?:has|contains|holds|with|of|containing) {MENTION}"),
        ],
    ),
    # The layout is not the count.
    drop(
        rf"{MENTION}(?:-[a-z]|%| (?:rows?|columns?|groups?"
        rf"|clusters?|pairs|dozen|o'clock)\b(?: of {MENTION})?)"
    ),
    drop(rf"\b(?:row|column|figure|image|group|rows of|groups of|error|http) {MENTION}|{MENTION}(?:px?|k)\b"),
    # Nor is what one part holds, or how many of them are hidden.
    when(
        rf"{PART}|hidden",
        source="question",
        otherwise=[
            replace(
                rf"(\bthe {PART} (?:row|column|shelf|half|side|group) (?:has|contains|holds) ){MENTION}",
                rf"\1{UNSURE}",
            ),
            drop(
                rf"{MENTION}(?= (?:of (?:them|the ※) )?(?:is|are) (?:partly |partially )?"
                rf"(?:hidden|faint|cut off))"
            ),
        ],
    ),
    when(
        SEVERAL,
        # "6 of the 16", "3 of which are red".
        replace(rf"({MENTION}\*{{0,2}}(?: ※)?) (?:out )?of (?:the )?{MENTION}", r"\1"),
        drop(rf"\b(?:out of|of the|among the) {MENTION}"),
        read(rf"{VALUE}(?: of (?:them|which|these|those))?(?: ※)? (?:are|is) (?:an )?[▲※]"),
        # What such things usually have is not what this one has.
        drop(rf"{USUALLY}[^⟦.;,\n]{{0,60}}{MENTION}"),
        when(COLOUR, drop(rf"{MENTION} (?:{COLOUR}|clear) ones"), source="thing"),
        # Other things, counted beside the one that was asked about.
        when(
            rf"⟧{ADJECTIVES} ※",
            drop(rf"{MENTION}(?!{ADJECTIVES} ※)(?={ADJECTIVES} {NOT_GLUE}(?!ones|others)[a-z]{{2,20}}s\b)"),
            drop(
                rf"⟦1⟧(?!{ADJECTIVES} ※)(?=(?: {COLOUR})? (?!{COLOUR}"
                rf"|it\b|large|small|big){NOT_GLUE}[a-z]{{2,20}}\b)"
            ),
        ),
        # A total outranks its parts.
        read(
            rf"(?:\btotal(?: (?:number|count))?(?: of (?:[a-z]{{1,12}} ){{0,2}}※)?(?: in the [a-z]{{1,9}})?"
            rf"(?: of| is| comes to| to|,? {SEES})?|\b(?:altogether|in all),? {SEES}){FILLER}{VALUE}"
            rf"(?!{ADJECTIVES} (?:[a-z]{{2,20}}s\b))",
            "last",
        ),
        read(rf"{VALUE}{ADJECTIVES}(?: ※)?\*{{0,2}} (?:in total|total|altogether|in all|overall)\b", "last"),
    ),
    # A statement of the count, unless it is about one part of the picture or goes on to add more.
    replace(
        rf"({SENTENCE_START}(?:(?:(?!{PART}){PLAIN}){{0,80}}?(?:{SEES}|※[^⟦.\n]{{0,30}} is|※:))?{FILLER})"
        rf"(?=⟦[^⟧]{{1,20}}⟧(?! of (?:them|th[eo]se|which)| (?:are|is) )(?:(?!{PART})[^⟦.!?;:,(\n]){{0,100}}"
        rf"(?:[.!;:(\n]|, (?!and|plus|but[^.]{{0,60}}⟦|⟦[^⟧]{{1,20}}⟧ more)|\Z|(?:(?<=with )|(?<=- ))⟦))",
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
    "grams": "g",
    "ounces": "oz",
    "volts": "v",
    "bars": "bar",
    "percent": "%",
    "feet": "ft",
}
UNITS_KNOWN = (
    "degc degf kmh mph kg lb g oz l ml cm mm m ft inches v mv amp ma psi bar kpa mpa hpa mbar mmhg rpm"
)
KNOWN_UNIT = words(UNITS_KNOWN)
UNIT_WORD = r"°[cf]\b|km/h|\b[a-z]{3,11}\b"
MARK = words(
    "marks? markings? ticks? lines? divisions? graduations?"
    " labels? intervals? increments? steps? notch(?:es)?"
)
SCALE = words(
    "max maximum min minimum limit capacity full[-_]scale rated up_to out_of goes_to tops_out_at every"
)
BESIDE = words("past beyond above below under over before after short_of shy_of towards? than")
NOT_THE_READING = words("recommended ideal red_zone error room_temperature")
READS = words(
    "reads? reading shows? showing indicates? indicating"
    " displays? displaying points? pointing set is measures"
    " weighs says sits rests"
)

NUMBER_MENTIONS = [
    replace(r"\bdegrees? (?=[cf]\b)|[°º] (?=[cf]\b)", "°"),
    drop(r"\bdegrees? (?=celsius|fahrenheit)"),
    replace(NUMBER, r"⟦\1⟧"),
    # The same reading in a unit that was not asked for. `※` stands for the one that was.
    when(
        SEVERAL,
        lookup(UNIT_WORD, UNIT_NAMES),
        fold("prompt", out="unit"),
        lookup(UNIT_WORD, UNIT_NAMES, "unit"),
        keep_first(rf"(?:\b(?:in|many) (?:degrees )?|\()({KNOWN_UNIT}|%)", "unit", "unit"),
        mark("unit", "※", r"(?<=⟧)\*{0,2} ?", r"(?![a-z/])"),
        when("⟧※", drop(rf"{MENTION} ?{KNOWN_UNIT}"), replace("⟧※", "⟧ ※")),
        replace(
            rf"(⟧ ?({KNOWN_UNIT})\*{{0,2}})(?: \(|,? or ){PLAIN}{{0,20}}{MENTION} ?(?!\2){KNOWN_UNIT}\)?",
            r"\1",
        ),
    ),
]
NUMBER_CANDIDATES = [
    # Quantities in two parts, and fractions in words, are left unread.
    replace(
        rf"{MENTION}(?:[ -](?:quarter|third|fifth|tenth)s?\b"
        rf"(?! of the way)| ?(?:kg|lb|ft|feet|m|') ?{MENTION})",
        UNSURE,
    ),
    when(
        SEVERAL,
        # Numbers that name something, or describe the scale.
        drop(
            rf"\b(?:gauge|dial|meter|figure|room|no\.) {MENTION}|\b(?:in|for|since) ⟦"
            rf"(?:19|20)[0-9]{{2}}⟧|{MENTION}[ -][a-z]{{5,8}} of the way"
        ),
        drop(rf"{MENTION} o'clock|[x×] ?{MENTION}|{MENTION}(?: [a-z]{{1,9}})? {MARK}(?<=s)"),
        drop(
            rf"(?:{SCALE}|\beach {PLAIN}{{0,30}}?|(?:increments|steps"
            rf"|intervals|divisions) of)(?: [a-z]{{2,9}}){{0,3}}:? {MENTION}"
        ),
        drop(
            rf"{MENTION}(?={UNIT} (?:max|maximum|limit|capacity"
            rf"|full.scale|scale|per (?:tick|division|mark)|each)\b)"
        ),
        drop(rf"{USUALLY} (?:range|value|level|pressure|reading)[^⟦.;,\n]{{0,20}}{MENTION}"),
        # The labels of a scale, listed; then a distance from one of them.
        drop(rf"{MENTION}(?:, ?(?:and )?{MENTION}){{2,60}}"),
        drop(rf"{MENTION}(?={UNIT} {BESIDE} )"),
    ),
    # What gauges show in general, and marks that the needle is only near.
    drop(rf"\b(?:usually|typical(?:ly)?|normally)\b[^⟦.;,\n]{{0,40}}{MENTION}"),
    when(
        rf"{SCALE}|{NOT_THE_READING}|division|tick|highest|largest",
        source="question",
        otherwise=[drop(rf"(?:{NOT_THE_READING}|\bmaximum|\bsteps of)(?: [a-z]{{2,9}}){{0,3}}:? {MENTION}")],
    ),
    drop(rf"{MENTION} (?:needles|pointers|scales|dials|hands)\b|[<≤≥] ?{MENTION}"),
    drop(rf"\b(?:(?:up|goes|go) to|(?:up|down) from) {MENTION}"),
    drop(rf"{BESIDE} (?:the )?{MENTION}|\bat (?:least|most) {MENTION}"),
    # A setting, where the reading is given too.
    drop(rf"\bset (?:to|at) {MENTION}(?=[^⟦]{{0,60}}\b(?:current|actual)[^⟦]{{0,40}}⟦)"),
    # A statement of the reading.
    replace(
        rf"({SENTENCE_START}(?:(?:(?!{NOT}|\bif\b|normal|typical|usual){PLAIN}){{0,100}}?(?:{READS}|'s|:)"
        rf"(?:(?!{NOT})[^⟦.!?;,\n]){{0,30}}?)?{FILLER})(?=⟦)",
        r"\1‼",
    ),
]
