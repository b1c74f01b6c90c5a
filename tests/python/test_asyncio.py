"""The asyncio forms."""

import asyncio
import gc
import threading
import weakref

import pytest

import sensing_ipc as si
from support import GRAY, PATIENCE, gray, values

LOSSLESS = {"delivery": "lossless", "depth": 2, "reconnect": False}


def run(coroutine):
    return asyncio.run(asyncio.wait_for(coroutine, PATIENCE), debug=True)


def test_one_loop_runs_both_ends_with_no_thread(connect, memory):
    publisher, subscriber = connect(memory=memory, reader=LOSSLESS)

    async def produce():
        for level in range(30):
            await publisher.async_publish(gray(level))
        publisher.close()

    async def main():
        producing = asyncio.create_task(produce())
        levels = [values(frame)[0, 0] async for frame in subscriber]
        await producing
        return levels, threading.active_count()

    assert run(main()) == (list(range(30)), threading.active_count())


def test_cancelling_at_any_step_loses_no_frame(connect, memory):
    publisher, subscriber = connect(memory=memory, reader=LOSSLESS)

    async def main():
        for steps in range(36):
            task = asyncio.create_task(subscriber.async_receive())
            for _ in range(steps // 6):
                await asyncio.sleep(0)
            sequence = publisher.publish(gray(0))
            for _ in range(steps % 6):
                await asyncio.sleep(0)
            task.cancel()
            await asyncio.wait([task])
            with await subscriber.async_receive() if task.cancelled() else task.result() as frame:
                assert frame.sequence == sequence

    run(main())


def test_several_tasks_share_a_subscriber_and_close_wakes_them(connect):
    publisher, subscriber = connect(reader=LOSSLESS)

    async def main():
        tasks = [asyncio.create_task(subscriber.async_receive()) for _ in range(4)]
        for _ in range(2):
            await publisher.async_publish(gray(0))
        while sum(task.done() for task in tasks) < 2:
            await asyncio.sleep(0)
        subscriber.close()
        return await asyncio.gather(*tasks, return_exceptions=True)

    results = run(main())
    assert sorted(each.sequence for each in results if isinstance(each, si.Frame)) == [1, 2]
    assert sum(isinstance(each, si.Closed) for each in results) == 2


def test_a_stream_that_is_always_ready_can_be_cancelled(connect):
    publisher, subscriber = connect()

    async def consume():
        publisher.publish(gray(0))
        async for _ in subscriber:
            publisher.publish(gray(0))

    with pytest.raises(asyncio.TimeoutError):
        run(asyncio.wait_for(consume(), 0.01))


def test_a_polling_task_lets_the_others_run(connect):
    publisher, subscriber = connect(reader={"wait": "poll"})

    async def main():
        asyncio.get_running_loop().call_later(0.01, publisher.publish, gray(1))
        return await subscriber.async_receive()

    assert run(main()).sequence == 1
    with pytest.raises(TimeoutError):
        run(subscriber.async_receive(0.01))


def test_each_wait_has_a_timeout(connect):
    publisher, subscriber = connect(reader=LOSSLESS)
    with pytest.raises(TimeoutError, match="waiting for a frame"):
        run(subscriber.async_receive(0.01))
    with pytest.raises(TimeoutError, match="1 of 2"):
        run(publisher.async_wait_for_subscribers(2, 0.01))
    for _ in range(2):
        run(publisher.async_loan()).publish()
    with pytest.raises(TimeoutError, match="lossless"):
        run(publisher.async_loan(0.01))


def test_a_task_waits_for_its_publisher_and_the_loop_keeps_nothing():
    async def main():
        subscriber = si.Subscriber("camera")
        receiving = asyncio.create_task(subscriber.async_receive())
        async with si.Publisher("camera", GRAY, memory="host") as publisher:
            await publisher.async_wait_for_subscribers()
            await publisher.async_publish(gray(1))
            assert (await receiving).sequence == 1
        alive = weakref.ref(subscriber)
        del subscriber, receiving
        gc.collect()
        assert not alive()

    run(main())
