"""Times `Recommender` beside rtrec and implicit, on one core. Needs the extra `bench`.

python -m benchmarks.peers [DATA ...]
"""

import logging

import numpy as np
from implicit.als import AlternatingLeastSquares
from rtrec.models import SLIM
from scipy.sparse import csr_matrix
from threadpoolctl import threadpool_limits

from benchmarks.measuring import data_argument, engine_with, median_seconds
from hybridcf.files import Dataset
from worker.cli.display import table

N_BATCHES, N_ASKED = 10, 2000

Row = tuple[str, float, str, float]


def streaming(data: Dataset) -> list[Row]:
    learnt = len(data) - 100 * N_BATCHES
    engine = engine_with(data, learnt)
    users, items = (np.unique(ids, return_inverse=True)[1] for ids in (data.user_ids, data.item_ids))
    events = list(zip(users.tolist(), items.tolist(), data.times.tolist(), data.ratings.tolist(), strict=True))
    slim = SLIM(min_value=0, max_value=15, nn_feature_selection=50)
    slim.add_interactions(events[:learnt])
    slim.bulk_fit(progress_bar=False)
    matrix = csr_matrix((np.ones(len(data), np.float32), (users, items)))
    als = AlternatingLeastSquares(32, regularization=10, alpha=2, iterations=10, random_state=0, num_threads=1)
    als.fit(matrix, show_progress=False)

    def learn(start: int) -> None:
        part = data.take(slice(start, start + 100))
        engine.rate_many(part.user_ids, part.item_ids, part.ratings, part.times)

    starts = range(learnt, len(data), 100)
    own_learning = median_seconds(learn, starts)
    slim_learning = median_seconds(lambda start: slim.fit(events[start : start + 100], progress_bar=False), starts)
    places = np.random.default_rng(0).integers(len(data), size=N_ASKED).tolist()
    histories = {k: matrix[users[k]] for k in places}
    own = median_seconds(lambda k: engine.recommend(data.user_ids[k]), places)
    of_als = median_seconds(lambda k: als.recommend(0, histories[k], 10, recalculate_user=True), places)
    return [
        ("Ten items", own, "rtrec SLIM", median_seconds(lambda k: slim.recommend(events[k][0], top_k=10), places)),
        ("Ten items", own, "implicit ALS, fresh user vector", of_als),
        ("Learn 100 ratings", own_learning, "rtrec SLIM", slim_learning),
    ]


def main() -> None:
    logging.disable(logging.WARNING)
    data = data_argument(__doc__)
    with threadpool_limits(1):
        rows = streaming(data)
    cells = [
        [work, f"{1e3 * own:,.3f}", peer, f"{1e3 * its:,.3f}", f"{its / own:,.1f}"] for work, own, peer, its in rows
    ]
    print(table([[data.name, "ms", "Peer", "ms", "Times as fast"], *cells]))


if __name__ == "__main__":
    main()
