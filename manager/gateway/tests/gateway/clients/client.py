"""Usage: client.py SITE"""

import sys

import requests
import zeep
from requests.auth import HTTPDigestAuth

site = sys.argv[1]
with requests.Session() as session:
    listed = session.get(site + "list.txt", headers={"X-ERP-ClientID": "100"})
    print(len(listed.text), listed.headers["X-ERP-DocNo"], sorted(session.cookies.items()))
    print(session.get(site + "list.txt", headers={"If-None-Match": "*"}).status_code)
    print(session.post(site + "ok.txt").text, session.put(site + "ok.txt").status_code)
    print(
        session.post(site + "ok.txt", {"amount": 96}, files={"scan": ("ü.pdf", bytes(20480))}).text
    )
    print(session.post(site + "ok.txt", json={"amount": 96}).text)

    offer = session.get(site + "private/other").headers["WWW-Authenticate"]
    login = HTTPDigestAuth("ann", "secret") if offer.startswith("Digest") else ("ann", "secret")
    print(session.post(site + "private/post", {"amount": 96}, auth=login).text)

orders = zeep.Client(site + "orders.wsdl").create_service("{urn:orders}Orders", site + "orders.xml")
print(orders.GetOrder(Number="PO-7"))
