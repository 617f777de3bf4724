"""The demo's manager and ERP, as the tests reach them."""

import json
import os
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager

import httpx

from deskgate import Deskgate

from .machine import PATIENCE_SECONDS, ROOT, eventually, serving


class Demo:
    @classmethod
    @contextmanager
    def start(cls):
        with serving("demo", "--serve", "--json") as (_, ready):
            yield cls(json.loads(ready))

    def __init__(self, started):
        self.url, self.tokens, self.erp = started["url"], started["tokens"], started["erp"]
        self.operator, self.reviewer, self.auditor = (
            Deskgate(self.url, self.tokens[role]) for role in ("operator", "reviewer", "auditor")
        )

    def environment(self, **more):
        """Has no proxy and no key of the user's, so a program reaches nothing but loopback."""
        return {
            "PATH": os.environ["PATH"],
            "PYTHONPATH": str(ROOT / "sdk"),
            "DESKGATE_URL": self.url,
            "DESKGATE_TOKEN": self.tokens["operator"],
        } | more

    def call_erp(self, method, *params):
        answer = httpx.post(
            f"{self.erp['url']}/{self.erp['database']}/",
            json={
                "id": 1,
                "method": f"model.stock.shipment.in.{method}",
                "params": [*params, {"company": 1}],
            },
            auth=(self.erp["user"], self.erp["password"]),
            timeout=PATIENCE_SECONDS,
            trust_env=False,
        )
        return answer.json()["result"]

    def shipment(self, id):
        return self.call_erp("read", [id], ["number", "state", "reference"])[0]

    def new_draft(self):
        return self.shipment(self.call_erp("copy", [4], {})[0])

    def newest_session(self):
        return self.auditor.attach(self.auditor.sessions()[0].id)

    def decide_next(self, approve=True, check=lambda approval: None):
        (approval,) = eventually(self.reviewer.approvals, 2 * PATIENCE_SECONDS)
        try:
            check(approval)
        except BaseException:
            self.reviewer.decide(approval, False, "the test failed")
            raise
        return self.reviewer.decide(approval, approve, None if approve else "the count is wrong")

    @contextmanager
    def reviewing(self, approve=True, check=lambda approval: None):
        """Decides one approval while the block runs."""
        with ThreadPoolExecutor() as pool:
            decided = pool.submit(self.decide_next, approve, check)
            yield
            decided.result()

    @contextmanager
    def receipt(self):
        """A new draft, which the block must post with this reference, held once, at Receive."""
        draft, reference = self.new_draft(), "Lieferschein № 7 – Ø€"

        def check(approval):
            assert approval.summary == f"{draft['number']}: Click the button “Receive”"
            assert [one.after for one in approval.fields if one.before != one.after] == [reference]
            assert self.shipment(draft["id"])["state"] == "draft"

        before = len(self.reviewer.approvals(None))
        with self.reviewing(check=check):
            yield draft["number"], reference
        posted = self.shipment(draft["id"])
        assert (posted["state"], posted["reference"]) == ("received", reference)
        assert len(self.reviewer.approvals(None)) == before + 1
