"""How addresses and account numbers are written, and what only looks like them."""

import ipaddress
import re
from collections.abc import Callable
from itertools import pairwise
from typing import NamedTuple

# Only ASCII counts as a word's edge, since Chinese and Thai put no spaces around a number.
_START = r"(?<![0-9A-Za-z_])(?<![0-9][.,-])"
_GAP = r"[ \u00a0\u202f.\u2010-\u2013-]"
_CONTEXT_CHARACTERS = 30


class Pattern(NamedTuple):
    hint: str  # For RE2, which finds the few lines that are worth a closer look.
    candidate: str
    length: Callable[[re.Match[str]], int]  # How much of a candidate is the real thing, or 0.

    def replacer(self, replacement: str) -> Callable[[str], str]:
        candidate = re.compile(self.candidate)

        def replace(line: str) -> str:
            pieces, copied, at = [], 0, 0
            while match := candidate.search(line, at):
                if length := self.length(match):
                    pieces += [line[copied : match.start()], replacement]
                    copied = at = match.start() + length
                else:
                    at = match.start() + 1  # The real thing may start inside the candidate.
            return "".join([*pieces, line[copied:]])

        return replace


def _follows(match: re.Match[str], pattern: str) -> bool:
    before = match.string[max(0, match.start() - _CONTEXT_CHARACTERS) : match.start()]
    return re.search(f"(?i)(?:{pattern})$", before) is not None


def _digits(text: str) -> str:
    return re.sub(r"[^0-9]", "", text)


_LETTERS = r"0-9A-Za-zÀ-ÖØ-öø-ɏΆ-ӿ"
_AT, _DOT = r"(?:@|＠|%40| ?[\[(](?i:at)[\])] ?)", r"(?:\.| ?[\[(](?i:dot)[\])] ?)"
_EMAIL = (
    rf"(?<![{_LETTERS}_])[{_LETTERS}_](?:[{_LETTERS}_.%+-]|'(?=[A-Za-z])){{0,63}}{_AT}"
    rf"(?:[{_LETTERS}-]{{1,63}}{_DOT}){{1,8}}(?P<ending>[A-Za-zа-я]{{2,24}})"
)
_IMAGE_ENDINGS = ("png", "jpg", "jpeg", "gif", "svg", "webp", "avif")  # As in logo@2x.png.


def _email_length(match: re.Match[str]) -> int:
    return 0 if match["ending"].lower() in _IMAGE_ENDINGS else len(match[0])


_IBAN = (
    r"(?<![0-9A-Za-z])(?:[A-Z]{2}[0-9]{2}(?:[ \u00a0-]?[0-9A-Z]){11,34}"
    r"|[a-z]{2}[0-9]{2}(?: ?[0-9a-z]{4}){2,7}(?: ?[0-9]{1,3})?)(?![0-9A-Za-z])"
)


def _iban_length(match: re.Match[str]) -> int:
    """The longest run of whole groups that leaves 1 when divided by 97 (ISO 13616)."""
    groups = list(re.finditer(r"[0-9A-Za-z]+", match[0]))
    while len(account := "".join(group[0] for group in groups)) >= 15:
        number = "".join(str(int(character, 36)) for character in account[4:] + account[:4])
        if len(account) <= 34 and len(_digits(account)) >= 8 and int(number) % 97 == 1:
            return groups[-1].end()
        groups.pop()
    return 0


_CARD = (
    rf"{_START}(?=[3-6]|2[2-7])(?:[0-9]{{13,19}}|[0-9]{{4}}(?P<gap>{_GAP})"
    r"(?:[0-9]{6}(?P=gap)[0-9]{4,5}|[0-9]{4}(?P=gap)[0-9]{4}(?P=gap)"
    r"(?:[0-9]{4}(?P<extra>(?P=gap)[0-9]{3})?|[0-9]{1,3})))(?![0-9A-Za-z_])(?![.-][0-9])"
)
_NOT_PERSONAL = r"(?:isbn|issn|ean|upc|gtin|doi)(?:-?1[03])?\W{0,3}|[$€£¥₹] ?"


def _card_length(match: re.Match[str]) -> int:
    if _follows(match, _NOT_PERSONAL):
        return 0
    # Three digits after a number of sixteen are more often its security code than part of it.
    for number in (match[0].removesuffix(match["extra"] or ""), match[0]):
        digits = _digits(number)
        # Of the numbers with 13 digits, those that do not start with 4 are bar codes.
        if _passes_luhn(digits) and (len(digits) > 13 or digits[0] == "4"):
            return len(number)
    return 0


def _passes_luhn(digits: str) -> bool:
    doubled = sum(sum(divmod(2 * int(digit), 10)) for digit in digits[-2::-2])
    return (doubled + sum(map(int, digits[::-2]))) % 10 == 0


_IPV4 = r"[0-9]{1,3}(?:\.[0-9]{1,3}){3}"
_IP = (
    rf"(?<![0-9A-Za-z_])(?:[0-9A-Fa-f]{{0,4}}:){{2,7}}(?:{_IPV4}|[0-9A-Fa-f]{{1,4}}|(?<=::))"
    rf"(?![0-9A-Za-z_])|(?<![0-9A-Za-z_])(?<![0-9A-Za-z]\.){_IPV4}(?![0-9A-Za-z_])(?!\.[0-9])"
)
_VERSION_WORDS = (
    r"(?:versi\w+|\bver|\bv|release|build|firmware|update|patch|driver|section|chapter|clause|§"
    r"|версия|версии|版本)\W{0,3}(?:(?:is|to|number) )?|[a-z]/|=="
)
_NETWORK_WORDS = r"(?:\bip|dns|address|server|host|ping|gateway|router|proxy|://|\bfrom\b).*"
_LARGEST_VERSION_PART = 20


def _ip_length(match: re.Match[str]) -> int:
    try:
        address = ipaddress.ip_address(match[0])
    except ValueError:
        return 0
    if address.version == 6:
        # Code has slices such as a[1::2] and names such as Face::add.
        is_address = re.match(r"(?i)(?:[23][0-9a-f]{3}|f[c-f][0-9a-f]{2}|::ffff):", match[0])
        return len(match[0]) if is_address or match[0].count(":") == 7 else 0
    if _follows(match, _VERSION_WORDS):
        return 0
    parts = address.packed
    like_a_version = max(parts[:3]) <= _LARGEST_VERSION_PART and parts[0] != 10
    if like_a_version and len(set(parts)) > 1 and not _follows(match, _NETWORK_WORDS):
        return 0
    return len(match[0])


_PHONE = (
    rf"{_START}(?=(?:[^0-9A-Za-z]{{0,3}}[0-9]){{7}})(?:\(\+?[0-9]{{1,5}}\)|(?:\+ ?)?[0-9]+)"
    rf"(?:(?: ?[/-] ?|{_GAP}|(?<=\))|(?=\())(?:\([0-9]{{1,5}}\)|[0-9]+)){{0,12}}"
)
_PHONE_WORDS = (
    r"(?:phone|\btel|\bfax|mobile?|\bcall|\bcell|whatsapp|hotline|t[eé]l[eé][fp]\w+|\btél"
    r"|\bтел\w*|电话|传真|手机|電話|전화|هاتف|फोन|โทร)(?:\W{1,3}(?:me|us|at|on|is|no|number))*\W{0,4}"
)
_DATE = r"[0-9]{1,2}([./-])[0-9]{1,2}\1(?:19|20)[0-9]{2}\b|(?:19|20)[0-9]{2}([./-])[0-9]{1,2}\2"
_NORTH_AMERICAN = (
    rf"(?:\+?1{_GAP}?)?(?:\([0-9]{{3}}\){_GAP}?[0-9]{{3}}{_GAP}?"
    rf"|[2-9][0-9]{{2}}(?P<gap>{_GAP})[0-9]{{3}}(?P=gap)|[2-9][0-9]{{2}}[ /][0-9]{{3}}-)"
    r"[0-9]{4}(?![0-9])(?![.-][0-9])"
)
_NATIONAL = r"\(?0[1-9]|\([0-9]{2,4}\)|8 ?\([0-9]{3}\)|1[3-9][0-9]-[0-9]{4}-"
_MORE_OF_A_CODE = r"(?<![0-9])[0-9]{1,4} |[0-9][/:]|[a-z][-/]"
_MOST_PHONE_DIGITS = 15


def _phone_length(match: re.Match[str]) -> int:
    """A number is known by its country code, its trunk prefix 0, its shape, or a word before it."""
    text = match[0]
    if len(_digits(text)) < 7 or re.match(_DATE, text) or _follows(match, _NOT_PERSONAL):
        return 0
    if american := re.match(_NORTH_AMERICAN, text):
        return american.end()
    if re.match(r"\(?(?:\+ ?|00)[1-9]", text):
        number = _first_number(text, least=9)
        is_amount = re.fullmatch(r"\+ ?(?:[0-9]+\.[0-9]+|[0-9]{1,3}(?:[ .]000)+)", number)
        is_code = number.isdigit() or _follows(match, "[0-9]:")
        return 0 if is_amount or is_code else len(number)
    if _follows(match, _PHONE_WORDS):
        return len(_first_number(text, least=7))
    if not re.match(_NATIONAL, text) or _follows(match, _MORE_OF_A_CODE):
        return 0
    number = _first_number(text, least=9)
    groups = list(map(int, re.findall(r"[0-9]+", number)))
    counts_up = all(after == before + 1 for before, after in pairwise(groups))
    # Digits with no gaps are as likely to be an order's number.
    return len(number) if len(groups) > 1 and not counts_up and len(_digits(number)) <= 12 else 0


def _first_number(text: str, least: int) -> str:
    """The leading groups of digits that can be one phone number, if they have `least` digits."""
    digits = end = 0
    for group in re.finditer(r"[0-9]+", text):
        another_starts = digits >= 10 and re.match(r" \(?0[1-9]", text[end:])
        if another_starts or digits + len(group[0]) > _MOST_PHONE_DIGITS:
            break
        digits, end = digits + len(group[0]), group.end()
    return text[:end] if digits >= least else ""


# In this order, since a bank number holds what could be a card's or a phone's.
MASKS = {
    "email": Pattern(r"[@＠]|%40|(?i:[\[(]at[\])])", _EMAIL, _email_length),
    "iban": Pattern(r"\b[A-Za-z]{2}\d\d\W?\w{4}\W?\w{4}", _IBAN, _iban_length),
    "card": Pattern(r"(?:\d[^\w\n]?){13}", _CARD, _card_length),
    "ip": Pattern(r"\d\.\d+\.\d+\.\d|[[:xdigit:]]::|::ffff|(?:[[:xdigit:]]+:){7}", _IP, _ip_length),
    "phone": Pattern(
        r"(?:\d[ ()./\x{a0}\x{202f}\x{2010}-\x{2013}-]{0,3}){7}", _PHONE, _phone_length
    ),
}
