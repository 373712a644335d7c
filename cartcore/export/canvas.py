"""What the pictures share: colours, and axes to draw on. matplotlib is imported only when used."""

from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from matplotlib.axes import Axes

# Okabe and Ito's palette, which the colour-blind can tell apart.
PALETTE = ("#0072B2", "#E69F00", "#009E73", "#CC79A7", "#56B4E9", "#D55E00", "#F0E442", "#000000")
INK, MUTED, FAINT = "#1F2933", "#616E7C", "#C3CBD4"

# For any text that holds a user's words: dollar signs and backslashes are not mathematics.
VERBATIM: dict[str, Any] = {"parse_math": False, "usetex": False}


def pyplot() -> Any:
    try:
        import matplotlib.pyplot as plt
    except ImportError as error:
        raise ImportError(
            'Pictures need matplotlib. In the cartcore folder, run: pip install ".[plot]"'
        ) from error
    return plt


def chart_axes(ax: "Axes | None") -> "Axes":
    """The caller's axes as they are, or new and plain ones."""
    if ax is None:
        _, ax = pyplot().subplots(figsize=(7, 4.2), layout="constrained")
        ax.spines[["top", "right"]].set_visible(False)
    return ax


def add_legend(ax: "Axes", entries: list[tuple[Any, str]]) -> None:
    """A legend of (artist, label) pairs. Labels are set last, as `legend` would interpret them."""
    legend = ax.legend([artist for artist, _ in entries], ["?"] * len(entries))
    for text, (_, label) in zip(legend.get_texts(), entries, strict=True):
        text.set(text=label, **VERBATIM)
