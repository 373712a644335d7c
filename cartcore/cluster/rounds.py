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
    asked: SimpleQueue[Any] = SimpleQueue()
    inboxes: list[SimpleQueue[Any]] = [SimpleQueue() for _ in jobs]

    def run(number: int) -> Any:
        _job.mail = asked, inboxes[number]
        try:
            result = work(jobs[number], number)
        except BaseException as error:
            asked.put(error)
            raise
        asked.put(None)
        return result

    with ThreadPoolExecutor(len(jobs)) as pool:
        try:
            waiting: list[Any] = [pool.submit(run, number) for number in range(len(jobs))]
            results = waiting
            while waiting := [letter for _ in waiting if (letter := asked.get()) is not None]:
                for letter in waiting:
                    if isinstance(letter, BaseException):
                        raise letter
                replies = answer([question for question, _ in waiting])
                for (_, inbox), reply in zip(waiting, replies, strict=True):
                    inbox.put(reply)
        finally:
            for inbox in inboxes:
                inbox.put(_ABANDONED)
    return [result.result() for result in results]
