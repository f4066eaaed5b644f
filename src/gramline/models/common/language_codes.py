"""The many ways to name a language, brought to ISO 639-1."""

import re

import pyarrow as pa
import pyarrow.compute as pc

# Codes of ISO 639-3, each with its code in ISO 639-1 or that of the language it is a variety of.
_PAIRS = """
aar:aa abk:ab afr:af aka:ak amh:am ara:ar arb:ar arg:an ary:ar arz:ar asm:as ava:av aym:ay ayr:ay
aze:az azb:az azj:az bak:ba bam:bm bel:be ben:bn bis:bi bod:bo bos:bs bre:br bul:bg cat:ca ces:cs
cha:ch che:ce chv:cv ckb:ku cmn:zh cor:kw cos:co cym:cy dan:da deu:de div:dv dzo:dz ekk:et ell:el
eng:en epo:eo est:et eus:eu ewe:ee fao:fo fas:fa fij:fj fil:tl fin:fi fra:fr fry:fy ful:ff fuv:ff
gaz:om gla:gd gle:ga glg:gl glv:gv grn:gn gug:gn guj:gu hat:ht hau:ha heb:he her:hz hin:hi hrv:hr
hun:hu hye:hy ibo:ig ido:io iku:iu ile:ie ina:ia ind:id isl:is ita:it jav:jv jpn:ja kal:kl kan:kn
kas:ks kat:ka kau:kr kaz:kk khk:mn khm:km kik:ki kin:rw kir:ky kmr:ku knc:kr kom:kv kon:kg kor:ko
kur:ku lao:lo lat:la lav:lv lim:li lin:ln lit:lt ltz:lb lug:lg lvs:lv mah:mh mal:ml mar:mr mkd:mk
mlg:mg mlt:mt mon:mn mri:mi msa:ms mya:my nav:nv nbl:nr nde:nd ndo:ng nep:ne nld:nl nno:nn nob:nb
nor:no npi:ne nya:ny oci:oc ori:or orm:om ory:or oss:os pan:pa pbt:ps pes:fa plt:mg pol:pl por:pt
prs:fa pus:ps que:qu quy:qu roh:rm ron:ro run:rn rus:ru sag:sg san:sa sin:si slk:sk slv:sl sme:se
smo:sm sna:sn snd:sd som:so sot:st spa:es sqi:sq srd:sc srp:sr ssw:ss sun:su swa:sw swe:sv swh:sw
tah:ty tam:ta tat:tt tel:te tgk:tg tgl:tl tha:th tir:ti ton:to tsn:tn tso:ts tuk:tk tur:tr twi:tw
uig:ug ukr:uk urd:ur uzb:uz uzn:uz uzs:uz ven:ve vie:vi vol:vo wln:wa wol:wo wuu:zh xho:xh ydd:yi
yid:yi yor:yo yue:zh zha:za zho:zh zsm:ms zul:zu
"""
_SHORT_CODES = {pair[:3]: pair[4:] for pair in _PAIRS.split()}


def short_code(label: str) -> str:
    """Gives "en" for "eng", "eng_Latn", "EN" or "en-GB". A label that is no code stays."""
    match = re.fullmatch(r"([A-Za-z]{2,3})(?:[_-][A-Za-z0-9]{2,4})*", label)
    if match is None:
        return label
    # With no script after it, "als" is what Wikipedia and fastText call Alemannic.
    return "sq" if label == "als_Latn" else _SHORT_CODES.get(match[1].lower(), match[1].lower())


def short_codes(labels: pa.Array) -> pa.Array:
    encoded = pc.dictionary_encode(labels)
    codes = [short_code(label) for label in encoded.dictionary.to_pylist()]
    return pa.array(codes, pa.string()).take(encoded.indices)
