"""Values that a reply mentions without giving them as its answer, and replies that stop short.

These steps only ever take a value away, so that the steps after them have nothing to guess from.
"""

from __future__ import annotations

from eyechart.registration.rules.commitment import MENTION, PLAIN, UNSURE
from eyechart.registration.rules.steps import drop, replace, when, words

# A reply that ends in the middle of a sentence is cut off, whether or not the provider says so.
DANGLING = (
    r"(?:the|an|and|but|or|of|to|from|with|because|which|whether|than|its|would|says|reads|appears"
    r"|(?<!\bit )(?<!there )(?<!they )(?:is|are)|then there (?:is|are)|(?:to|of|with|in|on|at|has) a)"
)
BREAK_OFF = [
    when(
        rf"\S \S{{1,40}}(?: {DANGLING}|(?<=[a-z])[,:])\Z",
        replace(r"(?s)\A.*", "yes", "cut_off"),
    )
]

# The rest of a clause, with its mentions.
CLAUSE = rf"(?:{MENTION}|(?! (?:but|so|then|-|leaves|gives|and the answer) )[^⟦.,;:!?()\n])"
SENTENCE = rf"(?:{MENTION}|{PLAIN})"
IF = (
    r"\b(?:if|unless)\b(?! (?:forced|pressed|anything|that helps|you (?:ask|look|need|want)"
    r"|i(?:'m| am| had| have| must| were| read| count)))"
)
# What someone else says, what one might think, what is denied, and what is only being looked into.
FRAME = (
    rf"{IF}|\bwhether\b|\b(?:suppose|supposing)\b|(?<!can't )(?<!not )\brul(?:e|es|ed|ing) out\b"
    r"|\b(?:you|one|it|1|some|someone|many|most|others|people)(?:'d| might| may| would| could) (?:be )?"
    r"(?:think|say|assume|expect|guess|pick|choose|suggest)"
    r"|\b(?:you|your [a-z]{2,12}|user|question) (?:said|says?|mention|suggest|thought|guessed)"
    r"|\bclaim(?:s|ed)\b|\btempt(?:ing|ed) to\b|\b(?:love|like|easy) to (?:say|think|assume)\b|\bi expected\b"
    r"|(?:n't|\bnot) (?:think|believe|say|call|look|seem|appear)\b|\bi doubt\b|\bunlikely\b"
    r"|\banything but\b|\bfar from(?= ⟦)|\bnothing like\b|\beliminat(?:e|ed|ing)\b|\baway from(?= ⟦)"
    r"|\b(?:first|initial) (?:instinct|impression|guess|count|answer) was"
    r"|\bi (?:said|was (?:going|about) to)\b|\blacks\b|\b(?:could|can) hold\b|\b(?:first|last) digit\b"
    r"|\b(?:let me|let's|i'll|i will|need to) (?:first )?(?:examine|consider|check|look at|start|begin)\b"
)
LIST = rf"(?:(?:, ?{MENTION}){{1,9}},? (?:and|or) {MENTION})?"
UNASSERTED = [
    drop(r"~~[^~\n]{1,200}~~"),
    when(
        IF,
        # One answer for each case is no answer; nor is what would be so in some other case.
        replace(
            rf"(?:{MENTION}{PLAIN}{{0,30}}{IF}|{IF}{SENTENCE}{{0,100}}?{MENTION})[^⟦\n]{{0,100}}"
            rf"\b(?:otherwise|if not|else)\b{PLAIN}{{0,30}}{MENTION}"
            rf"|{MENTION}(?: [a-z※]{{1,12}})?,? (?:only if|{IF}[^⟦\n]{{0,100}}{MENTION},? {IF})"
            rf"|⟦(?:yes|no)⟧ {IF}",
            UNSURE,
        ),
        drop(rf"{IF}{SENTENCE}{{0,100}}?(?:\bwould|'d|\bthat makes)\b(?={PLAIN}{{0,40}}⟦){CLAUSE}{{0,100}}"),
    ),
    drop(rf"(?:{FRAME})(?=(?:(?!⟦){CLAUSE}){{0,80}}⟦){CLAUSE}{{0,160}}(?:(?<=⟧){LIST})?"),
    # A question that the reply goes on from, a value set aside, and a look that deceives.
    replace(rf"{MENTION}\?(?:\S{{0,3}}| or ){MENTION}", UNSURE),
    drop(rf"{MENTION}\?(?=\s)(?!\s(?:yes|yeah|i think)\b)"),
    drop(rf"(?:(?<=⟧ \()|(?<=⟧, ))(?:not counting|excluding) {MENTION}"),
    drop(
        rf"(?:⟦[a-z]⟧[.)]? )?{MENTION}(?=[^⟦.!?;\n]{{0,20}}?\b"
        rf"(?:(?:is|be|seems) (?:tempting|ruled out|eliminated|unlikely|wrong|incorrect|out[.,])"
        r"|(?:does not|doesn't) (?:match|fit)\b)| would (?:have(?! to)|need|require|mean))"
    ),
    drop(
        rf"{words('looks? seems? appears? resembles?')}{PLAIN}{{0,24}}{MENTION}"
        rf"(?=(?: at first(?: glance| sight)?,? but|{PLAIN}{{0,40}}\bbut "
        rf"(?:(?:it|there|they)(?:'s|'re| is| are) )?(?:actually|really|in fact))\b"
        r"(?![a-z ]{0,12} (?:hard|difficult)))"
    ),
]
