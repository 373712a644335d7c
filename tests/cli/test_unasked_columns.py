"""A column that no split asks about."""

from pathlib import Path


def test_its_levels_are_neither_saved_nor_missed(run):
    rows = "".join(f"{x},person-{x % 7},{x % 60 + 990},{int(x > 99)}\n" for x in range(200))
    Path("t.csv").write_text(f"x,name,shop,y\n{rows}")
    fitted = run("fit", "t.csv", "--target", "y", "--categorical", "shop", "-o", "model")
    assert "to_numeric" not in fitted.err
    assert b"person-" not in Path("model").read_bytes()
    predicted = run("predict", "model", "t.csv")
    assert (predicted.out.split()[1:], predicted.err) == (["0"] * 100 + ["1"] * 100, "")
