"""Serves the demo ERP from the folder given as the only argument, on a free loopback port.

Reads the scoped account's new password from standard input, prints the port, and stops when
standard input closes, so that it cannot outlive the program that started it.
"""

import os
import sys
import threading

DATABASE = "demo"


def main() -> None:
    os.environ["TRYTOND_DATABASE__PATH"] = sys.argv[1]
    password = sys.stdin.readline().strip()

    from trytond.pool import Pool
    from trytond.transaction import Transaction
    from trytond.wsgi import app
    from werkzeug.serving import make_server

    Pool.start()
    pool = Pool(DATABASE)
    pool.init()
    with Transaction().start(DATABASE, 0):
        users = pool.get("res.user")
        # receiver-2 has the password with -2 after it.
        for user in users.search([("login", "like", "receiver%")]):
            users.write([user], {"password": password + user.login.removeprefix("receiver")})

    server = make_server("127.0.0.1", 0, app, threaded=True)
    threading.Thread(target=server.serve_forever, daemon=True).start()
    print(server.server_port, flush=True)
    sys.stdin.read()
    os._exit(0)  # Long polls would keep an orderly exit waiting.


if __name__ == "__main__":
    main()
