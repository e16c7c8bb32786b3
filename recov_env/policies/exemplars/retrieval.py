"""The bank of exemplars, and finding the one whose failure is nearest to an error."""

import functools
import math
import re
from collections import Counter
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Annotated, Any, Literal, NamedTuple, get_args

import numpy as np
from numpy.typing import NDArray
from pydantic import Field

from recov_env._util.errors import encodable, one_of, require
from recov_env._util.schema import Name, Schema
from recov_env.core.classifier import Classifier
from recov_env.core.fault_kinds import FAULTS

VERSION = 1
BUILT_IN_BANK = Path(__file__).with_name("bank.yaml")

FailureClass = Literal[
    "tool_hallucination",
    "argument_hallucination",
    "invalid_invocation",
    "partial_execution",
    "output_hallucination",
    "invalid_intermediate_reasoning",
    "re_entrant_failure",
]
Remedy = Literal["call", "fallback", "wait", "reauth", "inspect", "verify", "give_up"]

Matrix = NDArray[np.float64]
Encoder = Callable[[Sequence[str]], Matrix]  # texts to rows of length 1 at most

_STYLE_WORDS = {"error", "exception", "http", "grpc", "rpc"}  # they say nothing of the cause
_WORD = re.compile(r"[A-Z]?[^\W\d_A-Z]+|[A-Z]+(?![a-z])|\d+")  # splits camelCase too

PARAPHRASES = Path(__file__).with_name("paraphrases.yaml")
MODEL = "intfloat/e5-small-v2"

# Chosen on the development sets of benchmarks/retrieval.py.
_WORDS, _READING = 0.2, 0.25  # their weights in a similarity, where meaning has 1
_RIDGE = 0.2
_THE_SAME = 0.8  # a failure of the bank that is this near in meaning is not put to a vote

_BATCH = 64

Method = Literal["embeddings", "lexical", "hybrid"]

EMBEDDING_MODEL = "sentence-transformers/all-MiniLM-L6-v2"

# Below these, nothing is near. benchmarks/retrieval.py derives them from train wordings alone.
THRESHOLDS = {"embeddings": 0.35, "lexical": 0.15}
_LONGEST_QUERY = 2000  # characters


class Exemplar(Schema):
    """One recovery, with the failures that call for it."""

    failure_class: FailureClass = Field(alias="class")
    fault: Name | None = None  # a label, by which retrieval is scored
    advice: Name
    recovery: Annotated[tuple[Remedy, ...], Field(min_length=1)]
    failures: Annotated[tuple[Name, ...], Field(min_length=1)]


class _Bank(Schema):
    exemplars: Annotated[tuple[Exemplar, ...], Field(min_length=1)]


def load_bank(extension: Path | None = None) -> tuple[Exemplar, ...]:
    """A user's exemplars and then the built-in ones, so that the user's win a tie."""
    paths = filter(None, (extension, BUILT_IN_BANK))
    return tuple(each for path in paths for each in _Bank.read_file(path, VERSION).exemplars)


def plain(text: str) -> str:
    words = [word.lower() for word in _WORD.findall(text)]
    return " ".join([word for word in words if word not in _STYLE_WORDS] or words)


def _terms(text: str) -> set[str]:
    """Words, and their runs of four letters, which match across inflections."""
    words = [f" {word} " for word in text.split()]
    return {*words, *(word[n : n + 4] for word in words for n in range(len(word) - 3))}


def _tf_idf(corpus: Sequence[str]) -> Encoder:
    counts = Counter(term for text in corpus for term in _terms(text))
    columns = {term: column for column, term in enumerate(sorted(counts))}

    def encode(texts: Sequence[str]) -> Matrix:
        rows = np.zeros((len(texts), len(columns)))
        for row, text in zip(rows, texts, strict=True):
            weights = {t: math.log((len(corpus) + 1) / (counts[t] + 0.5)) for t in _terms(text)}
            length = math.sqrt(math.fsum(w * w for w in weights.values()))  # with unknown terms
            for term in weights.keys() & columns.keys():
                row[columns[term]] = weights[term] / length
        return rows

    return encode


@functools.cache
def _embedder(name: str) -> Encoder:
    import torch

    from recov_env.policies.llm.pretrained import load_encoder

    tokenizer, model = load_encoder(name)

    def encode(texts: Sequence[str]) -> Matrix:
        """The mean over tokens, which is how these models were trained."""
        batch = tokenizer(list(texts), padding=True, truncation=True, return_tensors="pt")
        with torch.inference_mode():
            states = model(**batch).last_hidden_state * batch["attention_mask"][..., None]
        return torch.nn.functional.normalize(states.sum(dim=1)).double().numpy()

    return encode


class Paraphrases(Schema):
    failures: dict[Name, tuple[Name, ...]]  # by the advice of their exemplar
    unrelated: tuple[Name, ...]  # texts that report no failure


class _Views(NamedTuple):
    """Three encodings of some texts, each with a row for each text."""

    meaning: Matrix
    words: Matrix
    reading: Matrix


class HybridIndex:
    """Kernel ridge regression from the bank's failures and their paraphrases to the exemplars."""

    def __init__(self, bank: Sequence[Exemplar]) -> None:
        more = Paraphrases.read_file(PARAPHRASES, VERSION)
        self._choices = (*bank, None)
        owned = [(text, n) for n, exemplar in enumerate(bank) for text in exemplar.failures]
        self._in_bank = len(owned)
        # The last with an advice is the built-in one, since a user's exemplars come first.
        for advice, n in {exemplar.advice: n for n, exemplar in enumerate(bank)}.items():
            owned += [(text, n) for text in more.failures.get(advice, ())]
        owned += [(text, len(bank)) for text in more.unrelated]
        texts, self._owners = [text for text, _ in owned], [n for _, n in owned]

        embeddings = _embeddings(texts)
        self._centre = embeddings.mean(axis=0)
        self._tf_idf = _tf_idf([plain(text) for text in texts])
        self._known = self._views(texts, embeddings)
        kernel = self._similarities(self._known) + _RIDGE * np.eye(len(texts))
        self._votes = np.linalg.solve(kernel, np.eye(len(self._choices))[self._owners])
        faults = [(each and each.fault) or n for n, each in enumerate(self._choices)]
        self._same_fault = np.array([[one == other for one in faults] for other in faults])

    def find(self, error: str) -> Exemplar | None:
        """The exemplar for an error, or None if the texts that report no failure win the vote."""
        views = self._views([error], _embeddings([error]))
        nearness = (self._known.meaning[: self._in_bank] @ views.meaning[0]).round(4)
        if nearness.max() >= _THE_SAME:
            return self._choices[self._owners[int(nearness.argmax())]]
        votes = (self._similarities(views)[0] @ self._votes).round(4)
        # Exemplars of one fault pool their votes, or they would lose by splitting them.
        winners = self._same_fault[(self._same_fault @ votes).argmax()]
        return self._choices[int(np.where(winners, votes, -np.inf).argmax())]

    def _views(self, texts: Sequence[str], embeddings: Matrix) -> _Views:
        meaning = embeddings - self._centre  # or this model would find all texts alike
        meaning /= np.linalg.norm(meaning, axis=1, keepdims=True)
        return _Views(meaning, self._tf_idf([plain(text) for text in texts]), _readings(texts))

    def _similarities(self, views: _Views) -> Matrix:
        """The similarity to each known text. The cube, which keeps 0 and 1, favours the nearest."""
        meaning, words, reading = (a @ b.T for a, b in zip(views, self._known, strict=True))
        return np.asarray(((1 + meaning) ** 3 - 1) / 7 + _WORDS * words + _READING * reading)


def _embeddings(texts: Sequence[str]) -> Matrix:
    """An embedding for each text. Those of like length share a batch, which spares padding."""
    order = sorted(range(len(texts)), key=lambda n: len(texts[n]))
    # The model was trained with this prefix. Its tokenizer refuses half of a surrogate pair.
    queries = [encodable(f"query: {texts[n]}") for n in order]
    batches = [_embedder(MODEL)(queries[at : at + _BATCH]) for at in range(0, len(order), _BATCH)]
    return np.concatenate(batches)[np.argsort(order)]


def _readings(texts: Sequence[str]) -> Matrix:
    """A 1 for the fault that the classifier names, if it names one."""
    found = [Classifier().classify(failed=True, text=text) for text in texts]
    events = [diagnosis.event if diagnosis else None for diagnosis in found]
    return np.array([[event is fault for fault in FAULTS] for event in events], np.float64)


_hybrid_index = functools.lru_cache(maxsize=4)(HybridIndex)  # it takes seconds to build


class Retriever:
    def __init__(self, bank: Sequence[Exemplar], method: str) -> None:
        if one_of("retrieval", method, get_args(Method)) != "lexical":
            require("llm", "transformers", "torch")
        self.bank, self.method = tuple(bank), method
        self._owners = [n for n, exemplar in enumerate(bank) for _ in exemplar.failures]
        self._found = functools.lru_cache(maxsize=4096)(self._find)

    def __reduce__(self) -> tuple[Any, ...]:
        return Retriever, (self.bank, self.method)

    def find(self, error: str) -> Exemplar | None:
        return self._found(error[:_LONGEST_QUERY])

    def advise(self, error: str) -> str | None:
        exemplar = self.find(error)
        return exemplar.advice if exemplar else None

    def _find(self, error: str) -> Exemplar | None:
        if self.method == "hybrid":
            return _hybrid_index(self.bank).find(error)
        exemplar, similarity = self.nearest(error)
        return exemplar if similarity >= THRESHOLDS[self.method] else None

    def nearest(self, error: str) -> tuple[Exemplar, float]:
        """The exemplar that the failures vote for, and how near the nearest failure is.

        It is the step before the threshold, so `hybrid` does not use it.
        """
        encode, failures, votes = self._index
        similarities = (failures @ encode([plain(error)])[0]).round(6)
        nearest = float(similarities.max())
        if nearest >= _THE_SAME:
            return self.bank[self._owners[similarities.argmax()]], nearest
        return self.bank[(similarities @ votes).argmax()], nearest

    @functools.cached_property
    def _index(self) -> tuple[Encoder, Matrix, Matrix]:
        """The encoder, the encoded failures, and each failure's votes for the exemplars."""
        texts = [plain(failure) for exemplar in self.bank for failure in exemplar.failures]
        encode = _tf_idf(texts) if self.method == "lexical" else _embedder(EMBEDDING_MODEL)
        failures, owned = encode(texts), np.eye(len(self.bank))[self._owners]
        # Ridge regression discounts what all errors have in common.
        votes = np.linalg.solve(failures @ failures.T + np.eye(len(texts)), owned)
        return encode, failures, np.asarray(votes, np.float64)
