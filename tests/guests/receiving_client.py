"""Stands in for Tryton's client in a guest: it sends the requests of one goods receipt, and no more.

It reads a user, a password, a shipment's number and a reference from the terminal, then a line of
`product=quantity` for each product, and then an empty line. The window's title says how far it is.
"""

import base64
import http.client
import json
from typing import Any

connection = http.client.HTTPConnection("erp.test", 8000)
headers = {"Content-Type": "application/json"}


def show(title: str) -> None:
    print(f"\033]2;{title}\007{title}", flush=True)


def call(method: str, *params: object) -> Any:
    body = json.dumps({"id": 1, "method": method, "params": params})
    connection.request("POST", "/demo/", body, headers)
    return json.load(connection.getresponse())["result"]


def shipments(method: str, *params: object) -> Any:
    return call(f"model.stock.shipment.in.{method}", *params, {"company": 1})


def log_in() -> None:
    user, password = input(), input()
    number, key = call("common.db.login", user, {"password": password})[:2]
    session = base64.b64encode(f"{user}:{number}:{key}".encode()).decode()
    headers["Authorization"] = f"Session {session}"


def receive() -> None:
    number, reference = input(), input()
    quantities = dict(line.rsplit("=", 1) for line in iter(input, ""))
    ids = shipments("search", [["number", "=", number]], 0, None, None)
    (shipment,) = shipments("read", ids, ["number", "reference", "state", "incoming_moves"])
    fields = ["quantity", "product.rec_name"]
    lines = call("model.stock.move.read", shipment["incoming_moves"], fields, {"company": 1})
    by_product = {line["product."]["rec_name"]: line["id"] for line in lines}
    edits = [
        ["write", [by_product[product]], {"quantity": float(quantity)}]
        for product, quantity in quantities.items()
    ]
    shipments("write", ids, {"reference": reference, "incoming_moves": edits})
    shipments("receive", ids)


# The first lookup of a name loads this, which is slow in an emulated guest.
"".encode("idna")
try:
    for title, step in ("Terminal", log_in), ("Logged in", receive):
        show(title)
        step()
    show("Received")
except (OSError, KeyError, ValueError, http.client.HTTPException) as error:
    show(f"Failed: {error!r}")
input()
