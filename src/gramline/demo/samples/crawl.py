"""A small WARC file: paragraphs set in web pages, with the clutter and junk of a real crawl."""

from collections.abc import Iterator, Sequence
from html import escape

PARAGRAPHS_ON_PAGE = 6
_PAGE = """<!doctype html><html><head><title>Notes</title></head><body>
<nav><a href="/">Home</a> <a href="/about">About</a> <a href="/shop">Shop</a></nav>
<article>{paragraphs}<p>We hope that you enjoyed these notes, and that you will come again.</p>
</article><footer>All rights reserved.</footer></body></html>"""
_SPAM = "Buy the best watches at the lowest prices today, with free delivery to your door."
_ITALIAN = "Questa pagina è stata spostata, e non sappiamo ancora quando tornerà al suo posto."


def warc(paragraphs: Sequence[str]) -> bytes:
    """Some pages give an address or come twice, and a few are spam or in another language."""
    records = []
    for number, texts in enumerate(_pages(paragraphs)):
        page = _PAGE.format(paragraphs="".join(f"<p>{escape(text)}</p>" for text in texts))
        response = f"HTTP/1.1 200 OK\r\nContent-Type: text/html; charset=utf-8\r\n\r\n{page}"
        head = [
            "WARC/1.1",
            "WARC-Type: response",
            f"WARC-Record-ID: <urn:example:{number}>",
            "WARC-Date: 2026-01-01T00:00:00Z",
            f"WARC-Target-URI: https://notes.example/{number}",
            "Content-Type: application/http; msgtype=response",
            f"Content-Length: {len(response.encode())}",
        ]
        records.append("\r\n".join([*head, "", response, "", ""]))
    return "".join(records).encode()


def _pages(paragraphs: Sequence[str]) -> Iterator[list[str]]:
    prose = [" ".join(text.split()) for text in paragraphs if text.endswith(".")]
    for number, start in enumerate(range(0, len(prose), PARAGRAPHS_ON_PAGE)):
        texts = prose[start : start + PARAGRAPHS_ON_PAGE]
        if number % 5 == 0:
            texts.append(f"Write to author{number}@example.org if any of this is wrong.")
        yield texts
        if number % 10 == 0:
            yield from (texts, [_SPAM] * 12, [f"{_ITALIAN} ({number})"] * 2)
