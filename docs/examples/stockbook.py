"""A small desktop client that books goods into PostgreSQL. It knows nothing of deskgate."""

import gi
import psycopg2

gi.require_version("Gtk", "3.0")
from gi.repository import Gtk


def main() -> None:
    window, column = Gtk.Window(title="Stock book"), Gtk.Grid(row_spacing=8, column_spacing=8)
    fields = {name: Gtk.Entry() for name in ("Item", "Quantity")}
    for row, (name, field) in enumerate(fields.items()):
        column.attach(Gtk.Label(label=name, mnemonic_widget=field, xalign=0), 0, row, 1, 1)
        column.attach(field, 1, row, 1, 1)
    button, status = Gtk.Button(label="Post"), Gtk.Label()
    column.attach(button, 1, 2, 1, 1)
    column.attach(status, 0, 3, 2, 1)
    connections: list[psycopg2.extensions.connection] = []

    def post(_: object) -> None:
        try:
            if not connections:
                connections.append(
                    psycopg2.connect(host="db.example", dbname="stock", user="clerk")
                )
            with connections[0] as database, database.cursor() as cursor:
                cursor.execute(
                    "INSERT INTO receipts (item, quantity) VALUES (%s, %s) RETURNING number",
                    [field.get_text() for field in fields.values()],
                )
                number = cursor.fetchone()[0]
            status.set_text(f"Posted as number {number}")
        except psycopg2.Error as error:
            status.set_text(str(error))

    button.connect("clicked", post)
    window.set_border_width(24)
    window.add(column)
    window.show_all()
    Gtk.main()


main()
