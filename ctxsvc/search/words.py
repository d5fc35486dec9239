"""The words of a request or a document, and how much each says about its subject."""

import re
import unicodedata

from ctxsvc._core.words import folded_words, parts, written_words
from ctxsvc.search.stems import stem

# A library is too small a sample to show that these are common, so they are listed.
_SMALL_TALK = frozenset(
    """
    again ah all also am another anything aren because before being both bye cheers cool didn doesn
    don each else even ever few fine give going good goodbye got great hello help here hey hi hmm
    isn just kindly know let like look looking looks many may maybe might more most much must need
    nice no nope not now off oh ok okay once only other out over own perfect please really same some
    something sorry still such sure tell than thank thanks then through too try up very want well
    while yeah yep yes yet
    """.split()  # noqa: SIM905
)
_EVERYDAY = frozenset(
    map(
        stem,
        """
        able access add after ahead allow already always answer anyone around ask assist available
        back base best better between bring call case certain change check come consider continue
        create current day detail different done down during easy enough every everything example
        explain fast feel find first follow full get happen hope idea important include
        information interest keep kind large last latest leave little long lot main make mean mind
        never new next number offer old one open option part particular people place point possible
        problem provide put question quick read real recent recommend regarding relate request right
        run say see seem set show since small someone specific start stop suggest take thing think
        time today tool top turn two type under understand use various way whether wish within
        without wonder work write wrong
        """.split(),  # noqa: SIM905
    )
)

# Here "go" is not the language. A pattern that begins with its letter is searched for faster.
_GO_ON = re.compile(r"[Gg](?<!\w.)(?i:o (?:on|ahead|back|for|through|to|with))\b")


def spaced(name: str) -> str:
    """A name such as `pdf_tools/ChatOCR` as separate words."""
    return " ".join(part for word in written_words(name) for part in parts(word))


def words(text: str) -> list[str]:
    """In lower case. `GitHub` gives itself and its parts, and unspaced scripts give pairs."""
    return folded_words(_GO_ON.sub("", unicodedata.normalize("NFKC", text)))


def subject_stem(word: str) -> str:
    """Empty for a word that says nothing of a subject."""
    return "" if word in _SMALL_TALK else stem(word)


def telling_words(text: str) -> list[str]:
    """The words that name its subject, each once."""
    stems = {word: subject_stem(word) for word in words(text)}
    return [word for word, word_stem in stems.items() if word_stem and not is_everyday(word_stem)]


def is_everyday(word_stem: str) -> bool:
    return word_stem in _EVERYDAY or word_stem.isdigit()
