"""Hiding credentials in text that ctxfold copies.

An agent has to quote code exactly in order to edit it, so code that only mentions a token or a password is left alone.
A credential is known by its own shape, or by being the literal value of a name that ends in a word such as `password`.
That name may be a variable's, a field's, an option's, a column's or a label's in markup.
The less the syntax says that a value is a literal, the more random it has to look.

Redaction runs on all tool output, so a pattern either looks a bounded way ahead or consumes what it has looked at.
"""

import re
from collections.abc import Iterator
from enum import Enum

from .._core.cache import caching_words
from .._core.data import well_formed
from .._core.errors import call_setting
from .._settings.groups import ContentSettings
from .escapes import with_plain_punctuation, without_colours
from .secret_columns import cells_under
from .shortening import Excerpts, Range

REDACTED = "[redacted]"
_LONGEST = 300_000  # Characters of one text that are looked at.
_LONGEST_NAME, _SHORTEST_VALUE, _LONGEST_VALUE = 60, 6, 200  # A longer value is judged by its start.


class _Sort(Enum):
    """What a name says about its value."""

    PASSWORD = "password"  # A person chose the value, so it may look like anything.
    SECRET = "secret"  # The value is usually generated, but may be the name under which a secret is stored.
    TOKEN = "token"  # Lexers, tokenizers and pages of results have tokens too.
    KEY = "key"  # Most keys are those of a map, a table or a cache.


def _with_clues(*patterns: tuple[str, str]) -> list[tuple[str, re.Pattern[str]]]:
    """A clue is text that a pattern cannot match without. Very short and long clues are quickest to find."""
    return [(clue, re.compile(pattern)) for clue, pattern in patterns]


def _opening_a_word(start: str, word: str = r"[\w-]") -> str:
    r"""A pattern for a start that no `word` runs into. An escape such as `\n` or `%3D` is no word."""
    escapes = (r"\\[nrt]", r"\\u[0-9a-fA-F]{4}", "%[0-9A-F]{2}")
    return f"{start}(?:(?<!{word}{start})|{'|'.join(f'(?<={escape}{start})' for escape in escapes)})"


# In each of these shapes, the group is the secret.
_KEY_SHAPES = _with_clues(
    (
        "PRIVATE KEY",
        # Code that parses keys has the first line too, but no encoded body after it.
        r"(?s)(-----BEGIN [A-Z ]{0,20}PRIVATE KEY-----"
        r"(?=(?:\s|\\[rn]){1,20}+[A-Za-z0-9+/]{16}|.{0,200}?(?<![A-Za-z0-9+/])[A-Za-z0-9+/]{40})"
        r".*?(?:-----END [A-Z ]{0,20}PRIVATE KEY-----|\Z))",
    ),
    ("I", rf"({_opening_a_word('A[KS]IA', '[A-Za-z0-9]{4}')}[A-Z0-9]{{16}})"),
    ("z", r"(AIza[\w-]{30,})"),
    (".eyJ", rf"({_opening_a_word('eyJ')}[\w-]{{8,}}+\.eyJ[\w-]{{8,}}+\.[\w-]{{8,}})"),
)
# Identifiers and placeholders can have these shapes too, as `sk_test_helpers` does.
_LIKELY_SHAPES = _with_clues(
    (
        "k",
        f"({_opening_a_word('sk[-_]')}"
        r"(?:(?:live|test|ant|proj)[-_][\w-]{8,}|(?=[\w-]{0,99}\d)[\w-]{20,}|[A-Za-z]{20,}))",
    ),
    ("g", r"(g(?:h[pousr]_[A-Za-z0-9]{20,}|ithub_pat_\w{20,}|lpat-[\w-]{20,}))"),
    ("x", r"(xox[abeprs]-[\w-]{10,})"),
    ("_", r"(hf_[A-Za-z0-9]{30,})"),
    ("B", r"B(?:earer|asic) ((?=[\w.+/~-]{0,99}[\d=])[\w.+/~=-]{16,})"),
    (
        "uthorization",
        r"""uthorization\\?["']?: ?\\?["']?(?:[A-Za-z]++ )?+((?=\S{0,99}\d)[\w.+/~=-]{16,}+)(?![(\[]| \w)""",
    ),
)
# A password that is known by its place: in SQL, in a URL, after a user's name in an option, or in a client's option.
_PLACED_PASSWORDS = _with_clues(
    ("PASSWORD '", r"PASSWORD '([^'\s]++)'"),
    ("IDENTIFIED ", r"IDENTIFIED (?:WITH \w++ )?BY '([^'\s]++)'"),
    ("-[ RECORD ", r"(?m)^\w{0,30}?password ++\| (\S++)$"),
    ("@", r"""://[^\s:/@"'`\[]{0,64}:([^\s/@"'`{<]{1,128})@"""),
    ("curl", r"""curl\b(?:.|\\\n){0,500}?\s(?:-[a-zA-Z]*[uU] ?|--(?:proxy-)?user[ =])["']?[^\s:"']{0,64}:([^\s"']+)"""),
)
# These are looked for only in a text that has such an option at all.
_SHORT_OPTION = re.compile(r"-(?<= -)[apPw]")
_CLIENTS_PASSWORDS = _with_clues(
    ("sshpass", r"""sshpass -p ?["']?([^\s"']+)"""),
    ("redis-cli", r"""redis-cli\b[^\n|;&]{0,500}? -a ["']?([^\s"']+)"""),
    ("zip ", r"""zip [^\n|;&]{0,500}?(?<= )-P ["']?([^\s"']+)"""),
    ("ldap", r"""ldap[a-z]{1,8}+ [^\n|;&]{0,500}?(?<= )-w ["']?([^\s"']+)"""),
    ("mysql", r"""mysql\w{0,20}+[^\n|;&]{0,500}? -p["']?([^\s"']+)"""),
)
# A short option says little by its letter, unless it follows the one that names a user, as in `-u ann -p …`.
_AFTER_USER = re.compile(r""" -[uU] ?[^\s-]\S{0,64}+(?: [^\s|;&]{1,99}+){0,4}? -[pPw] ["']?([^\s"'-][^\s"']*+)""")
# Any option with the word in its name, as in `-storepass …` or `-passin pass:…`.
_PASS_OPTION = re.compile(r"""pass[a-z]{0,3}+ (?:pass:)?["']?([^\s"'-][^\s"']{0,200}+)""")
_PORTS = re.compile(r"[\d.:-]+(?:/\w+)?")

# Names are matched in lower case, with `?` for all but ASCII. The first group is what follows the word in its name.
# The second matches if no value is assigned, but the name may be an option's or a column's.
_ENDING = r"""(\w{0,30}+)(?:(?=\\{0,3}["']?\]?(?:[ \t]{0,30}+[:=]| string =))|((?<![a-z]s))(?=\\?["'`]?(?:%s)))"""
_OF_PASSWORD = _ENDING % r"[ ,;\t|\r\n\])<>*]|\\[rnt]"
_OF_GENERATED = (
    _ENDING
    % r"""[,;\t|][\\"\w]|[\r\n]|\\[rnt]|(?<=["'`])[,\])]|\) (?i:values)| [ |?v]|[<>*]|(?:,? ["']?)[\w+/=.-]{16}"""
)
_NAMES = _with_clues(
    ("pass", "pass(?:wor[dt]|wd|phrase|(?<=_pass))" + _OF_PASSWORD),
    ("pwd", r"pwd(?:(?<=[_;,|\t]pwd)|(?<=, pwd)|(?<=[`(\[]pwd)(?=[,`\]]))" + _OF_PASSWORD),
    ("secret", "secret" + _OF_GENERATED),
    ("token", "token" + _OF_GENERATED),
    ("credential", "credentials?" + _OF_GENERATED),
    ("key", "key(?:(?<=[a-z_-]key)|(?<=api key)|(?<=access key|secret key)|(?<=private key))" + _OF_GENERATED),
)
_VALUE_IS_APART = re.compile(r"""\\?["']: ?[\[{]| ?: ?(?:[^\s<}]{0,200}+(?: ?<|\})|[*|>])""")
_OPTION = re.compile(r"(?<![\w-])--?[\w-]*$")
_ARGUMENT = re.compile(r"""(?: +|\n|["'], ?(?=["']))(?:\\?(["'])([^"'\n]{1,200}?)\\?\1|([^\s"'`;|&-][^\s"'`]*+))""")
_COMMAND_GOES_ON = re.compile(r" *+(?:$|\n|\\\n| -|[|&>\"'])|(?<= )-")
_COLUMN = re.compile(
    r"(?:(pass(?:wor[dt]|wd|phrase)|(?<![a-z])(?:pass|pwd))"
    r"|secret|token|(?:api|access|secret|private)[ _-]?key)(?:_?\d)?$"
)
_NO_VALUE = re.compile(
    r"""(?i).{0,3}|null|none|true|false|varchar|" ?[+.].*[+.] ?\""""
    r"|[$#]?\{+[\w.:-]+\}+|\$[a-z_]+|\$\([\w.]+\)|%[a-z_]+%|@[a-z_.]+@"  # A variable of a template.
)
_VARIANT = re.compile(r"_?(?:v?\d+|base|value)?")  # Endings that leave a name's meaning as it is, as in `API_KEY_2`.
_SECRET_KEY = re.compile(r"(?:api|access|secret|private|auth|signing|encryption|master)[_-]?$")
_NAME_CHARACTERS = "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789_-"

_ASSIGNMENT = re.compile(
    rf"""
    \\{{0,3}}["']?\]?  # A quote has three backslashes in JSON that is twice inside a string.
    (?P<operator> (?::\ ?[\w&'\[\]|\ ]{{1,30}}?|\ string)\ =\ (?=["'])  # With a type, as in `token: str = "..."`.
      | [\ \t]{{0,30}}+ (?: := | => | =(?![=~]) | :(?!:) ) [\ \t]{{0,30}}+ )
    (?: b?(?P<quote>\\{{0,3}}["']|`) (?P<quoted>(?:(?!(?P=quote)).)*+) (?P=quote)(?!\w)
      | (?P<bare>[^\s"'`\\,;&]{{1,{_LONGEST_VALUE}}}+) )
    """,
    re.VERBOSE,
)
_WHOLE_VALUE = re.compile(r"""(?:(?!</)[^\s"'`\\,;&])*+""")
_WHOLE_WORD = re.compile(r"""[^\s"'`\\,;&]*(?:[,;&](?![\w-]{1,40}=)[^\s"'`\\,;&]+)*""")
_CODE_FOLLOWS = re.compile(r"[,;]| {1,4}(?:[-+*/%|&?=<>{}]|(?:if|or|and|as)\b)")
_TOKEN = re.compile(r"[\w.+/=~|:-]*", re.ASCII)

_PLACEHOLDER = re.compile(
    r"""
    ^[<\[{(] | ^\$(?:[A-Z_]+\d?|[a-z_]+\d?|[a-z]+(?:[A-Z][a-z]+)+|\d)(?!\w) | ^%\w+%$ | ^__\w+__$ | ^@\w+@$
    | \$[{(] | \{[\w.\[\]:!\ -]*\} | \{\{ | <[\w\ -]+> | %\(\w+\)s | (?<![A-Za-z\d])%[sdvq](?![A-Za-z\d])
    | \*\*\* | \.\.\. | … | (?i:(?<![a-z\d])(?:x{3,}|your)(?![a-z\d])) | ^\W+$
    """,
    re.VERBOSE,
)
_LOCATION = re.compile(r"(?:~|\.\.?)?/[a-z.][\w.-]*(?:/|$)|[A-Z]:\\|\w+://|arn:")
# A call, an index, a member, a type's parameters, a name with a sigil, or a product.
_EXPRESSION = re.compile(
    r"[-+*!@:$]*[^\W\d]\w*(?:[?!]?[(\[{<]|(?:[?!]?\.|::|->)[$#]?[^\W\d])|(?:[*!@:$]+|\d+\*<?)[A-Za-z_]+\W*$"
)
_MAIL_ADDRESS = re.compile(r"[\w.+-]++@[a-z\d-]++(?:\.[a-z]{2,}+)++")
_TYPE = re.compile(r"(?:string|number|boolean|object|unknown|undefined|required|optional)\??")
_SECRET_WORD = re.compile(r"pass(?:word|wd|phrase)?|pwd?|secret|token|credentials?|(?:api)?key", re.IGNORECASE)

_RUN = re.compile(r"[A-Za-z0-9]{12,}")
_HEX = re.compile(r"(?=.*\d)(?=.*[a-f])[\da-f-]{16,}", re.IGNORECASE)
_PIECE = re.compile(r"[A-Z]?[a-z]+|[A-Z]+(?![a-z])|\d+")
# The numbers that names have: sizes, versions, and a digit between words, as in `uint32`, `key_v2` and `oauth2Client`.
_NUMBER_IN_NAME = re.compile(
    r"(?<=[A-Za-z])(?:8|16|32|64|128|256|509|512|\d(?=[_.-]|[A-Z][a-z]{2}))(?![a-z\d])|(?<=[_.-])[vV]?\d(?![A-Za-z\d])"
)
_PAGE_OR_COLOUR = re.compile(r"[a-z\d]+(?:[_./:-][a-z\d]+)+|#[\dA-Fa-f]+")
_LONGEST_WORD = 15


def redacted(text: str, settings: ContentSettings) -> str:
    """Text that may be copied into a checkpoint or a stub, or sent to a summarizer."""
    if len(text) > _LONGEST:
        text = Excerpts(text)(_LONGEST)
    text = hide_credentials(text)
    if settings.redact:
        text = call_setting("redact", settings.redact, text)
    return well_formed(text)


@caching_words(1 << 12)  # Paths and commands come again and again.
def hide_credentials(text: str) -> str:
    """Replace whatever looks like a key, a token or a password."""
    # Colours and escapes may stand between a name and its value, so a text with a credential loses them.
    for reading in dict.fromkeys([with_plain_punctuation(without_colours(text)), text]):
        if spans := [*_shaped_secrets(reading), *_named_secrets(reading)]:
            return _without(spans, reading)
    return text


def _without(spans: list[Range], text: str) -> str:
    pieces, at = [], 0
    for start, end in sorted(spans):
        if start >= at:
            pieces += [text[at:start], REDACTED]
        at = max(at, end)
    return "".join([*pieces, text[at:]])


def _shaped_secrets(text: str) -> Iterator[Range]:
    """The credentials that need no name to be known."""
    for clue, shape in _KEY_SHAPES:
        if clue in text:
            for match in shape.finditer(text):
                yield match.span(1)
    for clue, shape in _LIKELY_SHAPES:
        if clue in text:
            for match in shape.finditer(text):
                if _is_key(match[1][:_LONGEST_VALUE]):
                    yield match.span(1)
    has_options = _SHORT_OPTION.search(text) is not None
    for clue, place in _PLACED_PASSWORDS + _CLIENTS_PASSWORDS if has_options else _PLACED_PASSWORDS:
        if clue in text:
            for match in place.finditer(text):
                if not _PLACEHOLDER.search(match[1][:_LONGEST_VALUE]) and not _is_label(match[1]):
                    yield match.span(1)
    for match in _PASS_OPTION.finditer(text):
        if _OPTION.search(text[max(0, match.start() - 30) : match.start()]) and _is_unlike_a_name(match[1]):
            yield match.span(1)
    if has_options:
        for match in _AFTER_USER.finditer(text):
            if not _PORTS.fullmatch(match[1]) and _is_unlike_a_name(match[1]):
                yield match.span(1)


def _is_key(value: str) -> bool:
    return not _is_words(value) and not _PLACEHOLDER.search(value.rstrip("."))


def _named_secrets(text: str) -> Iterator[Range]:
    """The values that are given to names such as `password`."""
    lowered = text.encode("ascii", "replace").lower().decode()  # Unlike `str.lower`, this moves nothing.
    columns = []
    for clue, pattern in _NAMES:
        at = 0
        while word := pattern.search(lowered, at):
            at = word.end()
            if word[2] is None:
                span = _secret_after(text, word, clue)
                if not span and _VALUE_IS_APART.match(text, word.end()):
                    columns.append(word.start())
            elif len(word[1]) > 2:
                continue
            elif not (span := _argument_after(text, word, clue)):
                columns.append(word.start())
            if span:
                yield span
                at = span[1]
    if columns:
        cells = cells_under(text, sorted(columns), _is_secret_column)
        yield from (cell[:2] for cell in cells if _is_secret_cell(text[cell.start : cell.end], *cell[2:]))


def _argument_after(text: str, word: re.Match[str], clue: str) -> Range | None:
    """Where the value of an option such as `--password` is, if it is an argument of its own."""
    opening = text[max(0, word.start() - 30) : word.start()]
    if word[1] or "-" not in opening or not (option := _OPTION.search(opening)) or option[0].startswith("--no-"):
        return None
    if not (argument := _ARGUMENT.match(text, word.end())):
        return None
    group = 2 if argument[1] else 3
    value = argument[group][:_LONGEST_VALUE]
    if _sort(clue, option[0].lower()) is not _Sort.PASSWORD:
        found = _sort(clue, option[0].lower()) is not _Sort.KEY and _looks_random(value) and _is_literal(value)
    elif argument[1] or _COMMAND_GOES_ON.match(text, argument.end()):
        found = _is_literal(value) and len(value) >= _SHORTEST_VALUE
    else:
        found = _is_unlike_a_name(value)  # A sentence about the option goes on with a word.
    return argument.span(group) if found else None


def _is_secret_column(name: str) -> bool:
    return len(name) <= _LONGEST_NAME and name.count(" ") < 2 and bool(_COLUMN.search(name.lower()))


def _is_secret_cell(value: str, name: str, is_sure: bool) -> bool:
    value, column = value[:_LONGEST_VALUE], _COLUMN.search(name.lower())
    if not (column and column[1]) or column[0] == "pass":  # A column named `pass` may hold the results of tests.
        return " " not in value and _looks_random(value) and _is_literal(value) and not _EXPRESSION.match(value)
    if is_sure:
        return not (_NO_VALUE.fullmatch(value) or _TYPE.fullmatch(value) or not value.strip("*•") or value == name)
    return _is_unlike_a_name(value) and not (_EXPRESSION.match(value) or _MAIL_ADDRESS.fullmatch(value))


def _is_literal(value: str) -> bool:
    return not (_PLACEHOLDER.search(value) or _LOCATION.match(value) or _TYPE.fullmatch(value) or _is_label(value))


def _is_unlike_a_name(value: str) -> bool:
    """Whether a value that only its place marks as a password could not as well be a word or an identifier."""
    value = value[:_LONGEST_VALUE]
    is_mixed = _mixes_in_digits(value, _Sort.PASSWORD) or _looks_random(value) or re.search(r"\w[@#$%^!]\w", value)
    return len(value) >= _SHORTEST_VALUE and " " not in value and bool(is_mixed) and _is_literal(value)


def _secret_after(text: str, word: re.Match[str], clue: str) -> Range | None:
    """Where the value is that follows a name with this word in it, if that value is a credential."""
    ends_name = _VARIANT.fullmatch(word[1]) is not None
    if not ends_name and not text[word.start() : word.end()].isupper():
        return None
    assignment = _ASSIGNMENT.match(text, word.end())
    if assignment is None:
        return None
    group = "bare"
    if assignment["quote"]:
        group = "quoted"
    start, end = assignment.span(group)
    value_end = min(end, start + _LONGEST_VALUE)
    is_variable = assignment["operator"] == "=" and text[word.start() : word.end()].isupper()
    if is_variable and group == "bare" and clue in ("pass", "pwd"):
        value_end = _end_of(_WHOLE_WORD, text, start, start + _LONGEST_VALUE)
    value = text[start:value_end]
    if len(value) < _SHORTEST_VALUE or _LOCATION.match(value):
        return None

    opening = text[max(0, word.start() - _LONGEST_NAME) : word.start()]
    before = opening.rstrip(_NAME_CHARACTERS)
    qualifier = opening[len(before) :]
    name = qualifier + text[word.start() : word.end()]
    if before.rstrip("\"' ").endswith("?") and assignment["operator"].strip() == ":":
        return None  # The name and the value are the two branches of a conditional expression.
    # An environment variable, a flag, or a parameter of a URL or a connection string.
    is_parameter = name.startswith("--") or before.endswith(("?", "&", ";"))
    is_setting = is_variable or (is_parameter and assignment["operator"] == "=")
    sort = _sort(clue, qualifier.lower())

    if not ends_name:
        # `API_TOKEN_STAGING` holds a token and `TOKEN_LIMIT` does not. Only the value tells them apart.
        found = is_setting and not name.endswith("_ID") and value.isalnum() and _looks_random(value)
    elif assignment["quote"]:
        found = _is_quoted_secret(value, name, sort, assignment["operator"], is_setting)
    else:
        found = _is_bare_secret(value, name, sort, assignment, is_setting)
    if not found or _PLACEHOLDER.search(value):  # The slowest test comes last.
        return None
    if assignment["quote"]:
        return start, end
    # A variable's value may have any punctuation in it. Elsewhere, punctuation is the syntax around the value.
    extent = _WHOLE_VALUE
    if is_variable:
        extent = _WHOLE_WORD
    end = _end_of(extent, text, start, len(text))
    return start, start + len(text[start:end].rstrip(")]}"))


def _sort(clue: str, qualifier: str) -> _Sort:
    if clue in ("pass", "pwd"):
        return _Sort.PASSWORD
    if "public" in qualifier or (clue == "key" and not _SECRET_KEY.search(qualifier)):
        return _Sort.KEY
    if clue in ("token", "credential"):
        return _Sort.TOKEN
    return _Sort.SECRET


def _end_of(pattern: re.Pattern[str], text: str, start: int, limit: int) -> int:
    if match := pattern.match(text, start, limit):
        return match.end()
    return start


def _is_quoted_secret(value: str, name: str, sort: _Sort, operator: str, is_setting: bool) -> bool:
    if sort is _Sort.KEY:
        return _is_generated_key(value, name, is_setting)
    if " " in value:
        # After a colon, several words are nearly always a message or a description.
        is_phrase = sort is _Sort.PASSWORD and operator.strip() == "=" and value[0].isalnum()
        return is_phrase and not _SECRET_WORD.search(value) and not value.endswith((" ", ".", ":"))
    if _looks_random(value):
        return True
    if value[0] in "\"'+,.)" or _TYPE.fullmatch(value):
        return False  # What looked like the opening quote closed a string, as in `"password="+typed+"&"`.
    if is_setting:
        return not _repeats(value, name)
    if sort is _Sort.PASSWORD:
        return not _is_label(value)
    return _mixes_in_digits(value, sort)


def _is_bare_secret(value: str, name: str, sort: _Sort, assignment: re.Match[str], is_setting: bool) -> bool:
    """Whether an unquoted value is a credential: such a value is a literal in configuration, but not in code."""
    token = value[: _end_of(_TOKEN, value, 0, len(value))]
    is_called = value.startswith(("(", "[", "<"), len(token))
    if not is_setting and token.endswith(("Key", "Token", "Secret", "Password")):
        return False  # The names of ciphers look random, as in `Ed25519PrivateKey`.
    if sort is _Sort.KEY:
        return not is_called and _is_generated_key(token, name, is_setting)
    if not is_called and _looks_random(token):
        return True
    if is_setting and value == token and _mixes_in_digits(value, sort) and not _is_label(value):
        return True  # A dot in such a value is no member access.
    if _EXPRESSION.match(value) or _TYPE.fullmatch(value) or value.endswith((")", "]", "}", ":")):
        return False
    if not any(map(str.isalpha, value)):
        return sort is _Sort.PASSWORD and value.isdigit() and assignment["operator"] in ("=", ": ")
    text, end = assignment.string, assignment.end()
    if is_setting:
        is_argument = text.startswith((", ", ",\n", ",\r"), end) and _is_words(value)
        return not is_argument and not _repeats(value, name)
    if _CODE_FOLLOWS.match(text, end) or _is_label(value):
        return False
    if name.isupper() and assignment["operator"] == ": " and value.isalpha() and value.islower():
        return sort is _Sort.PASSWORD  # An environment variable in YAML. A type would have a capital.
    if sort is _Sort.PASSWORD and re.search(r"\w[@#$%^*!]", value.removesuffix("!")):
        return True
    return _mixes_in_digits(value, sort)


def _is_generated_key(value: str, name: str, is_setting: bool) -> bool:
    """Whether the value of a name such as `STRIPE_KEY` is a credential, and not a path or a compound key."""
    if "pub" in name.lower():
        return False
    if is_setting and value.isalnum() and len(value) >= _SHORTEST_VALUE and not value.isdigit():
        return not _is_words(value)
    return bool(re.fullmatch(r"(?:base64:)?[\w+/=-]{16,}", value)) and _looks_random(value)


def _looks_random(value: str) -> bool:
    """Whether a value looks generated. Names are made of words; generated text keeps changing case and has digits."""
    if value.startswith("0x") and len(value) < 64:
        return False  # A number or an address. A private key in this notation is longer.
    if _HEX.fullmatch(value):
        return True
    for run in _RUN.findall(value):
        pieces = _PIECE.findall(run)
        in_words = sum(len(piece) for piece in pieces if len(piece) > 3 and piece[1:].islower())
        if len(run) <= 3 * len(pieces) and in_words <= 0.6 * len(run) and not _is_words(run):
            return True
        if len(run) >= 20 and not run.isdigit() and not _is_words(run):
            return True
    return False


def _is_words(value: str) -> bool:
    """Whether a value reads as an identifier, in any of the usual styles."""
    pieces = _PIECE.findall(_NUMBER_IN_NAME.sub("_", value))
    if any(piece.isdigit() or len(piece) > _LONGEST_WORD for piece in pieces):
        return False
    return sum(map(len, pieces)) >= 3 * len(pieces)


def _mixes_in_digits(value: str, sort: _Sort) -> bool:
    """Whether a value has letters, and digits that a name would not have."""
    if sort is _Sort.TOKEN and _PAGE_OR_COLOUR.fullmatch(value):
        return False
    has_digits = any(map(str.isdigit, _NUMBER_IN_NAME.sub("_", value)))
    return has_digits and any(map(str.isalpha, value)) and "\\" not in value


def _is_label(value: str) -> bool:
    """Whether a value names a secret instead of being one, as `DB_PASSWORD`, `new-password` and `password2` do."""
    if not re.fullmatch(r"[A-Za-z_.:/-]+\d?", value):
        return False
    return any(map(_SECRET_WORD.fullmatch, _PIECE.findall(value)))


def _repeats(value: str, name: str) -> bool:
    """Whether a value only says the name again, as in `API_KEY=api_key`."""
    letters = re.sub(r"[_-]", "", value.lower())
    return re.sub(r"[_-]", "", name.lower()).endswith(letters)
