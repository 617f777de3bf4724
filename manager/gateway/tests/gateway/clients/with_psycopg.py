import sys

import psycopg

LOGIN = f"host=127.0.0.1 port={sys.argv[1]} dbname=books user=clerk password={sys.argv[2]}"
INSERT = "INSERT INTO ledger (id, note) VALUES (%s, %s)"

with psycopg.connect(LOGIN) as connection:
    connection.execute(INSERT, (2, "Müller's"))
    connection.commit()
    # Often enough to be prepared, and sent as a pipeline.
    connection.cursor().executemany(INSERT, [(number, "x") for number in range(10, 20)])
    try:
        with connection.transaction():
            connection.execute(INSERT, (2, "twice"))
    except psycopg.errors.UniqueViolation as error:
        print(error.sqlstate)
    with connection.cursor().copy("COPY drafts FROM STDIN") as copy:
        copy.write_row((1, "copied"))
    connection.commit()
    connection.execute("DELETE FROM drafts")
    connection.rollback()
    with connection.cursor("pages", binary=True) as cursor:
        cursor.execute("SELECT id, note, amount FROM ledger ORDER BY id")
        print(cursor.fetchmany(3), cursor.fetchall())
