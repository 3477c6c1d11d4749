"""Words for the steps of a path, which keep only the keys and names that are known to be harmless.

A masked step carries a mark after a NUL, by which censuses tell it from its neighbours. It is never shown.
"""

from __future__ import annotations

from .classes import name_of

_LONGEST_KEY = 32
_LONGEST_NAME = 64
_LONGEST_WORD = 16
_MOST_DIGITS = 4
_SEPARATORS = str.maketrans("_-./ ", "     ")
# The words of training, as in lib/base/known_words.cc.
_WORDS = (
    " "
    "acc accuracy act action activation actor adam adamw advantage agent all alpha anchor attention attn "
    "auc audio auto aux avg backbone backward base batch best beta bf bias bleu block bn box buffer cache "
    "caption cell center checkpoint ckpt class cls config conv cosine cost count cpu critic cuda curve "
    "data dataset decode default delta dense depth dev device dim disc distance doc done dropout edge ema "
    "embed embedding encode entropy entry env episode epoch error eval event example expert fake fc "
    "feature file final first float fold forward fp frame full function game gamma gate gen generator "
    "goal gpu grad gradient graph group head hidden history id idx image img index info input int item "
    "iter kept kernel key kl label large last latent layer length level linear list load log logit loss "
    "lr mae map mask max mean memory meta metadata metric min mlp mode model module momentum mse mu name "
    "net next node noise none norm normal num obs optim optimizer other out output param past patch "
    "perplexity phase pixel point policy pool pos ppl precision pred prediction prob proj prompt query "
    "queue rank rate raw real recall record ref relu replay result return reward rollout rouge row run "
    "sample scale scheduler score second segment sentence seq sgd shape shard sigma size small source "
    "split src stage stand stat state std step student sum summary support target task teacher temp "
    "tensor test text tgt time token top total trace train trajectory transition trial type update user "
    "val valid validation value var video walk weight wer window word worker "
)
_SECRET_WORDS = {"key", "apikey", "token", "secret", "password", "passwd", "pwd", "passphrase", "pin"}
_SECRET_WORDS |= {"credential", "cred", "auth", "authorization", "bearer", "cookie", "session", "login"}


def _words(part: str) -> list[str]:
    """'Conv2dLSTMCell' gives Conv, 2, d, LSTM and Cell."""
    words: list[str] = []
    for before, letter, after in zip(" " + part, part, part[1:] + " "):
        is_capital = letter.isupper() and (before.islower() or after.islower())
        if not words or before.isdigit() != letter.isdigit() or is_capital:
            words.append("")
        words[-1] += letter
    return words


def _is_word(word: str) -> bool:
    return any(
        word.endswith(ending) and f" {word.removesuffix(ending)}{e} " in _WORDS
        for ending in ("", "s", "es", "ed", "er", "ers", "ing")
        for e in ("", "e" * (len(ending) > 1))
    )


def _is_known(key: str) -> bool:
    """A key is data, so each of its words must be a known one, or a small number."""
    if len(key) > _LONGEST_KEY or not key.isascii() or not key.isprintable():
        return False
    parts = [part for part in key.translate(_SEPARATORS).split() if not (len(part) == 1 and part.isalpha())]
    words = [word for part in parts for word in _words(part)]
    numbers = [word for word in words if word.isdigit()]
    return sum(len(number) for number in numbers if len(number) > 2) <= 3 and all(
        word in numbers or _is_word(word.lower()) or (word == "d" and before in numbers)
        for before, word in zip(["", *words], words)
    )


def _is_written(name: str) -> bool:
    """Whether a person could have written it in code. Generated text changes case or has digits too often."""
    if len(name) > _LONGEST_NAME or not name.isprintable() or sum(map(str.isdigit, name)) > _MOST_DIGITS:
        return False
    for part in name.translate(_SEPARATORS).split():
        words = _words(part)
        scraps = sum(len(word) < 3 for word in words)
        if not part.isalnum() or max(map(len, words)) > _LONGEST_WORD or scraps > (3 if len(part) < 6 else 2):
            return False
        if len(part) > _LONGEST_WORD and not part.isalpha():
            return False
    return True


def names_a_secret(text: str) -> bool:
    parts = "".join(letter if letter.isalnum() else " " for letter in shown(text)).split()
    return any(word.lower().removesuffix("s") in _SECRET_WORDS for part in parts for word in _words(part))


def _key_text(key: object) -> str | None:
    if type(key) is str:
        return repr(key) if _is_known(key) else None
    if key is None or type(key) is bool or (type(key) is int and abs(key) < 10**_MOST_DIGITS):
        return repr(key)
    return None


def item_step(key: object, under_a_secret: bool) -> str:
    parts = key if type(key) is tuple and 1 < len(key) <= 4 else (key,)
    texts = [] if under_a_secret else [_key_text(part) or "" for part in parts]
    text = ", ".join(texts)
    if texts and all(texts) and not (len(texts) > 1 and names_a_secret(text)):
        return f"[{text}]"
    return f"[<{name_of(type(key))}>]\0{id(key)}"  # a dict keeps the first object that it was given as a key


def name_step(name: str, prefix: str = ".") -> str:
    """For an attribute or a global, which setattr() may have made from data."""
    if type(name) is str and _is_written("".join(c if c.isascii() else "x" for c in name[:99])):
        return prefix + name
    return f"{prefix}<name>\0{id(name)}"


def shown(step: str) -> str:
    return step.partition("\0")[0]
