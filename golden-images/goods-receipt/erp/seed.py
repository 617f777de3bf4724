"""Creates the demo ERP's database in the folder given as the only argument."""

import datetime
import os
import secrets
import sys
import tempfile
from decimal import Decimal
from pathlib import Path
from typing import Any

DATABASE = "demo"
PRODUCTS = {
    "Hex bolt M8x40": "0.12",
    "Flat washer M8": "0.02",
    "Ball bearing 6204": "3.40",
    "Drive belt A42": "7.90",
    "Hydraulic hose 2 m": "18.50",
    **{f"Spacer {length} mm": "0.30" for length in range(1, 31)},
}
SHIPMENTS = [
    ("Nordic Fasteners", "PO-4711", {"Hex bolt M8x40": 100, "Flat washer M8": 250}),
    ("Baltic Bearings", "PO-4712", {"Ball bearing 6204": 40}),
    ("Alpine Drives", "PO-4713", {"Drive belt A42": 12, "Ball bearing 6204": 8}),
    ("Harbour Hydraulics", "PO-4714", {"Hydraulic hose 2 m": 6}),
]


def model(name: str) -> Any:
    from proteus import Model

    return Model.get(name)


def find(kind: str, /, **equal: object) -> Any:
    (record,) = model(kind).find([(key, "=", value) for key, value in equal.items()])
    return record


def create(kind: str, /, **values: object) -> Any:
    record = model(kind)()
    for key, value in values.items():
        setattr(record, key, value)
    record.save()
    return record


def activate_stock_module() -> None:
    from trytond import commandline

    arguments = ["-d", DATABASE, "-u", "stock", "--activate-dependencies", "--email", ""]
    options = commandline.get_parser_admin().parse_args(arguments)

    from trytond import admin

    # Nobody needs the administrator's password, so it is random and thrown away.
    with tempfile.NamedTemporaryFile("w") as password:
        print(secrets.token_urlsafe(), file=password, flush=True)
        os.environ["TRYTONPASSFILE"] = password.name
        admin.run(options)


def create_company() -> Any:
    euro = create("currency.currency", name="Euro", code="EUR", symbol="€")
    party = create("party.party", name="Demo Machine Works")
    company = create("company.company", party=party, currency=euro)
    admin = find("res.user", login="admin")
    admin.companies.append(model("company.company")(company.id))
    admin.company = company
    admin.save()
    return company


def create_products() -> dict[str, Any]:
    unit = find("product.uom", name="Unit")
    return {
        name: create("product.template", name=name, default_uom=unit, type="goods").products[0]
        for name in PRODUCTS
    }


def create_shipments(company: Any) -> None:
    products = create_products()
    numbering = model("stock.configuration")(1).shipment_in_sequence
    numbering.prefix, numbering.number_next = "IN-", 1041
    numbering.save()
    warehouse = find("stock.location", type="warehouse")
    for name, reference, lines in SHIPMENTS:
        supplier = create("party.party", name=name)
        shipment = model("stock.shipment.in")()
        shipment.supplier = supplier
        shipment.reference = reference
        shipment.planned_date = datetime.date.today()
        for product, quantity in lines.items():
            move = shipment.incoming_moves.new()
            move.product = products[product]
            move.quantity = quantity
            move.from_location = supplier.supplier_location
            move.to_location = warehouse.input_location
            move.unit_price = Decimal(PRODUCTS[product])
            move.currency = company.currency
        shipment.save()


def create_receivers(company: Any) -> None:
    """The scoped accounts: they may post receipts, and only read the parties."""
    # Tryton lets everyone change a model that has no access rule.
    for name in ("party.party", "party.address", "party.contact_mechanism", "party.identifier"):
        create("ir.model.access", model=find("ir.model", model=name), perm_read=True)
    for login in ("receiver", "receiver-2", "receiver-3"):
        create_receiver(company, login)


def create_receiver(company: Any, login: str) -> None:
    user = model("res.user")(name="Goods receiver", login=login)
    user.groups.append(find("res.group", name="Stock"))
    user.companies.append(model("company.company")(company.id))
    user.company = company
    shipments = find("ir.model.data", module="stock", fs_id="act_shipment_in_form")
    opened_at_login = model("ir.action.act_window")(shipments.db_id).action
    user.actions.append(model("ir.action")(opened_at_login.id))
    user.save()


def main() -> None:
    folder = Path(sys.argv[1])
    (folder / f"{DATABASE}.sqlite").touch()
    os.environ["TRYTOND_DATABASE__PATH"] = str(folder)
    activate_stock_module()

    from proteus import config

    connection = config.set_trytond(f"sqlite:///{DATABASE}")
    company = create_company()
    with connection.set_context(model("res.user").get_preferences(True, {})):
        create_shipments(company)
        create_receivers(company)


if __name__ == "__main__":
    main()
