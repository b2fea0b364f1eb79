"""The published protocols, on files whose right answers are plain."""

import pytest

from benchmarks import published


@pytest.mark.parametrize(
    ("splits_of", "figures"),
    [
        (lambda user: ["train"] * 4 + ["valid", "test"], "HR@10 1, nDCG@10 1"),
        (lambda user: ["train" if user < 200 else "test"] * 6, "P@20 100, MRR@20"),
    ],
)
def test_the_next_item_of_a_ring_is_found(tmp_path, capsys, splits_of, figures):
    rows = [f"{user},{(user + step) % 40},{split}" for user in range(240) for step, split in enumerate(splits_of(user))]
    (tmp_path / "ring.csv").write_text("\n".join(["user_id,item_id,split", *rows]))
    published.main([str(tmp_path / "ring.csv"), "--cases", "50"])
    assert capsys.readouterr().out.startswith(f"ring.csv: {figures}")


def test_the_hidden_ratings_of_people_who_keep_to_one_shelf_are_found(tmp_path, capsys):
    rows = [f"{user},{user % 5 * 12 + item},{4 + item % 2}" for user in range(60) for item in range(12)]
    (tmp_path / "shelves.csv").write_text("\n".join(["user_id,item_id,rating", *rows]))
    published.main([str(tmp_path / "shelves.csv"), "--undated"])
    assert float(capsys.readouterr().out.split()[-1]) > 0.95
