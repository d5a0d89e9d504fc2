"""What a user's turn does: agree, only carry on, or call the work off.

Only its words can tell that, and these lists know few languages. So none of them is needed for a turn to stay.
"""

import re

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
