"""Many nodes, one round trip: each has a thread of its own, and their questions go together."""

from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from queue import SimpleQueue
from threading import local
from typing import Any

_ABANDONED = object()  # in place of a reply
_job = local()


def ask(question: Any, answer: Callable[[list[Any]], list[Any]]) -> Any:
    """In a job of `run_together`, wait for the next round's reply. Elsewhere, `answer` at once."""
    if not hasattr(_job, "mail"):
        return answer([question])[0]
    outbox, inbox = _job.mail
    outbox.put((question, inbox))
    reply = inbox.get()
    if reply is _ABANDONED:
        raise InterruptedError("the fit was abandoned")
    return reply


def run_together(
    work: Callable[[Any, int], Any], jobs: Sequence[Any], answer: Callable[[list[Any]], list[Any]]
) -> list[Any]:
    """The results of work(job, its number). A round starts when every job has asked or ended.

    The calling thread does the answering, so that Ctrl-C reaches it there.
    """
    outbox: SimpleQueue[Any] = SimpleQueue()  # (question, inbox), an error, or None for a result
    inboxes: list[SimpleQueue[Any]] = [SimpleQueue() for _ in jobs]
    results: list[Any] = [None] * len(jobs)

    def run(number: int) -> None:
        _job.mail = outbox, inboxes[number]
        try:
            results[number] = work(jobs[number], number)
        except BaseException as error:
            outbox.put(error)
        else:
            outbox.put(None)

    with ThreadPoolExecutor(len(jobs)) as pool:
        try:
            for number in range(len(jobs)):
                pool.submit(run, number)
            waiting = _hear_from(len(jobs), outbox)
            while waiting:
                replies = answer([question for question, _ in waiting])
                for (_, inbox), reply in zip(waiting, replies, strict=True):
                    inbox.put(reply)
                waiting = _hear_from(len(waiting), outbox)
        finally:
            for inbox in inboxes:
                inbox.put(_ABANDONED)
    return results


def _hear_from(n_jobs: int, outbox: SimpleQueue[Any]) -> list[Any]:
    """The (question, inbox) of each running job that has not ended instead."""
    letters = [outbox.get() for _ in range(n_jobs)]
    for letter in letters:
        if isinstance(letter, BaseException):
            raise letter
    return [letter for letter in letters if letter is not None]
