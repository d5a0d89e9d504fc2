"""The main text of an HTML page, as Markdown with its headings, links, lists and tables."""

import re
from collections.abc import Iterator
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from selectolax.lexbor import LexborNode

_OPENING = re.compile(
    r"(?im)^[\s\ufeff]{0,40}(?:<\?xml[^>]*>\s*)?<(?:!doctype html|!--|html|head|body|div|main|article|table)"
)
_LONGEST_PREAMBLE = 2000  # Characters, such as the headers of a response.
_TAG = re.compile(
    r"<(/?)(div|span|ul|ol|dl|table|section|article|blockquote|b|i|em|strong|font|svg|g|center)[\s>]", re.I
)
_DEEPEST = 2000
_NO_TEXT = "script, style, template, noscript, svg, iframe, select, [hidden], [aria-hidden=true]"
_NAVIGATION = "nav, [role=navigation], [role=banner], [role=contentinfo], body > header, body > footer, body > aside"
_BLOCKS = set(
    re.findall(
        r"\w+",
        "p div section article main header footer aside ul ol dl dt dd table caption blockquote figure figcaption form "
        "br hr details summary address fieldset",
    )
)
_LONGEST_ROW = 2000  # Characters. A table with longer rows is only layout.
_MOST_COLUMNS = 50  # For which spans are followed. Without a limit, a small page could make a great many empty cells.
_SPACES = re.compile(r"\s+")
_CODE_LINE = "\0"  # Opens a line whose indentation matters. The parser leaves none in a page's text.


def page_text(text: str) -> str | None:
    """A page's main text, or None if the text is not HTML, is nested too deeply, or has nothing to read."""
    opening = _OPENING.search(text, 0, _LONGEST_PREAMBLE)
    if opening is None or "```" in text[: opening.start()] or not _is_markup(text, opening[0]):
        return None
    from selectolax.lexbor import LexborHTMLParser

    page = LexborHTMLParser(text[opening.start() :].lstrip("\ufeff"))
    title = page.css_first("head > title")
    main = page.body and _main_part(page.body)
    try:
        written = _markdown(main) if main else ""
    except RecursionError:
        return None
    body = "\n".join(filter(None, map(_tidied, written.split("\n"))))
    if not body:
        return None
    name = " ".join(title.text().split()) if title else ""
    return "\n".join(filter(None, (text[: opening.start()].strip(), name and f"Title: {name}", body)))


def _tidied(line: str) -> str:
    """A line of code as it is, and any other with single spaces. An empty line, item or heading gives nothing."""
    if line.startswith(_CODE_LINE):
        return line.replace(_CODE_LINE, "") if line[1:].strip(" ") else ""
    line = " ".join(line.split())
    return line.replace(_CODE_LINE, "") if line.strip("-# ") else ""


def _is_markup(text: str, opening: str) -> bool:
    """Whether a text is HTML that is shallow enough to parse. The parser's time grows with the square of the depth."""
    is_document = opening.lower().endswith("html")
    # Markdown may open with a comment or a centred logo.
    if not is_document and text.count("</") < max(len(text) // 300, text.count("\n") // 4):
        return False
    depth = 0
    for tag in _TAG.finditer(text):
        depth = max(0, depth - 1) if tag[1] else depth + 1
        if depth > _DEEPEST:
            return False
    return True


def _main_part(body: "LexborNode") -> "LexborNode":
    """What the page marks as its main part, unless most of the text lies elsewhere."""
    for node in reversed(body.css(f"{_NO_TEXT}, {_NAVIGATION}")):
        node.decompose(recursive=False)
    size = len(body.text(strip=True))
    for selector in ("main, [role=main]", "article"):
        found = body.css(selector)
        if len(found) == 1 and 4 * len(found[0].text(strip=True)) >= size:
            return found[0]
    return body


def _markdown(node: "LexborNode") -> str:
    tag = node.tag or ""
    if node.is_text_node:
        return _SPACES.sub(" ", node.text_content or "")
    if tag == "pre":
        return "\n".join(["\n```", *(_CODE_LINE + line for line in node.text().strip("\n").split("\n")), "```\n"])
    if tag == "img":
        return _SPACES.sub(" ", f" {node.attributes.get('alt') or ''} ")
    if tag in ("thead", "tbody", "tfoot"):
        return "".join(f"\n{row}\n" for row in _rows(node))
    inner = "".join([_markdown(child) for child in node.iter(include_text=True)])
    if tag == "a":
        target = _SPACES.sub("", node.attributes.get("href") or "")
        if target.startswith("#") and inner.strip() in ("¶", "#", "§"):  # A heading's link to itself.
            return ""
        if inner.strip() and target and not target.startswith(("#", "javascript:", "data:")):
            link = f"[{' '.join(inner.split()).strip('# ')}]({target})"
            return f"\n{link}\n" if "\n" in inner else link
    if re.fullmatch("h[1-6]", tag):
        return f"\n{'#' * int(tag[1])} {' '.join(inner.split())}\n"
    if tag == "li":
        return f"\n- {inner.strip()}\n"
    if tag in _BLOCKS:
        return f"\n{inner}\n"
    if tag in ("sup", "sub") and inner.strip().lstrip("+-−–")[:1].isdigit():  # Unmarked, 10 to the 3 would be 103.
        return f"{'^' if tag == 'sup' else '_'}{inner}"
    if tag in ("del", "s"):  # An old price must not pass for the price.
        return f"~~{inner}~~"
    return f" {inner} " if tag in ("button", "label") else inner


def _rows(group: "LexborNode") -> Iterator[str]:
    """The rows of a table's head, body or foot. A place that is blank or spanned has an empty cell, so none shifts."""
    spanned_until: dict[int, int] = {}  # For each column, the first row that no earlier cell reaches into.
    for number, row in enumerate(child for child in group.iter() if child.tag == "tr"):
        parts = [(child, _markdown(child)) for child in row.iter(include_text=True)]
        inner = "".join(text for _, text in parts)
        cells: list[str] = []
        for cell, text in parts:
            if cell.tag in ("td", "th"):
                while spanned_until.get(len(cells), 0) > number:
                    cells.append("")
                columns = range(len(cells), min(len(cells) + _span(cell, "colspan"), _MOST_COLUMNS))
                spanned_until |= dict.fromkeys(columns, number + _span(cell, "rowspan"))
                cells.append(" ".join(text.split()))
        is_layout = "\n#" in inner or len(inner) >= _LONGEST_ROW
        yield inner if is_layout or not any(cells) else " | ".join(cells)


def _span(cell: "LexborNode", attribute: str) -> int:
    written = (cell.attributes.get(attribute) or "").strip()[:9]
    return int(written) if written.isdecimal() else 1
