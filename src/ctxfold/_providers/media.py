"""What an image, a sound, a video or a document costs. Providers price them by their extent, not by their bytes."""

import logging
import re
from base64 import b64decode, b64encode
from io import BytesIO
from math import ceil
from typing import NamedTuple

from msgspec.structs import replace

from .._core.cache import Cache
from .._core.data import Json, Path
from .._core.history import Attachment, Image, Part
from .models import Provider

_PATCH, _LONGEST_SIDE, _MOST_TOKENS = 28, 2576, 4784  # Claude's rule, which is the dearest of the common ones.
_LEAST_TOKENS = 260  # Other providers charge for a whole tile.
_UNSEEN_IMAGE, _UNSEEN_FILE = 1600, 3000
_HEADER = 1 << 18  # Characters of base64 in which to find an image's size, which a photograph's metadata can precede.
# For a file whose extent cannot be read.
_BYTES_A_PAGE, _BYTES_A_SECOND = 30_000, {"audio": 4000, "video": 125_000}

_SORTS = ("image", "audio", "video")
_DATA_KEYS = ("data", "base64", "bytes", "blob", "file_data")
_MIME_KEYS = ("media_type", "mime_type", "mimeType", "mediaType")
_DATA_URL = re.compile(r"data:(\w+)/([\w.+-]+)(?:;[\w=.-]+)*;base64,")
_SIGNATURES = {"png": rb"\x89PNG", "jpeg": rb"\xff\xd8\xff", "gif": rb"GIF8", "webp": rb"(?s)RIFF....WEBP"}
_BASE64 = re.compile(r"[\w+/=\r\n-]+", re.ASCII)

# pypdf logs what it mends in a damaged file. With no handler at all, Python would print that.
logging.getLogger("pypdf").addHandler(logging.NullHandler())


class _Price(NamedTuple):
    usual: int
    least: int


_prices: Cache[_Price] = Cache(1000)  # A system prompt's media are read on every request.


def part(path: Path, sort: str, data: object) -> Part:
    """The part for some media. `data` is bytes, base64 or a data URL; anything else means that it is held elsewhere."""
    return holding(Part("media", path, name=sort), [_attachment(sort, data)])


def holding(part: Part, attachments: list[Attachment]) -> Part:
    """A part with these media in it."""
    if not attachments:
        return part
    return replace(
        part,
        attachments=tuple(attachments),
        extra_bytes=part.extra_bytes + sum(len(attachment.data) for attachment in attachments),
        images=sum(attachment.sort == "image" for attachment in attachments),
    )


def in_block(block: Json, path: Path) -> Part | None:
    """The part for a block of an unknown type, if it is media. Counted as text, it would look enormous."""
    for holder in (block, *(value for value in block.values() if isinstance(value, dict))):
        for key in holder:
            if found := in_field(holder, key, str(block.get("type"))):
                return part(path, *found)
    return None


def in_field(holder: Json, key: str, label: str) -> Attachment | None:
    """The media that a field holds, if it does. `label` has the types and keys that lead to the holder."""
    value = holder[key]
    if isinstance(value, str) and (url := _DATA_URL.match(value)):
        return _attachment(url[1], value)
    if key not in _DATA_KEYS or holder.get("type") == "text" or holder.get("source_type") == "text":
        return None
    if not (isinstance(value, bytes) or (isinstance(value, str) and _BASE64.fullmatch(value[:200]))):
        return None
    mime = next((str(holder[name]) for name in _MIME_KEYS if holder.get(name)), "")
    if sort := mime.partition("/")[0] or next((s for s in (*_SORTS, "document", "file") if s in label), None):
        return _attachment(sort, value)
    return None


def image_in(inline: str) -> Image | None:
    """The image in some base64 or a data URL. Its bytes give the type, since a provider refuses a wrong one."""
    data = _decode(inline)
    if name := _image_type(data):
        return Image(f"image/{name}", b64encode(data).decode())
    return None


def tokens_of(image: Image) -> int:
    """What an image costs."""
    return _image_tokens(_decode(image.data[:_HEADER]))


def priced(part: Part, provider: Provider) -> Part:
    """A part with the price of its media."""
    if not part.attachments:
        return part
    prices = [_price(attachment, provider) for attachment in part.attachments]
    usual, least = sum(price.usual for price in prices), sum(price.least for price in prices)
    return replace(part, extra_tokens=part.extra_tokens + usual, doubt=max(0, usual - least))


def _attachment(sort: str, data: object) -> Attachment:
    if isinstance(data, bytes):
        data = b64encode(data).decode()
    inline = data if isinstance(data, str) and not re.match(r"\w+://", data) else ""
    # Gateways take any file where an image or a document is expected, so the file's own type decides.
    if (url := _DATA_URL.match(inline)) and (url[1] in _SORTS or url[2] == "pdf"):
        sort = url[1]
    return Attachment(sort if sort in _SORTS else "document", inline)


def _price(attachment: Attachment, provider: Provider) -> _Price:
    sort, inline = attachment
    if sort == "image":
        tokens = _image_tokens(_decode(inline[:_HEADER]))
        return _Price(tokens, tokens)
    key = sort, hash(inline), len(inline), provider
    if known := _prices.get(key):
        return known
    data = _decode(inline)
    if not data:
        price = _Price(_UNSEEN_FILE, _LEAST_TOKENS)
    elif sort == "document":
        price = _document_price(data, provider)
    else:
        price = _recording_price(data, sort, provider)
    _prices.put(key, price)
    return price


def _decode(inline: str) -> bytes:
    """The bytes of some base64 or a data URL, which may be cut off anywhere."""
    encoded = "".join(inline[inline.find(",", 0, 200) + 1 :].split())
    if len(encoded) % 4 == 1:  # A character alone is less than a byte, and the decoder would refuse all for it.
        encoded = encoded[:-1]
    try:
        return b64decode(encoded + "==", "-_")
    except ValueError:
        return b""


def _document_price(data: bytes, provider: Provider) -> _Price:
    if b"%PDF-" not in data[:1024]:
        is_text = b"\0" not in data[:1024]
        return _Price(len(data) // 2, len(data) // 6 if is_text else _LEAST_TOKENS)
    if pages := _pages(data):
        return _Price(pages * provider.page, pages * provider.least_page)
    return _Price(ceil(len(data) / _BYTES_A_PAGE) * provider.page, _LEAST_TOKENS)


def _pages(pdf: bytes) -> int:
    from pypdf import PdfReader

    try:
        return len(PdfReader(BytesIO(pdf)).pages)
    except Exception:  # A damaged file raises errors of many kinds. A provider may still read the pages that it has.
        return len(re.findall(rb"/Type\s*/Page\b", pdf))


def _recording_price(data: bytes, sort: str, provider: Provider) -> _Price:
    from tinytag import TinyTag, TinyTagException

    try:
        seconds = TinyTag.get(file_obj=BytesIO(data), tags=False).duration
    except TinyTagException:
        seconds = None
    rate = provider.audio if sort == "audio" else provider.video
    tokens = ceil(rate * (seconds or len(data) / _BYTES_A_SECOND[sort]))
    if seconds and sort == "audio":
        return _Price(tokens, tokens)
    return _Price(tokens, _LEAST_TOKENS)  # A request can ask for a part of a video, or for fewer frames.


def _image_type(data: bytes) -> str | None:
    return next((name for name, signature in _SIGNATURES.items() if re.match(signature, data)), None)


def _image_tokens(data: bytes) -> int:
    import imagesize  # Importing it loads urllib, which is slow.

    if not _image_type(data):  # How a provider would scale an image of another type, such as SVG, is not known.
        return _UNSEEN_IMAGE
    width, height = imagesize.get(BytesIO(data), exif_rotation=False)
    if width <= 0 or height <= 0:
        return _UNSEEN_IMAGE
    side = _PATCH * max(1, max(width, height) / _LONGEST_SIDE)
    patches: int = ceil(width / side) * ceil(height / side)
    return max(_LEAST_TOKENS, min(_MOST_TOKENS, patches))
