"""A page's visible lines, and what is known of each that tells main text from the rest."""

from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from gramline.cleaning.html.tree import Runs, Tree, unescaped
from gramline.cleaning.lines import Lines, hash_strings, repeats, rewrite
from gramline.core.arrays import Array, BoolArray, Float64Array, Int32Array, lists_from

# Words in an element's class, id or role that say what it is for.
_HINTS = {
    "menu": r"nav|navbar|navigation|\w*menu\w*|breadcrumbs?|pagination|pager|toolbar|toc|skip",
    "footer": r"\w*footer\w*|contentinfo|copyright|legal|disclaimer|colophon",
    "header": r"header|masthead|banner|topbar",
    "sidebar": r"\w*sidebar\w*|aside|complementary|rail|side",
    "consent": r"cookies?|cookie(bar|banner|notice|consent|law|bot)\w*|consent|gdpr|onetrust|cmplz",
    "notice": r"modal|popup|dialog|overlay|drawer|alert|tooltip|dropdown",
    "promotion": r"ads?|advert\w*|sponsor\w*|promo\w*|newsletter|subscri\w+|signup|login|cta|form",
    "sharing": r"share|sharing|social|follow|like|actions?|controls|buttons?|btn",
    "related": r"\w*related\w*|recommend\w*|popular|trending|recent|latest|teaser|next|prev",
    "comments": r"comments?|commentlist|respond|reply|disqus|reviews?|testimonials?",
    "byline": r"author\w*|byline|bio|meta\w*|date|tags?|caption|credit|signature|user\w*|profile",
    "content": r"article|articlebody|entry|post|story|prose|markdown|richtext|rte|description"
    r"|message|cooked|wysiwyg",
}
_HINT_TAGS = {
    "menu": "nav menu",
    "footer": "footer address",
    "header": "header",
    "sidebar": "aside",
    "notice": "dialog",
    "promotion": "form label",
    "sharing": "button",
    "byline": "figcaption time",
    "content": "article",
}
_SURELY_NOT_MAIN = ("menu", "sidebar", "notice", "related", "comments")
_NOT_SHOWN = r" hidden=|display: ?none|visibility: ?hidden"
_HIDDEN = _NOT_SHOWN + r'|aria-hidden="true"|[" ](hidden|hide)[" ]'
_FOR_SCREEN_READERS = r"sr-only|screen-reader|visually-?hidden|mw-editsection|headerlink"
_SHORT_LINE_BYTES = 40  # Only what a line has beyond this counts as prose.
_LARGE_BYTES = 1500
MOSTLY_LINKS = 0.6  # Of a line.


class PageLines(NamedTuple):
    lines: Lines
    blocks: Int32Array  # The element that each is in.
    sizes: Float64Array
    link_sizes: Float64Array


def _matching(strings: pa.DictionaryArray, pattern: str) -> BoolArray:
    matches = np.asarray(pc.match_substring_regex(strings.dictionary, pattern))
    return np.asarray(matches[strings.indices.to_numpy()])


def visible_lines(tree: Tree, runs: Runs, page_count: int) -> PageLines:
    attributes = pc.dictionary_encode(tree.attributes)
    # A hidden block is often an answer that a click unfolds, so it is only a hint.
    hidden = _matching(attributes, _NOT_SHOWN) & tree.is_inline()
    unseen = tree.within(hidden | _matching(attributes, _FOR_SCREEN_READERS))
    sizes = pc.binary_length(runs.texts).to_numpy()
    seen = ~unseen[runs.elements]
    starts = np.flatnonzero(np.diff(runs.lines[seen], prepend=-1))
    texts = pc.binary_join(lists_from(runs.texts.filter(seen), np.append(starts, seen.sum())), "")
    in_links = sizes * tree.within(tree.has_tag("a button"))[runs.elements]
    link_sizes, blocks = np.add.reduceat(in_links[seen], starts), runs.blocks[seen][starts]

    filled = np.asarray(pc.match_substring_regex(texts, r"[^\s\pZ\x{200b}-\x{200f}\x{feff}]"))
    texts, link_sizes, blocks = texts.filter(filled), link_sizes[filled], blocks[filled]
    tidy = rewrite(texts, "  ", lambda some: pc.replace_substring_regex(some, "  +", " "))
    preformatted = tree.within(tree.has_tag("pre"))[blocks]
    texts = pc.if_else(preformatted, pc.utf8_trim(texts, "\n"), pc.utf8_trim_whitespace(tidy))
    texts = rewrite(texts, "&", unescaped)
    sizes = pc.binary_length(texts).to_numpy().astype(np.float64)
    lines = Lines(texts, tree.pages[blocks].astype(np.int64), page_count)
    return PageLines(lines, blocks, sizes, np.minimum(link_sizes, sizes))


def _hints(tree: Tree, has_text: BoolArray) -> dict[str, BoolArray]:
    attributes = pc.dictionary_encode(pc.if_else(has_text, tree.attributes, ""))
    words = pc.replace_substring_regex(attributes.dictionary, r' (style|aria-\w+)="[^"]*"', "")
    words = pc.ascii_lower(pc.replace_substring_regex(words, "([a-z])([A-Z])", r"\1 \2"))
    words = pa.DictionaryArray.from_arrays(
        attributes.indices, pc.replace_substring(words, "_", " ")
    )
    hints = {
        name: _matching(words, rf"\b({pattern})\b") | tree.has_tag(_HINT_TAGS.get(name, "none"))
        for name, pattern in _HINTS.items()
    }
    return hints | {"hidden": _matching(attributes, _HIDDEN)}


def features(tree: Tree, page: PageLines) -> tuple[dict[str, Array], BoolArray]:
    """Numbers for each line, and which lines the markup plainly puts outside the main text.

    None depends on the language of the text, or on the other pages of the batch.
    """
    lines, blocks, sizes, link_sizes = page
    roots = np.flatnonzero(tree.parents == np.arange(len(tree.parents)))[tree.pages]

    def share_of_page(values: Array) -> Float64Array:
        totals = tree.totals(blocks, values)
        return np.asarray(totals / np.maximum(totals[roots], 1))

    def page_has(chosen: BoolArray) -> BoolArray:
        return (lines.per_row(chosen) > 0)[lines.rows]

    element_sizes = tree.totals(blocks, sizes)
    hints = _hints(tree, element_sizes > 0)
    prose = np.maximum(sizes - 2 * link_sizes - _SHORT_LINE_BYTES, 0) + 1
    prose_share = share_of_page(prose)
    # A wrapper around the main text often has a class such as "with-sidebar", which is no hint.
    landmarks = np.flatnonzero(tree.has_tag("h1 main article"))
    has_landmark = tree.totals(landmarks, np.ones(len(landmarks))) > 0
    is_large = has_landmark | (element_sizes > _LARGE_BYTES) | (prose_share > 0.95)
    is_wrapper = (prose_share > 0.5) & is_large
    found: dict[str, Array] = {
        name: tree.within(hinted if name == "content" else hinted & ~is_wrapper)[blocks]
        for name, hinted in hints.items()
    }
    frame = tree.within(tree.has_tag("nav footer aside noscript") & ~is_wrapper)[blocks]
    frame |= found.pop("consent") | found.pop("footer")
    mostly_links = link_sizes > MOSTLY_LINKS * sizes
    frame |= mostly_links & (found["menu"] | found["sidebar"] | found["sharing"])
    found["large_comments"] = tree.within(hints["comments"] & is_wrapper)[blocks]
    surely_not = np.logical_or.reduce([found[name] for name in _SURELY_NOT_MAIN])
    prose = np.where(frame | surely_not, 0, prose)

    # The main text is usually in one element, which holds most of the prose.
    prose_share = share_of_page(prose)
    for least in (0.35, 0.6, 0.8, 0.95):
        holds = (prose_share > least) & ~tree.has_tag("p pre")
        holds_deeper = np.bincount(
            tree.parents, holds & (roots != np.arange(len(roots))), len(roots)
        )
        found[f"in_holder_of_{round(least * 100)}"] = tree.within(holds & (holds_deeper == 0))[
            blocks
        ]
    for name, chosen in (("main", tree.has_tag("main")), ("content", hints["content"])):
        inside = tree.within(chosen & (prose_share > 0.4))[blocks]
        found[f"outside_{name}"] = page_has(inside) & ~inside
    found["grandparent_share"] = np.sqrt(prose_share[tree.parents[tree.parents[blocks]]])

    link_density = tree.totals(blocks, link_sizes) / np.maximum(element_sizes, 1)
    found["links"] = link_sizes / sizes
    found["parent_links"] = link_density[tree.parents[blocks]]
    found["grandparent_links"] = link_density[tree.parents[tree.parents[blocks]]]
    found["size"] = np.log(np.minimum(sizes, 600) / _SHORT_LINE_BYTES)
    found["sentence"] = np.asarray(
        pc.match_substring_regex(lines.texts, r"[.!?:。！？।؟][\"”»)]?$")
    )
    found["cut_off"] = np.asarray(pc.match_substring_regex(lines.texts, r"(\.\.\.|…)\]?.{0,12}$"))
    found["repeated"] = repeats(hash_strings(lines.texts), lines.rows)
    for name, tags in {
        "title": "h1",
        "heading": "h2 h3 h4",
        "paragraph": "p",
        "item": "li dd dt",
        "table_or_code": "table pre",
    }.items():
        found[name] = tree.within(tree.has_tag(tags))[blocks]

    def before(values: Array) -> Float64Array:
        """The sum over the earlier lines of the page."""
        earlier = np.cumsum(values) - values
        return np.asarray(earlier - earlier[np.searchsorted(lines.rows, lines.rows)], np.float64)

    found["before_title"] = page_has(found["title"]) & (
        before(found["title"]) + found["title"] == 0
    )
    position = before(prose) / np.maximum(lines.per_row(prose), 1)[lines.rows]
    found["position"] = position
    found["at_start"], found["at_end"] = position < 0.01, position > 0.97
    found["page_prose"] = np.log(lines.per_row(prose) / 1000 + 0.1)[lines.rows]
    return found, frame
