"""The Python package."""

import asyncio
import inspect

import httpx
import pytest
from harness import eventually, find

import deskgate
from deskgate import AsyncDeskgate, DeskgateError, actions


def test_both_clients_have_the_same_methods():
    def methods(kind):
        members = inspect.getmembers(kind, inspect.isfunction)
        return {name: inspect.signature(one).parameters for name, one in members if name[0] != "_"}

    assert methods(deskgate.Deskgate) == methods(AsyncDeskgate)
    assert methods(deskgate.Session) == methods(deskgate.AsyncSession) != {}


def test_a_session_ends_when_its_block_is_interrupted(demo):
    with (
        pytest.raises(KeyboardInterrupt),
        demo.operator.session("workbench", format="jpeg") as desktop,
    ):
        assert desktop.screenshot(zoom=(0, 0, 99, 99)).media_type == "image/jpeg"
        for name in "..", "../a":
            with pytest.raises(DeskgateError, match="a file name has") as refusal:
                desktop.get_file(name)
        assert refusal.value.status == 422
        raise KeyboardInterrupt
    assert desktop.info().state == "ended"


def test_an_async_session_ends_even_if_its_task_is_cancelled_again_and_again(demo):
    async def work(ready):
        async with (
            AsyncDeskgate(demo.url, demo.tokens["operator"]) as manager,
            manager.session("workbench") as desktop,
        ):
            await desktop.put_file("a", b"\0bytes")
            acted = await desktop.act(actions.type_text("cp inbox/a outbox\n"), screenshot=True)
            ready.set_result((desktop.id, acted, await desktop.get_file("a")))
            await desktop.act(actions.wait(300))

    async def main():
        ready = asyncio.get_running_loop().create_future()
        task = asyncio.create_task(work(ready))
        await asyncio.wait([task, ready], return_when=asyncio.FIRST_COMPLETED)
        while task.cancel():
            await asyncio.sleep(0)
        assert task.cancelled()
        return ready.result()

    id, acted, content = asyncio.run(main())
    assert (
        acted.done
        and acted.settled
        and acted.screenshot.data.startswith(b"\x89PNG")
        and content == b"\0bytes"
    )
    assert demo.auditor.attach(id).info().state == "ended"


def test_input_whose_answer_is_lost_is_resent_and_runs_once(demo, workbench, monkeypatch):
    send, attempts = httpx.HTTPTransport.handle_request, []

    def lose_the_first_answer(transport, request):
        attempts.append(send(transport, request))
        if len(attempts) == 1:
            attempts[0].close()
            raise httpx.ReadError("lost")
        return attempts[-1]

    monkeypatch.setattr(httpx.HTTPTransport, "handle_request", lose_the_first_answer)
    assert workbench.act(actions.type_text("echo a >>outbox/a\n")).done and len(attempts) == 2
    eventually(lambda: workbench.files().results)
    assert workbench.get_file("a") == b"a\n"


def test_every_action_is_taken(workbench):
    every = [
        actions.click(9, 9, modifiers="shift"),
        actions.move(9, 9),
        actions.mouse_down(),
        actions.mouse_up(9, 9),
        actions.drag((9, 9), (20, 20)),
        actions.scroll(9, 9, dy=1),
        actions.key_down("shift"),
        actions.key_up("shift"),
        actions.hold_key("shift", 0),
        actions.wait(0),
    ]
    assert [one.status for one in workbench.act(*every).results] == ["done"] * len(every)


@pytest.mark.full
def test_a_goods_receipt_is_posted(demo):
    with (
        demo.receipt() as (number, reference),
        demo.operator.session("goods-receipt", max_width=1024) as desktop,
    ):
        assert desktop.act(actions.click(*find(desktop, "cell", number), count=2)).done
        field = find(desktop, "text", "Reference")
        assert desktop.act(
            actions.click(*field), actions.key("ctrl+a"), actions.type_text(reference)
        ).done
        held = desktop.act(actions.click(*find(desktop, "button", "Receive")))
        assert held.results[0].status == "held" and desktop.wait_for_approval(held.approval).has_run
        assert desktop.act(actions.click(*find(desktop, "button", "Yes"))).settled
