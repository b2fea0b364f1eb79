"""The ranking head's signals in slow, plain NumPy, from a list of events and the stored similarity rows."""

from collections import defaultdict

import numpy as np

from hybridcf.similarity.table import row_of

SESSION = 600


def log(values):
    return np.sign(values) * np.log1p(np.abs(values))


class Reference:
    """`events` are (user, item, value, time), by index and oldest first. No two have the same time."""

    def __init__(self, engine, events):
        self.engine, self.events, self.n_items = engine, events, len(engine.state.items)
        self.timelines, self.users_of = defaultdict(list), defaultdict(list)
        for user, item, value, time in events:
            self.timelines[user].append((item, value, time))
            self.users_of[item].append((user, value, time))
        self.mean = np.mean([value for _, _, value, _ in events])

    def signals(self, user, now):
        """Each signal that reads no attribute, by name, with a value for every item. The scale is 0 to 5."""
        items, values, times = map(np.array, zip(*self.timelines[user][-100:], strict=True))
        neutral = 2.5 + 0.5 * (values - 2.5).sum() / (len(values) + 3)
        taste = np.clip((values - neutral) / 1.5, -1, 1)
        mood = np.average(taste[::-1], weights=0.92 ** np.arange(len(taste)))
        sums, mass = defaultdict(lambda: np.zeros(self.n_items)), defaultdict(float)
        self.add_paths(sums, mass, user, items, taste, times)
        self.add_rows(sums, mass, items, taste, times, now)
        self.add_peers(sums, mass, user)

        def share(name, of=None):
            return 1500 * sums[name] / (mass[of or name] or np.inf)

        found = {name: log(share(name)) for name in mass if name != "peers"}
        agreement = sums["corated_agreement"] / (sums["corated"] + 1e-30)
        liking = share("corated_taste", "corated") + share("path_taste", "path_next") + 0.3 * mood
        liking /= share("corated") + share("path_next") + 0.3
        strongest = np.max([found["corated"], found["path_next"], found["rated_after"], log(share("peers"))], axis=0)
        found["disliked_source"] = np.clip(-1.5 * (liking + agreement), 0, 1) * strongest
        found["agreement"] = 4 * agreement * found["corated"]
        found["peers_taste"] = log(share("peers")) * 2 * sums["peers_opinion"] / (sums["peers"] + 1e-30)
        others, (after, _) = row(self.engine.rows.tables()[2], items[-1])
        found["near_last"] = log(200 * np.bincount(others, after, self.n_items))
        return found | self.of_items(items)

    def predecessors(self, user, items):
        """(user, how far back their anchor is, when they chose it), the most promising 100."""
        anchors, promise = {}, {}
        for back, item in enumerate(items[:-7:-1]):
            for later, (other, _, time) in reversed(list(enumerate(self.users_of[item][:-1001:-1], 1))):
                if other in anchors:
                    promise[other] += 0.87**back / (1 + abs(time - anchors[other][1]) / SESSION)
                elif back < 3:
                    anchors[other], promise[other] = (back, time), 0.87**back * (1 - 1e-4 * later)
        best = sorted(promise.keys() - {user}, key=promise.get, reverse=True)[:100]
        return [(other, *anchors[other]) for other in best]

    def add_paths(self, sums, mass, user, items, taste, times):
        on_path = {
            items[-1 - back]: 0.87**back * (0.4 + 0.6 * SESSION / (SESSION + times[-1] - times[-1 - back]))
            for back in range(min(len(items), 30))
        }
        mass["path_next"] = mass["path_around"] = 0
        for other, back, time in self.predecessors(user, items):
            timeline = self.timelines[other]
            anchor = [moment for _, _, moment in timeline].index(time)
            stretch = [
                (item, place - anchor) for place, (item, _, _) in enumerate(timeline) if abs(place - anchor) <= 24
            ]
            weight = sum(on_path.get(item, 0) for item, _ in stretch) ** 3 * 0.6**back
            for item, gap in stretch:
                nearness = (0.4 if gap < 0 else 1) / (1 + abs(gap) / 2)
                sums["path_next"][item] += weight * nearness
                sums["path_taste"][item] += weight * nearness * taste[-1 - back]
                sums["path_around"][item] += weight
                mass["path_next"] += weight * nearness * (item not in on_path)
                mass["path_around"] += weight

    def add_rows(self, sums, mass, items, taste, times, now):
        _, corated, sequences = self.engine.rows.tables()
        for back, own in enumerate(items[:-31:-1]):
            others, (after, before) = row(sequences, own)
            recency, session = 0.92**back, SESSION / (SESSION + abs(now - times[-1 - back]))
            near = {"rated_after": recency * after, "rated_before": recency * before}
            for name, evidence in (near | {"near_in_session": session * (after + before)}).items():
                sums[name][others] += evidence
                mass[name] += evidence.sum()
            sums["near_liked"][others] += recency * max(taste[-1 - back], 0) * (after + before)
            mass["near_liked"] += recency * (after + before).sum()
        for own, liking in zip(items[-60:], taste[-60:], strict=True):
            others, (overlap, agreement) = row(corated, own)
            sums["corated"][others] += overlap
            sums["corated_taste"][others] += overlap * liking
            sums["corated_agreement"][others] += overlap * agreement * liking
            mass["corated"] += overlap.sum()

    def add_peers(self, sums, mass, user):
        peers, (overlaps, agreements) = row(self.engine.rows.tables()[0], user)
        latest = self.events[-1][3]
        for peer, overlap, agreement in zip(peers, overlaps, agreements, strict=True):
            for item, value, time in self.timelines[peer][-60:]:
                for name, evidence in (("peers", 1), ("peers_active", 1 / (1 + (latest - time) / (3 * 86_400)))):
                    sums[name][item] += overlap**2 * evidence
                    mass[name] += overlap**2 * evidence
                sums["peers_opinion"][item] += overlap**2 * agreement * 4 * (value - self.mean) / 5

    def credence(self, item, n_read):
        vouching = sum(
            1 if self.timelines[user][0][2] < time - 6 * 3600 else min(1 + len(self.timelines[user]), 20) / 40
            for user, _, time in self.users_of[item][::-1][:n_read]
        )
        return min(vouching, 1) ** 2

    def of_items(self, own):
        """Requires: there are at most 16,384 events, and nobody has an item twice."""
        _, items, values, times = map(np.array, zip(*self.events, strict=True))
        places = [np.flatnonzero(items == item) for item in range(self.n_items)]

        def count(size, among=True):
            return np.bincount(items[-size:], (np.ones(len(items)) * among)[-size:], self.n_items)

        popularity = count(len(items))
        age = log(np.array([(len(items) - at[0]) / 256 if len(at) else 0 for at in places]))
        taken = np.array([len(items) - at[-8] if len(at) >= 8 else len(items) for at in places])
        quality = 4 * np.bincount(items, values - self.mean, self.n_items) / ((popularity + 5) * 5)
        latest = own[:-11:-1]
        idle = np.array([len(items) - at[-1] if len(at) else len(items) for at in places])
        appeared = np.array([times[at[0]] if len(at) else times[places[own[-1]][0]] for at in places])
        usual_age, usual_quality, usual_popularity = (
            np.average(of[latest], weights=0.8 ** np.arange(len(latest))) for of in (age, quality, log(popularity))
        )
        n_read = np.maximum(count(2048), np.minimum(popularity, 8)).astype(int)
        credence = np.array([self.credence(item, n_read[item]) for item in range(self.n_items)])
        return {
            "unvouched": min(len(items) / 2048, 1) ** 2 * (1 - credence) * np.log(np.maximum(n_read / 2, 1)),
            "trending_burst": log(credence * count(32)),
            "trending_now": log(credence * count(256)),
            "trending_liked": log(credence * count(2048, values >= 3.75)),
            "trending_long": log(credence * count(16_384) / 2),
            "pace": log(credence * 16_384 * np.minimum(popularity, 8) / (taken + 256)),
            "just_chosen": log(credence**2 * 16_384 / (idle + 16)),
            "vintage_gap": log(abs(appeared - appeared[own[-1]]) / 3600),
            "popularity_gap": abs(log(popularity) - usual_popularity),
            "popularity": log(popularity),
            "popularity_squared": log(popularity) ** 2 / 10,
            "age": age,
            "age_habit": age * usual_age / 4,
            "quality": quality,
            "quality_gap": abs(quality - usual_quality),
        }


def row(table, entity):
    others, strengths = row_of(table, entity)
    return others, strengths.T.astype(np.float64)
