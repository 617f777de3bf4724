import sys

import pyodbc

LOGIN = (
    f"Driver=PostgreSQL Unicode;Server=127.0.0.1;Port={sys.argv[1]};Database=books;"
    f"Uid=clerk;Pwd={sys.argv[2]};UseDeclareFetch=1;Fetch=4"
)
INSERT = "INSERT INTO ledger (id, note) VALUES (?, ?)"

connection = pyodbc.connect(LOGIN)
cursor = connection.cursor()
cursor.execute(INSERT, 2, "Müller's")
connection.commit()
cursor.executemany(INSERT, [(number, "x") for number in range(10, 20)])
try:
    cursor.execute(INSERT, 2, "twice")
except pyodbc.IntegrityError as error:
    print(error.args[0])
connection.commit()
cursor.execute("DELETE FROM ledger")
connection.rollback()
connection.autocommit = True
print(cursor.execute("SELECT id, note, amount FROM ledger ORDER BY id").fetchall())
print([column.column_name for column in cursor.columns("ledger")])
