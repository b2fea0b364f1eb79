"""The ranking head's genes: each kind of event's strength and, for each question, the weights of the signals.

A question is what a list is asked for, and begins its genes' names:

    rank        the next item that is new to the user
    again       the next item of all, where the user's own items compete
    goal.NAME   what the user's next events of that name will be on
"""

from typing import NamedTuple

import numpy as np

from hybridcf.kernels.compile import Doubles, Floats
from hybridcf.messages.rounds import Weights
from hybridcf.models.adaptive.ranking.network import is_of_network
from hybridcf.models.adaptive.ranking.signals import N_SIGNALS, SIGNALS, Signal
from hybridcf.models.adaptive.ranking.situation import CONTEXTS
from hybridcf.state.event_kinds import N_KINDS, EventKinds

NEW, AGAIN, GOAL = "rank", "again", "goal."
STRENGTH = "strength."
WEAKEST, STRONGEST = 0.05, 4.0


class Gene(NamedTuple):
    signal: Signal
    context: str

    def name(self, question: str) -> str:
        return f"{question}.{self.signal.name}" + ("" if self.is_plain else f".{self.context}")

    @property
    def is_plain(self) -> bool:
        return self.context == "always"


_EVERY_PAIR = [Gene(signal, context) for context in CONTEXTS for signal in SIGNALS]
# A signal whose sign is fixed does not vary with the context.
_IS_GENE = np.array([gene.is_plain or not gene.signal.sign for gene in _EVERY_PAIR]).reshape(-1, N_SIGNALS)
GENES = [gene for gene, is_gene in zip(_EVERY_PAIR, _IS_GENE.flat, strict=True) if is_gene]
UNTUNED = np.array([gene.signal.default if gene.is_plain else 0.0 for gene in GENES])
_FOR_BUYING = np.array([gene.signal.for_buying if gene.is_plain else 0.0 for gene in GENES])


def named(question: str, genes: Doubles) -> Weights:
    """A question's genes, given in the order of GENES, as weights."""
    pairs = zip(GENES, genes.tolist(), strict=True)
    return {gene.name(question): value for gene, value in pairs if not (question == NEW and gene.signal.of_seen)}


def genes_in(weights: Weights, question: str, kinds: EventKinds) -> Doubles:
    """A question's genes in the order of GENES. Those that `weights` lacks start from the question before it."""
    start = starting_genes(weights, question, kinds).tolist()
    return np.array([weights.get(gene.name(question), value) for gene, value in zip(GENES, start, strict=True)])


def starting_genes(weights: Weights, question: str, kinds: EventKinds) -> Doubles:
    """What a question's genes are until they have been tuned."""
    if question == NEW:
        return UNTUNED
    if question == AGAIN:
        return genes_in(weights, NEW, kinds)
    is_buying = kinds.table.in_basket[kinds.codes.get(question.removeprefix(GOAL), 0)]
    return genes_in(weights, AGAIN, kinds) + (_FOR_BUYING if is_buying else 0)


def with_dislikes_of(other: Doubles, genes: Doubles) -> Doubles:
    """The genes, with a dislike pushing at least as hard as it does in the `other` ones."""
    return np.where([gene.signal.name == "disliked_source" for gene in GENES], np.minimum(other, genes), genes)


def untuned_strengths(kinds: EventKinds) -> Weights:
    """Those of every event that stands in a timeline."""
    built_in = {name: kinds.built_in(code) for name, code in kinds.codes.items()}
    return {
        STRENGTH + name: like.strength for name, like in built_in.items() if like.meaning in ("interest", "against")
    }


def strengths_in(weights: Weights, kinds: EventKinds) -> Floats:
    """By the code of the kind. A rating's is 1."""
    strengths = np.ones(N_KINDS, np.float32)
    for name, untuned in untuned_strengths(kinds).items():
        strengths[kinds.codes[name.removeprefix(STRENGTH)]] = weights.get(name, untuned)
    return strengths.clip(WEAKEST, STRONGEST)


def questions_in(weights: Weights) -> list[str]:
    """The questions that have genes among the weights."""
    ending = GENES[0].name("")
    return [name.removesuffix(ending) for name in weights if name.endswith(ending) and not is_of_network(name)]


def replaced(old: Weights, new: Weights) -> Weights:
    """The old weights with the new ones over them. A question's old network goes with its old genes."""
    gone = tuple(f"{question}." for question in questions_in(new))
    return {name: value for name, value in old.items() if not (name.startswith(gone) and is_of_network(name))} | new


def descriptions(weights: Weights, kinds: EventKinds) -> dict[str, str]:
    found = {signal.name: signal.description for signal in SIGNALS}
    for question in questions_in(weights):
        for_whom = {NEW: "", AGAIN: " (where seen items compete)"}.get(
            question, f" (goal: {question.removeprefix(GOAL)})"
        )
        found |= {gene.name(question): gene.signal.description + CONTEXTS[gene.context] + for_whom for gene in GENES}
    return found | {
        name: f"How much one {name.removeprefix(STRENGTH)} event counts" for name in untuned_strengths(kinds)
    }


def gene_matrix(genes: Doubles) -> Doubles:
    """Genes in the order of GENES, as [context, signal]."""
    matrix = np.zeros(_IS_GENE.shape)
    matrix[_IS_GENE] = genes
    return matrix


def genes_of(matrix: Doubles) -> Doubles:
    """The inverse of `gene_matrix`."""
    return matrix.compress(_IS_GENE.flat)
