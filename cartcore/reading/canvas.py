"""What the pictures share: colours, and axes to draw on. matplotlib is imported only when used."""

from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

if TYPE_CHECKING:
    from matplotlib.axes import Axes

# Okabe and Ito's palette, which the colour-blind can tell apart. Grey stands in for their black.
PALETTE = ("#0072B2", "#E69F00", "#009E73", "#CC79A7", "#56B4E9", "#D55E00", "#F0E442", "#808080")

# For any text that holds a user's words: dollar signs and backslashes are not mathematics.
VERBATIM: dict[str, Any] = {"parse_math": False, "usetex": False}


class Theme(NamedTuple):
    """Colours that can be read on a background, be it light or dark."""

    ground: str
    ink: str

    @staticmethod
    def on(*backgrounds: Any) -> "Theme":
        """For the first background that is not transparent, or else for the style's text."""
        from matplotlib import rcParams
        from matplotlib.colors import to_hex, to_rgba

        opaque = [colour for colour in backgrounds if to_rgba(colour)[3] > 0]
        ground = opaque[0] if opaque else "black" if _is_light(rcParams["text.color"]) else "white"
        return Theme(to_hex(ground), "#111820" if _is_light(ground) else "#F5F7FA")

    def tint(self, strength: float, colour: str | None = None) -> str:
        """The ground with some of the ink, or of another colour, mixed in."""
        return blend(self.ground, colour or self.ink, strength)

    @property
    def muted(self) -> str:
        return self.tint(0.68)


def blend(ground: str, colour: str, strength: float) -> str:
    """Colours are written #RRGGBB."""
    start, end = (np.array(list(bytes.fromhex(each[1:]))) for each in (ground, colour))
    return "#" + np.rint(start + strength * (end - start)).astype(np.uint8).tobytes().hex()


def _is_light(colour: Any) -> bool:
    from matplotlib.colors import to_rgb

    return bool(np.dot(to_rgb(colour), (0.299, 0.587, 0.114)) > 0.5)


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
        plt = pyplot()
        from cartcore.reading.lettering import Chart

        _, ax = plt.subplots(figsize=(7, 4.2), layout="constrained", FigureClass=Chart)
        ax.spines[["top", "right"]].set_visible(False)
    return ax


def chart_theme(ax: "Axes") -> Theme:
    return Theme.on(ax.get_facecolor(), ax.figure.get_facecolor())


def add_legend(ax: "Axes", entries: list[tuple[Any, str]], **style: Any) -> None:
    """A legend of (artist, label) pairs. Labels are set last, as `legend` would interpret them."""
    legend = ax.legend([artist for artist, _ in entries], ["?"] * len(entries))
    for text, (_, label) in zip(legend.get_texts(), entries, strict=True):
        text.set(text=label, **VERBATIM, **style)
