"""Steps by name and procedures, through each interface."""

import asyncio
import json
import subprocess

import pytest
from harness import DESKGATE, PATIENCE_SECONDS
from test_mcp import call, connect, text

from deskgate.actions import click, read, set_value, target, wait_for

pytestmark = pytest.mark.full
# As the drafts have it, so that only the reference changes.
LINES = [{"product": "Hydraulic hose 2 m", "quantity": 6}]


def test_the_outline_is_a_tenth_of_the_elements_and_then_gives_only_changes(demo):
    number = demo.new_draft()["number"]
    with demo.operator.session("goods-receipt") as desktop:
        field = target("Reference", role="text")
        assert desktop.act(click(target("Number", row=number), count=2), wait_for(field)).done
        elements = subprocess.check_output(
            [DESKGATE, "elements", desktop.id, "--json"],
            env=demo.environment(),
            timeout=PATIENCE_SECONDS,
        )
        outline = desktop.outline()
        print(len(outline.encode()), len(elements))
        assert len(outline.encode()) * 10 <= len(elements) and "Receive" in outline

        acted = desktop.act(set_value(field, "DN-7"), read(field), outline=True)
        assert acted.results[1].value == "DN-7"
        assert "+Reference=DN-7" in acted.outline and len(acted.outline) < len(outline) / 2
        missed = desktop.act(click(target("Recieve", role="button"))).results[0]
        assert missed.missing and "has: button “Receive”" in missed.error


def test_a_session_that_python_starts_with_a_procedure_posts_by_itself(demo):
    with demo.receipt() as (number, reference):
        values = {"shipment": number, "reference": reference, "lines": LINES}
        with demo.operator.session("goods-receipt", procedure="receive", values=values) as desktop:
            assert desktop.wait_for_procedure().state == "done"


def test_a_model_calls_a_procedure_as_a_tool(demo):
    async def main(token, number, reference):
        async with connect(demo, "http", "auto", token) as client:
            assert json.loads(await text(client, "list_procedures"))[0]["name"] == "receive"
            assert number in await text(client, "outline")
            values = {"shipment": "IN-0", "reference": reference, "lines": LINES}
            stopped = await text(client, "run_procedure", True, name="receive", values=values)
            assert "“IN-0” does not show" in stopped

            values["shipment"] = number
            news = await text(client, "run_procedure", name="receive", values=values)
            while "wait_for_procedure" in news:
                news = await text(client, "wait_for_procedure")
            assert news == "The procedure receive is done."
            shown = await call(client, "read", target={"role": "text", "name": "Reference"})
            assert any(reference in block.text for block in shown)

    with demo.receipt() as receipt, demo.operator.session("goods-receipt") as desktop:
        asyncio.run(main(desktop.agent_token, *receipt))


def test_the_command_line_takes_values_as_notepad_saves_them(demo, tmp_path):
    def deskgate(*arguments):
        return subprocess.check_output(
            [DESKGATE, *arguments], env=demo.environment(), timeout=2 * PATIENCE_SECONDS, text=True
        )

    with demo.receipt() as (number, reference), demo.operator.session("goods-receipt") as desktop:
        assert number in deskgate("act", desktop.id, "read", f"Number[{number}]")
        values = {"shipment": number, "reference": reference, "lines": LINES}
        file = tmp_path / "values.json"
        file.write_text(json.dumps(values, ensure_ascii=False), encoding="utf-16")
        assert "is done" in deskgate("procedure", "run", desktop.id, "receive", "--values", file)
