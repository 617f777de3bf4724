"""MCP, with the official clients, over both transports and in both generations."""

import asyncio
import json
import re
import subprocess
from contextlib import asynccontextmanager
from pathlib import Path

import httpx
import httpx2
import pytest
from harness import DESKGATE, PATIENCE_SECONDS, eventually, find
from mcp import Client, StdioServerParameters
from mcp.client.streamable_http import streamable_http_client

GENERATIONS = {"legacy": "2025-11-25", "auto": "2026-07-28"}
WAYS = [(way, mode) for way in ("stdio", "http") for mode in GENERATIONS]


@asynccontextmanager
async def connect(demo, way, mode, token):
    headers = {"authorization": f"Bearer {token}"}
    async with httpx2.AsyncClient(
        headers=headers, timeout=PATIENCE_SECONDS, trust_env=False
    ) as http:
        if way == "stdio":
            server = StdioServerParameters(
                command=DESKGATE, args=["mcp"], env=demo.environment(DESKGATE_TOKEN=token)
            )
        else:
            server = streamable_http_client(f"{demo.url}/mcp", http_client=http)
        async with Client(server, mode=mode) as client:
            yield client


async def call(client, tool, is_error=False, **given):
    result = await client.call_tool(tool, given)
    assert bool(result.is_error) == is_error and result.structured_content is None, result.content[
        0
    ]
    return result.content


async def text(client, tool, is_error=False, **given):
    return (await call(client, tool, is_error, **given))[0].text


def approval_in(words):
    return re.search("approval ([0-9a-f]{16})", words)[1]


@pytest.mark.parametrize(("way", "mode"), WAYS)
def test_python_client_acts_is_held_and_waits(demo, workbench, way, mode):
    async def main():
        async with connect(demo, way, mode, workbench.agent_token) as client:
            assert client.protocol_version == GENERATIONS[mode]
            assert all(tool.description for tool in (await client.list_tools()).tools)
            assert [block.mime_type for block in await call(client, "screenshot")] == ["image/png"]
            await call(client, "put_file", name="a", text="é")
            await call(client, "click", x=9, y=9)
            await call(client, "type_text", text="cp inbox/a outbox\n")
            assert json.loads(await text(client, "get_file", name="a")) == {"text": "é"}
            assert "may not" in await text(
                client, "start_session", True, profile="workbench", task=""
            )

            post = [
                {"type": "type", "text": "curl -d '{}' erp.test:8000/post\n"},
                {"type": "wait", "seconds": 100},
            ]
            approval = approval_in(await text(client, "act", True, actions=post))
            assert "still waiting" in await text(
                client, "wait_for_approval", approval=approval, seconds=0
            )
            with demo.reviewing(approve=False):
                assert "the count is wrong" in await text(
                    client, "wait_for_approval", True, approval=approval
                )

    asyncio.run(main())


def test_a_models_loose_spellings_reach_the_guest_as_they_were_meant(demo, workbench):
    async def main():
        async with connect(demo, "http", "auto", workbench.agent_token) as client:
            await call(client, "click", x=300.0, y=200.4, button=None, modifiers=None)
            await call(client, "type_text", text="echo [1]xy")
            await call(client, "press_key", True, keys="BackSpace NoSuchKey")
            await call(client, "press_key", keys="BackSpace BackSpace space")
            actions = [{"type": "type", "text": ">outbox/a"}, {"type": "key", "keys": "End Return"}]
            await call(client, "act", actions=json.dumps(actions))

    asyncio.run(main())
    assert workbench.get_file("a") == b"[1]\n"


def test_typescript_client_acts(demo, workbench):
    for way, mode in WAYS:
        command = ["node", Path(__file__).with_name("mcp_client.js"), DESKGATE, way, mode]
        environment = demo.environment(DESKGATE_TOKEN=workbench.agent_token)
        seen = json.loads(
            subprocess.check_output(command, env=environment, timeout=PATIENCE_SECONDS)
        )
        assert "wait_for_approval" in seen.pop("tools")
        assert seen == {"version": GENERATIONS[mode], "typed": ["text", "image"], "refused": True}
    assert workbench.get_file("a").decode().splitlines() == [
        f"{way} {mode} é" for way, mode in WAYS
    ]


def test_the_stdio_server_ends_what_it_started_and_drives_nothing_else_unasked(demo, workbench):
    async def main():
        async with connect(demo, "stdio", "auto", demo.tokens["operator"]) as client:
            assert "Give `session`" in await text(client, "press_key", True, keys="a")
            started = json.loads(await text(client, "start_session", profile="workbench", task=""))
            assert "Terminal" in await text(client, "elements")
            return started["session"]

    started = demo.auditor.attach(asyncio.run(main()))
    eventually(lambda: started.info().state == "ended")
    assert workbench.info().state == "running"


def test_http_needs_a_token_and_refuses_web_pages(demo):
    def status(**headers):
        body = {"jsonrpc": "2.0", "id": 1, "method": "tools/list"}
        accept = {"accept": "application/json, text/event-stream"}
        return httpx.post(
            f"{demo.url}/mcp", json=body, headers=accept | headers, trust_env=False
        ).status_code

    token = f"Bearer {demo.tokens['auditor']}"
    assert [
        status(),
        status(authorization=token),
        status(authorization=token, origin="http://page.test"),
    ] == [401, 200, 403]


@pytest.mark.full
def test_a_goods_receipt_is_posted(demo):
    async def main(number, reference):
        async with connect(demo, "http", "auto", demo.tokens["operator"]) as client:
            session = json.loads(
                await text(client, "start_session", profile="goods-receipt", task="")
            )["session"]

            async def click(role, name, is_error=False, count=1):
                x, y = find(demo.auditor.attach(session), role, name)
                return await text(client, "click", is_error, session=session, x=x, y=y, count=count)

            await click("cell", number, count=2)
            await click("text", "Reference")
            await call(client, "press_key", session=session, keys="ctrl+a")
            await call(client, "type_text", session=session, text=reference)
            approval = approval_in(await click("button", "Receive", is_error=True))
            assert "the step has run" in await text(client, "wait_for_approval", approval=approval)
            await click("button", "Yes")
            await call(client, "end_session", session=session)

    with demo.receipt() as receipt:
        asyncio.run(main(*receipt))
