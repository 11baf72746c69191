"""What every kind strips first: reasoning blocks, chat turns, an echoed prompt, then markup."""

from __future__ import annotations

from eyechart.registration.rules.steps import Step, drop, fold, keep_first, mark, replace, when, words

REASONING = "(?:think|thinking|thoughts?|reasoning|reflection|analysis|scratchpad)"
OPENS_REASONING = rf"(?:<{REASONING}>|\[think\]|◁think▷|<\|begin_of_thought\|>|<\|channel\|>analysis)"
CLOSES_REASONING = (
    rf"(?:</{REASONING}>|\[/think\]|◁/think▷|<\|end_of_thought\|>|<\|channel\|>final|assistantfinal)"
)
CONTROL_TOKEN = (
    r"<\|(?:det|box_start)\|>[^<]{0,200}|<\|(?![a-z]{3,5}_of_box)[^<>\n]{1,40}\|>"
    r"|<｜[^<>\n]{1,40}｜>|\[(?:SEP|CLS|PAD)\]"
    r"|</?(?:s|bos|eos|pad|unk|image|global-img|(?:end|start)_of_\w{1,12}|fake_token_\w{1,20})>"
)
# The ways in which chat templates open a turn.
TURN = (
    r"(?i)(?:<\|(?:im_start|start|(?:start_)?header_(?:id|start))\|>|<start_of_turn>|<[|｜]"
    r"(?=[a-z_]{4,13}[|｜]>)"
    r"|(?m:^)#{2,3} ?(?=[a-z]{4,11}:))(?:%s)\b(?:[|｜]>|<\|(?:end_header_id|header_end)\|>)?:?"
)
ASKER = r"(?:user|human|system|question|q)"
ANSWERER = r"(?:\b(?:assistant|gpt) ?:|^ ?(?:assistant|model) ?$|\[/inst\])"
ECHO = "\uf000"

# Only the two ends of a very long text are read, which bounds the time that all later steps take.
LONG_MIDDLE = r"(?s)\A(.{8000})(?=.{8001}).*(.{8000})\Z"

CLEAN = [
    when(
        r"[<\[◁#]|assistantfinal",
        replace(rf"(?is){OPENS_REASONING}.*?(?:{CLOSES_REASONING}|(?=<answer>)|\Z)", "\n"),
        # The opening tag is often part of the chat template, and so missing from the reply.
        drop(rf"(?is)\A.*{CLOSES_REASONING}"),
        replace(TURN % "user|user_token|human|system|instruction", "\nuser: "),
        replace(TURN % "assistant|chatbot_token|model|response", "\nassistant: "),
        drop(r"(?s)(?<=[^\s>])\s{0,9}<\|end_?of_?text\|>(?!\s{0,9}assistant:).*"),
        replace(CONTROL_TOKEN, " "),
    ),
    replace(LONG_MIDDLE, "\\1\n\\2"),
    when(
        r"[^ -~\n]",
        replace(r"\r\n?|[\x85\u2028\u2029]", "\n"),
        replace(r"[\t\xa0\u2002-\u200a\u202f\u3000]", " "),
        drop(r"[\x00-\x09\x0b-\x1f\x7f\u200b\u2060\ufe0f\ufeff\ue000-\uf0ff]"),
    ),
    when(
        r"(?i)assistant|model|inst\]|gpt",
        drop(rf"(?ims)\A\s{{0,20}}(?:(?:{ASKER} ?[:\n]|\[inst\]|a chat between).*?)?{ANSWERER}"),
    ),
    # A reply that repeats the whole prompt: the answer follows the echo, or else came before it.
    replace(LONG_MIDDLE, "\\1\n\\2", "prompt"),
    replace(r"(?s)\A.{0,11}\Z|[\x1e\x1f]", "", "prompt", out="echo"),
    mark("echo", ECHO),
    when(
        ECHO,
        drop(
            rf"(?is)\A[\s\"*]{{0,20}}(?:{ASKER}\b[^{ECHO}]{{0,400}}"
            rf"|you asked[^{ECHO}]{{0,9}})?{ECHO}[\"*:]{{0,3}}"
        ),
        drop(rf"(?is)\b{ASKER} ?: ?{ECHO}.*|{ECHO}"),
    ),
    when(
        r"(?i)assistant|user|human|model|system|question|q ?:",
        drop(rf"(?im)\A\s{{0,20}}{ANSWERER}"),
        drop(r"(?is)\A\s{0,20}(?:question|q) ?:.*?(?=\b(?:answer|a) ?:)(?:a ?:)?"),
        # A base model goes on to invent the next turn.
        replace(
            rf"(?is)\A(\s{{0,20}}\S.*?)(?:\n ?{ASKER} ?:|\s(?-i:Question|USER|User|Human|Q) ?:).*", r"\1"
        ),
    ),
    replace(" {2,}", " "),
    replace(r" ?\n[ \n]*", "\n"),
    drop(r"\A\s|\s\Z"),
]

JSON_STRING = r'"(?:[^"\\]|\\.){0,4000}"'
ANSWER_KEY = r"(?:final|correct|short|best)?[_ ]?answer"
VALUE_KEY = (
    r"(?:value|result|response|output|prediction|count|total|number|reading|time|choice|option|letter"
    r"|label|colou?r|side|shape)"
)
ASIDE_KEY = (
    r"(?:reason|expla|justif|rationale|evidence|thought|analys|descri|note|confiden|certain|probab|score"
    r"|alternat|range|scale|min\b|max|bbox|box|point|coord)\w{0,20}"
)
BRACED = r"\{((?:[^{}]|\{(?:[^{}]|\{[^{}]{0,80}\}){0,80}\}){0,200})\}"


def boxes(template: str) -> list[Step]:
    """Rewrite each way of boxing an answer. The template gets the content as group 1."""
    return [
        when(
            r"\\",
            replace(r"\\(?:text|textbf|textrm|texttt|mathrm|mathbf|operatorname) ?\{([^{}]{0,200})\}", r"\1"),
            replace(rf"\\(?:boxed|fbox) ?{BRACED}", template),
        ),
        when(
            "<",
            replace(r"<\|begin_of_box\|>([^<]{0,2000})<\|end_of_box\|>", template),
            replace(
                r"(?i)<(?:final_answer|answer|conclusion)>\s?([^<]{0,2000}?)\s?(?:</\w{1,20}>|\Z)", template
            ),
        ),
    ]


# For the kinds that read a value out of prose. Afterwards every explicit answer is a line "answer: ...".
MARKUP = [
    when(
        r"[^ -~\n]",
        replace("[‘’ʼ]", "'"),
        replace("[“”„]", '"'),
        replace("[−‐‑]|(?<![0-9] )(?<![0-9])–(?=[0-9])", "-"),
        replace("(?<=[0-9]) ?– ?(?=[0-9])", "-"),
        replace(" ?[–—] ?", " - "),
        replace("[。！]", ". "),
        replace("[⟦⟧▲▼¿¬※‼¦]", " "),
    ),
    *boxes("\nanswer: \\1\n"),
    when(
        r"[\"'] ?:",
        replace(rf"(?i)[\"']{ASIDE_KEY}[\"'] ?: ?(?:{JSON_STRING}|\[[^\]]{{0,400}}\]|[-0-9.]+)", "\n"),
        replace(rf"(?i)[\"']{ANSWER_KEY}[\"'] ?:\s?", "\nanswer: "),
        replace(rf"(?i)[\"']{VALUE_KEY}[\"'] ?:\s?", "\nresult: "),
    ),
    when(
        r"[\\$]",
        replace(r"\\[dt]?frac\{([0-9]{1,9})\}\{([0-9]{1,9})\}", r" \1/\2"),
        replace(r"\{,\}", ","),
        replace(r"\^\{?\\circ\}?", "°"),
        replace(r"\\(?:times|cdot)\b", "×"),
        replace(r"\\approx\b", "≈"),
        replace(r"\\n\b", "\n"),
        drop(r"\\[()\[\]!]|\$|\\(?=[%\"])"),
        replace(r"\\(?:[,;: ]|quad)", " "),
    ),
    when(
        r"[`#<*_>•-]",
        replace(r"```[a-z]{0,12}(?=\n)|```|<br ?/?>", "\n"),
        replace(r"</?(?:b|strong)>|(?<!\w)__|__(?!\w)", "**"),
        drop(r"</?[A-Za-z][a-z_]{0,20}>|`|(?m:^ ?(?:#{1,6}|>|[-*•]) )"),
        replace(r"(?<![\w*])[*_]([^*_\n ][^*_\n]{0,80})[*_](?![\w*])", r"\1"),
    ),
    # The number of an item in a list is not an answer.
    when(
        r"(?m)^\W{0,3}1[.)] .{1,400}\n(?s:.{0,4000}?)^\W{0,3}2[.)]",
        drop(r"(?m)^\*{0,2}[0-9]{1,2}[.)](?: |$)"),
    ),
]

LOWER = [
    fold(),
    replace(LONG_MIDDLE, "\\1\n\\2"),
    replace(" {2,}", " "),
    replace(r" ?\n[ \n]*", "\n"),
    drop(r"\A | \Z"),
    replace(r"\bcan ?not\b", "can't"),
    # A question that the model repeats, or puts to itself or to the user, answers nothing.
    when(
        r"\?",
        drop(
            r"(?m)(?:^|(?<=[.!?:] ))[\"*]{0,3}"
            + words("how what which where is are does do did can would was were has have")
            + r"[^.!?\n]{8,300}\?"
        ),
    ),
    when(
        "confiden|sure|certain|step|[0-9]%",
        drop(r"\bconfidence(?: level| score)?(?: is| of)?\W{1,5}[0-9.]{1,5}%?|\bstep [0-9]{1,2}\b"),
        drop(r"\b[0-9]{1,3}% (?:sure|certain|confiden)"),
    ),
]

# The first sentence of the prompt that asks something, or else all of it, folded.
QUESTION = [
    fold("prompt", out="question"),
    when(
        r"\?",
        keep_first(r"(?:\A|(?<=[.!] )|(?<=\n))((?:[^.!?\n]|\.(?! )){1,400})\?", "question", "question"),
        source="question",
    ),
]
