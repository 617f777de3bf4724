"""The example loops, run as their users run them, with each vendor's real SDK."""

import json
import subprocess
import sys

import pytest
from harness import PATIENCE_SECONDS, ROOT, eventually, find
from stand_in import LAST_WORDS, model_api
from vendors import check_result

VENDORS = ["anthropic", "openai", "gemini"]


def run_example(demo, vendor, profile, turns):
    with model_api(vendor, turns) as (variables, results):
        said = subprocess.check_output(
            [
                sys.executable,
                ROOT / f"sdk/examples/{vendor}_loop.py",
                profile,
                "a task",
                "stand-in",
            ],
            env=demo.environment(**variables),
            text=True,
            timeout=2 * PATIENCE_SECONDS,
        )
    assert said.strip() == LAST_WORDS
    assert demo.auditor.sessions()[0].state == "ended"
    return json.dumps([check_result(result) for result in results])


@pytest.mark.parametrize("vendor", VENDORS)
def test_the_loop_runs_and_its_model_hears_of_a_rejection(demo, vendor):
    def turns():
        yield [("click", (90, 40), 1), ("type", "echo é >outbox/a"), ("key", "Enter")]
        desktop = demo.operator.attach(demo.newest_session().id)
        eventually(lambda: desktop.files().results)
        assert desktop.get_file("a") == "é\n".encode()
        yield [("type", "curl -d '{}' erp.test:8000/post\n")]

    with demo.reviewing(approve=False):
        results = run_example(demo, vendor, "workbench", turns())
    assert "was rejected (the count is wrong)" in results


@pytest.mark.full
@pytest.mark.parametrize("vendor", VENDORS)
def test_the_loop_posts_a_goods_receipt(demo, vendor):
    def turns(number, reference):
        desktop = demo.newest_session()
        yield [("click", find(desktop, "cell", number), 2)]
        yield [
            ("click", find(desktop, "text", "Reference"), 1),
            ("key", "ctrl+a"),
            ("type", reference),
        ]
        yield [("click", find(desktop, "button", "Receive"), 1)]
        yield [("click", find(desktop, "button", "Yes"), 1)]

    with demo.receipt() as receipt:
        results = run_example(demo, vendor, "goods-receipt", turns(*receipt))
    assert not any(word in results for word in ('"is_error"', '"error"')), "every call was done"
    assert "Not posted yet." in results and f"Posted as {receipt[0]}." in results
    # OpenAI's results have no error mark, so a third message would be a call that was not done.
    assert results.count('"message"') == (2 if vendor == "openai" else 0)
