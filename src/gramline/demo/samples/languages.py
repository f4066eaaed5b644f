"""Generated rows: short sentences in five languages, put together from lists of phrases."""

import numpy as np
import pyarrow as pa

# For each language: who, does, what, and where or when.
_PHRASES = {
    "en": (
        "my neighbour, the old teacher, our daughter, a young doctor, his brother, the baker, "
        "that woman, the new driver, your friend, a tired farmer",
        "buys, sells, looks for, brings, paints, forgets, washes, finds, carries, needs",
        "a red bicycle, the small table, fresh bread, two heavy boxes, the wooden chair, "
        "some apples, a white shirt, the house keys, an empty bottle, green shoes",
        "every morning, near the station, in the garden, after work, with great care, "
        "behind the church, on Thursday, during the holidays, at the market, before dinner",
    ),
    "de": (
        "mein Nachbar, der alte Lehrer, unsere Tochter, eine junge Ärztin, sein Bruder, "
        "der Bäcker, diese Frau, der neue Fahrer, dein Freund, ein müder Bauer",
        "kauft, verkauft, sucht, bringt, bemalt, vergisst, wäscht, findet, trägt, braucht",
        "ein rotes Fahrrad, den kleinen Tisch, frisches Brot, zwei schwere Kisten, den Holzstuhl, "
        "einige Äpfel, ein weißes Hemd, die Hausschlüssel, eine leere Flasche, grüne Schuhe",
        "jeden Morgen, am Bahnhof, im Garten, nach der Arbeit, mit großer Sorgfalt, "
        "hinter der Kirche, am Donnerstag, während der Ferien, auf dem Markt, vor dem Abendessen",
    ),
    "es": (
        "mi vecino, el viejo maestro, nuestra hija, una joven médica, su hermano, el panadero, "
        "esa mujer, el nuevo conductor, tu amigo, un campesino cansado",
        "compra, vende, busca, trae, pinta, olvida, lava, encuentra, lleva, necesita",
        "una bicicleta roja, la mesa pequeña, pan fresco, dos cajas pesadas, la silla de madera, "
        "unas manzanas, una camisa blanca, las llaves de casa, una botella vacía, zapatos verdes",
        "cada mañana, cerca de la estación, en el jardín, después del trabajo, con mucho cuidado, "
        "detrás de la iglesia, el jueves, durante las vacaciones, en el mercado, antes de cenar",
    ),
    "fr": (
        "mon voisin, le vieux professeur, notre fille, un jeune médecin, son frère, le boulanger, "
        "cette femme, le nouveau chauffeur, ton ami, un paysan fatigué",
        "achète, vend, cherche, apporte, peint, oublie, lave, trouve, porte, voudrait",
        "un vélo rouge, la petite table, du pain frais, deux caisses lourdes, la chaise en bois, "
        "quelques pommes, une chemise blanche, les clés, une bouteille vide, des souliers verts",
        "chaque matin, près de la gare, dans le jardin, après le travail, avec beaucoup de soin, "
        "derrière l'église, le jeudi, pendant les vacances, au marché, avant le dîner",
    ),
    "nl": (
        "mijn buurman, de oude leraar, onze dochter, een jonge arts, zijn broer, de bakker, "
        "die vrouw, de nieuwe chauffeur, jouw vriend, een vermoeide boer",
        "koopt, verkoopt, zoekt, brengt, schildert, vergeet, wast, vindt, draagt, wil",
        "een rode fiets, de kleine tafel, vers brood, twee zware dozen, de houten stoel, "
        "enkele appels, een wit overhemd, de huissleutels, een lege fles, groene schoenen",
        "elke ochtend, bij het station, in de tuin, na het werk, met veel zorg, "
        "achter de kerk, op donderdag, tijdens de vakantie, op de markt, voor het avondeten",
    ),
}
LANGUAGES = tuple(_PHRASES)


def rows(count: int, seed: int = 0) -> pa.Table:
    """One sentence of `text` a row, with its language as `label`."""
    random = np.random.default_rng(seed)
    phrases = np.array([[slot.split(", ") for slot in slots] for slots in _PHRASES.values()])
    languages = random.integers(len(LANGUAGES), size=count)
    picks = random.integers(phrases.shape[2], size=(count, phrases.shape[1]))
    chosen = phrases[languages[:, None], np.arange(phrases.shape[1]), picks]
    texts = [text[0].upper() + text[1:] + "." for text in map(" ".join, chosen.tolist())]
    return pa.table(
        {"text": pa.array(texts, pa.string()), "label": pa.array(LANGUAGES).take(languages)}
    )
