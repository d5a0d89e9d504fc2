"""What a user's turn does: set a rule, take something back, agree, or call the work off.

Only its words can tell that, and these lists know few languages. So none of them is needed for a turn to stay: they
only decide which turns go last.
"""

import re

_OTHER_LANGUAGES = (
    r"\b(?:nunca|siempre|sempre|jamais|toujours|niemals|immer|никогда|всегда|нельзя)\b"
    r"|不要|不能|不得|不准|不许|不可|别[动改用删碰再]|禁止|严禁|切勿|请勿|必须|必須|务必|一律|始终|永远|总是|一定要|只能|只用|记住|规则|绝不"
    r"|必ず|絶対|ないで|常に|절대|항상|반드시"
)
RULE_WORD = re.compile(
    r"\b(?:never|always|must|do not|don['’]?t|avoid|only (?:use|ever)|make sure|from now on|remember|rules?|forbidden"
    r"|not allowed|under no circumstances|no \w+ without|should(?: not|n['’]t)|ask (?:me )?(?:first|before)"
    rf"|stay away)\b|{_OTHER_LANGUAGES}",
    re.IGNORECASE,
)
# The same words in small talk, where they bind nobody.
_CHATTER = re.compile(
    r"(?:['’](?:m|s|re|ve|ll)|\b(?:am|is|are|was|were|have|has|had|been|will|can|as|it|that|they|he|she))"
    r" (?:always|never)"
    r"|\b(?:always|never) (?:\w+(?:ed|ing)|been|had|thought|knew|felt|saw|seen"
    r"|here|there|a|the|so|great|good|nice|mind)\b"
    r"|\b(?:i|we|they) (?:do not|don['’]?t|remember)\b|\bdon['’]?t (?:worry|hesitate|give up|you|know|think)\b"
    r"|\b(?:it|that|this|you) must (?:be|have|feel)\b|\bmust['’]ve\b|\bremember(?:,| when\b)",
    re.IGNORECASE,
)
_RETRACTION = re.compile(
    r"\b(?:no longer|any ?more|scratch that|disregard|never ?mind|changed my mind|take (?:that|it) back|correction"
    r"|(?:forget|ignore|drop|lift) (?:that|what|about|the|my)|from (?:now|here) on|going forward|nicht mehr|ya no)\b"
    r"|不再|不用再|改[为成用寄]|取消|作废|收回|算了|撤回|やめ|もう.{0,12}ない",
    re.IGNORECASE,
)
_CHANGE = re.compile(
    r"\b(?:actually|instead|stop(?:ped)?|quit|switch(?:ed)?|moved|changed|started|cancell?ed|postponed|update)\b"
    r"|其实|换[了成]|搬|改了|変更|引っ越",
    re.IGNORECASE,
)
_AGREEMENT = re.compile(
    r"\W*(?:(?:y|yes|yeah|yep|yup|ok|okay|sure|agreed?|approved?|lgtm|sounds good|looks good"
    r"|go(?: ahead| for it| on| with)|do (?:it|that|this|both|so)|please do|let['’]?s (?:do|go)"
    r"|proceed|continue|implement|option \w|the (?:first|second|third|last|former|latter)|both|no|nope"
    r"|ja|oui|s[ií]|sim|vale|да|\d)\b|好|可以|行|是的|对|同意|继续|就这|はい|お願い|それで|네)",
    re.IGNORECASE,
)
_CALLS_OFF = re.compile(
    r"\W*(?:(?:no|ok|okay|wait|actually|please)\W+)*(?:(?:stop|cancel|abort|never ?mind|forget"
    r"|drop (?:it|that)|leave (?:it|that)|scrap)\b|停|算了|别做了|取消|やめ|中止)|.*\binstead\W*$",
    re.IGNORECASE,
)
_GOING_ON = re.compile(
    r"\b(?:i (?:see|understand|agree)|(?:i )?(?:don['’]?t|do not) (?:understand|get it|know)|makes? sense|got it"
    r"|(?:tell me|say|explain) more|let me know|(?:(?:can|could) you |i need (?:some |your )?)help(?: me)?|no problem"
    r"|good (?:morning|afternoon|evening|night)|(?:that|it|you)['’](?:s|re)|very much|a lot"
    r"|y|yes|yeah|yep|no|ok|okay|sure|good|great|fine|nice|cool|perfect|thanks?|you|please|and|then|now|next|go|going"
    r"|on|ahead|carry|keep|continue|proceed|do|it|that|so|try|again|done|sounds|looks|lgtm|hi|hello|hey|(?:good)?bye"
    r"|sorry|right|wrong|well|alright|interesting|lovely|awesome|understood|noted|exactly|really|oh|wow|hmm+)\b"
    r"|我?(?:知道|明白|懂)了?|没问题|收到|为什么|详细说说|你好|再见|嗯|继续|好的?|可以|是的|对的?|谢谢你?|请|吧"
    r"|(?:わかり|分かり|(?:了解|承知)(?:いた)?し)ました|了解(?:です)?|なるほど|そうですね|こんにちは"
    r"|(?:もう少し|もっと)?詳しく(?:教えて)?|続けて|続き|ください|お願い(?:します)?|はい|ありがとう(?:ございま(?:す|した))?",
    re.IGNORECASE,
)
_UNSPACED = re.compile("[\u0e00-\u0e7f\u3040-\u30ff\u3400-\u9fff]")
_LOOKED_AT = 4000  # Characters. What is further into a turn is a paste.


def states_rule(text: str) -> bool:
    """Whether a turn tells the agent what it must or must not do, or what always holds."""
    text = text[:_LOOKED_AT]
    return bool(RULE_WORD.search(text) and RULE_WORD.search(_CHATTER.sub(" ", text)))


def retracts(text: str) -> bool:
    """Whether a turn takes back something earlier, perhaps without naming it."""
    return bool(_RETRACTION.search(text, 0, _LOOKED_AT))


def tells_of_change(text: str) -> bool:
    """Whether a turn may correct something earlier."""
    return bool(_CHANGE.search(text, 0, _LOOKED_AT))


def agrees(text: str) -> bool:
    """Whether a turn opens as an answer to a proposal, such as "yes" or "the second"."""
    return bool(_AGREEMENT.match(text))


def only_goes_on(text: str) -> bool:
    """Whether a turn only greets, reacts or says to carry on, and so refers to nothing but the last reply."""
    return len(text) < 100 and not re.search(r"\w", _GOING_ON.sub("", text))


def calls_off(text: str) -> bool:
    """Whether a turn ends the work that is under way."""
    return bool(_CALLS_OFF.match(text[:300]))


def length_in_words(text: str) -> int:
    """About how many words a text has. In scripts without spaces, two characters count as one."""
    text = text[:_LOOKED_AT]
    return len(text.split()) + len(_UNSPACED.findall(text)) // 2
