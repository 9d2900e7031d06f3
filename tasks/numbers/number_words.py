"""The words that the number reader knows, and those that it knows to doubt."""

from collections.abc import Iterable, Iterator

SCALES = {"thousand": 10**3, "million": 10**6, "billion": 10**9, "trillion": 10**12}
SCALE_WORDS = SCALES | {"dozen": 12, "hundred": 100, "lakh": 10**5, "crore": 10**7}
SCALE_WORDS |= {"quadrillion": 10**15}
ABBREVIATIONS = {"mn": 10**6, "mln": 10**6, "mio": 10**6, "bn": 10**9, "bln": 10**9, "trn": 10**12}
# Each of these is also the symbol of a unit.
SYMBOLS = {"k": 10**3, "m": 10**6, "mm": 10**6, "b": 10**9, "t": 10**12, "tn": 10**12}
SYMBOL_UNITS = {"k": "kelvin", "m": "met(?:er|re)", "mm": "millimet", "b": "byte", "t": "ton"}
SYMBOL_UNITS |= {"tn": "ton"}


def _any_of(words: str | Iterable[str]) -> str:
    return f"(?:{'|'.join(words.split() if isinstance(words, str) else words)})"


def _typos(word: str) -> Iterator[str]:
    """Patterns for the word with a letter added, dropped or changed, or with two swapped."""
    for i in range(len(word)):
        yield f"{word[:i]}[a-z]?{word[i + 1 :]}"
        yield f"{word[:i]}[a-z]{word[i:]}"
        yield word[:i] + word[i : i + 2][::-1] + word[i + 2 :]


SCALE_WORD, ABBREVIATION, SYMBOL = map(_any_of, (SCALE_WORDS, ABBREVIATIONS, SYMBOLS))
# These may be written onto a number, as in "20km".
UNIT = _any_of(
    """g kg mg lbs? oz km cm mm nm mi ft in yds? mph kph kmh kmph ml gal ha sq ms secs? mins? hrs?
    yrs? yo hz [kmg]hz [kmg]wh? [kmgt]b kcal cal kj hp psi rpm bpm db ppm ppl pct usd eur gbp ish
    feet foot inch(?:es)? miles? (?:kilo)?met(?:er|re)s? kms pounds? tons? years? months? days?
    hours? percent people dollars? ad ce m(?=[²³^])"""
)
# Any other word of up to three letters may be an abbreviation of a scale.
SHORT_WORD = _any_of(
    """a i an as at by if is it no of on or so to up us we he me my do be the and are but for had
    has her his its not now our per she was who why yes yet you all any can did due new old out own
    too how let see say via ago lol idk men day ton key car bar cat dog egg cup leg air sea oil
    gas red big c f g h l s v w cu au ly deg"""
)
COUNTED = _any_of("people persons inhabitants residents citizens users dollars euros pounds usd")
MEASURED = _any_of("tall high long deep wide away above below across thick")
MONTH = _any_of(
    """jan(?:uary)? feb(?:ruary)? mar(?:ch)? apr(?:il)? may june? july? aug(?:ust)?
    sept?(?:ember)? oct(?:ober)? nov(?:ember)? dec(?:ember)?"""
)
_FOREIGN = """tausend hundert duizend honderd tusen tuhat tysiecy tys tisic ezer mille mila cento
    ciento cientos ribu juta miliar milyar milliard lac lacs arab nghin trieu"""
_SPELT_OUT = """zero two three four five six seven eight nine ten tens eleven twelve thirteen
    fourteen fifteen sixteen seventeen eighteen nineteen twenty thirty fou?rty fifty sixty seventy
    eighty ninety half halves quarters? twice double triple squared cubed sqrt root factorial minus
    negative mil mill mils mrd bil tril thou thous thsd bce?"""
# Anywhere in a text, these make its digits only part of a number.
NUMBER_WORD = _any_of(
    [
        *(f"{typo}s?" for word in (*SCALES, "hundred") for typo in _typos(word)),
        f"{SCALE_WORD}(?:th)?s?",
        "[a-z]{1,8}illions?",
        r"one(?! of\b)",
        "(?:a|an) (?:third|fourth|fifth|sixth|eighth|tenth)",
        "(?:third|fourth|fifth|sixth|seventh|eighth|ninth|tenth)s",
        *ABBREVIATIONS,
        _any_of(_SPELT_OUT),
    ]
)
_NEXT = f"""{_FOREIGN} grand score gross myriad point third fourth fifth sixth seventh eighth ninth
    tenth plus below century centuries oclock noon midnight something odd googol mega giga"""
# Right after a number, so do these, and whatever starts as a scale word does in some language.
DOUBTFUL = _any_of(
    [
        *_NEXT.split(),
        NUMBER_WORD,
        MONTH,
        "(?!mile|milli(?:met|lit|gr|sec)|milit|millenn|milk)(?:m|b|tr)[iy]+l[a-z]*",
        "(?:m|b|tr)[iyl]{2,}[oa][a-z]{0,3}",
        r"(?:th?ou?[sz](?!e\b|s\b)|th[ao]?u[sz]|hund|hunn|lakh|cror)[a-z]*",
        "o+",
    ]
)
# A model's token may hold only the start of such a word.
DOUBTFUL_START = _any_of(
    sorted({word[:n] for word in (*SCALE_WORDS, *_NEXT.split()) for n in range(4, len(word))})
)
