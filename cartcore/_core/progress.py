"""The bar that long work shows on standard error."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from threading import Lock


@contextmanager
def progress_bar(
    total: int, verbose: bool, label: str = "growing"
) -> Iterator[Callable[[int], None]]:
    """Gives the function by which any thread says how much is done. A good end fills the bar."""
    if not verbose:
        yield lambda _: None
        return
    from tqdm import tqdm

    layout, lock = label + " {percentage:3.0f}%|{bar}| {elapsed}<{remaining}", Lock()
    with tqdm(total=total, bar_format=layout) as bar:

        def show(progress: int) -> None:
            with lock:
                bar.update(max(0, progress - bar.n))

        yield show
        show(total)
