"""The threads of the async forms."""

import asyncio
import threading
from concurrent.futures import ThreadPoolExecutor

from support.histories import Script

from ctxfold import Compactor
from ctxfold._core import loop


def test_conversations_that_wait_for_summaries_hold_up_nobody():
    many, history = loop._AT_ONCE + 2, Script().user("Go.").work(8, size=10).messages

    async def main():
        asyncio.get_running_loop().set_default_executor(ThreadPoolExecutor(1))
        everyone = asyncio.Barrier(many)

        async def summarizer(request):
            await everyone.wait()
            return await asyncio.to_thread(str, "The agent checked some jobs.")

        settings = {"summarizer": summarizer, "summary_audit": False, "summary_window": 100_000, "timeout": 20}
        compactor = Compactor(budget=2000, layers=["fold"], **settings)
        return await asyncio.gather(*(compactor.acompact(history, scope=str(n)) for n in range(many)))

    assert {view.report.summary.source for view in asyncio.run(main())} == {"summarizer"}


def test_only_so_many_compute_at_once_and_a_cancelled_job_frees_its_place():
    started, go = [], threading.Event()

    def job(number):
        started.append(number)
        go.wait(20)

    async def main():
        tasks = [asyncio.create_task(loop.in_thread(job, number)) for number in range(3 * loop._AT_ONCE)]
        while len(started) < loop._AT_ONCE:
            await asyncio.sleep(0.001)
        for task in tasks[loop._AT_ONCE : -1]:
            task.cancel()
        await asyncio.wait(tasks[loop._AT_ONCE : -1])
        go.set()
        await asyncio.wait(tasks)

    asyncio.run(main())
    assert sorted(started) == [*range(loop._AT_ONCE), 3 * loop._AT_ONCE - 1]
