"""What each signal of the ranking head is worth: the head is fitted without it, and judged on later events.

python -m benchmarks.signals [DATA ...]

Only the first 80% of the events are read, so that choices made from this leave the rest fit for a test.
"""

import math

import numpy as np

from benchmarks.measuring import data_argument, engine_with
from hybridcf.models.adaptive.ranking.cases import Replay, draw_prompts
from hybridcf.models.adaptive.ranking.fitting import Rivals, polish, search
from hybridcf.models.adaptive.ranking.formula import Formula
from hybridcf.models.adaptive.ranking.genes import GENES, UNTUNED, gene_matrix, strengths_in
from hybridcf.models.adaptive.ranking.learning import learn
from hybridcf.models.adaptive.ranking.network import NO_NETWORK
from hybridcf.models.adaptive.ranking.signals import SIGNALS, SOURCES
from hybridcf.models.adaptive.ranking.tuning import judge
from hybridcf.tuning.window import DEFAULT_SIZE, TuningWindow
from worker.cli.display import table

FITTED_SHARE = 0.6


def main() -> None:
    data, rng = data_argument(__doc__), np.random.default_rng(0)
    state = engine_with(data, int(0.8 * len(data))).state
    window = TuningWindow.of(state, DEFAULT_SIZE, "auto", rng, of_timeline=True)
    prompts = draw_prompts(window, rng)
    for question in dict.fromkeys(prompt.question for prompt in prompts):
        print(f"\n{data.name}, the question {question}")
        compare(window, [prompt for prompt in prompts if prompt.question == question], rng)


def compare(window: TuningWindow, prompts: list, rng: np.random.Generator) -> None:
    replay, strengths = Replay(window), strengths_in({}, window.live.kinds)
    n_fitted = int(FITTED_SHARE * len(prompts))
    rivals = Rivals(sum(len(prompt.targets) for prompt in prompts), Formula(gene_matrix(UNTUNED)), True, rng)
    for case in replay.cases(prompts[:n_fitted], strengths):
        rivals.add(case)
    fitting = rivals.fitting()
    fitted = search(fitting, UNTUNED, UNTUNED, rng, math.inf)[0]
    in_use = [SIGNALS[row] for row in fitting.rows]

    def without(left_out: list, has_network: bool = True) -> Formula:
        kept = np.array([signal not in left_out for signal in in_use])
        rest = fitting._replace(values=fitting.values.compress(kept, axis=1), rows=fitting.rows[kept])
        genes = polish(rest, fitted, UNTUNED, math.inf)[0]
        network = learn(rest, gene_matrix(genes), np.random.default_rng(0), math.inf) if has_network else NO_NETWORK
        genes = polish(rest.beside(network), genes, UNTUNED, math.inf)[0]
        return Formula(gene_matrix(genes * [gene.signal not in left_out for gene in GENES]), network)

    by_source = {f"all {name}": [signal for signal in in_use if signal.source == name] for name in SOURCES}
    omissions = {"nothing": []} | {name: own for name, own in by_source.items() if own}
    omissions |= {signal.name: [signal] for signal in in_use}
    formulas = {name: without(left_out) for name, left_out in omissions.items()}
    formulas |= {"the network": without([], has_network=False), "tuning": Formula(gene_matrix(UNTUNED))}
    verdicts = {name: [] for name in formulas}
    for case in replay.cases(prompts[n_fitted:], strengths):
        for name, formula in formulas.items():
            verdicts[name] += judge(case, case.table, formula)
    means = {name: np.nanmean(own, axis=0) for name, own in verdicts.items()}
    whole_loss, whole_ndcg = means.pop("nothing")
    print(f"With every signal, nDCG@10 {whole_ndcg:.4f} and loss {whole_loss:.4f}")
    rows = [
        [name, f"{1000 * (whole_ndcg - ndcg):.1f}", f"{1000 * (loss - whole_loss):.1f}"]
        for name, (loss, ndcg) in means.items()
    ]
    print(table([["Left out", "nDCG lost x 1000", "Loss added x 1000"], *rows]))


if __name__ == "__main__":
    main()
