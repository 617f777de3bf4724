"""Work inside a session's guest."""

import uuid

from deskgate import DeskgateError, actions

from .machine import eventually


def find(desktop, role, name):
    def look():
        try:
            return [one for one in desktop.elements() if (one.role, one.name) == (role, name)]
        except DeskgateError as error:
            assert error.status == 502

    return eventually(look)[0].bounds.centre


def start_as_root(desktop, script):
    """Only the image in `tests/faults/intruder` obeys this."""
    name = uuid.uuid4().hex
    desktop.put_file("root.sh", f"# {name}\n{script}\n".encode())
    return name


def output(desktop, name):
    eventually(lambda: name in [file.name for file in desktop.files().results], patience=900)
    return desktop.get_file(name).decode().strip()


def as_root(desktop, script):
    return output(desktop, start_as_root(desktop, script))


def in_terminal(desktop, script):
    """Runs a script in the workbench's terminal, and gives what it printed."""
    name = uuid.uuid4().hex[:8]
    desktop.put_file(name, f"{{\n{script}\n}} >/tmp/{name} 2>&1; mv /tmp/{name} outbox\n".encode())
    assert desktop.act(actions.type_text(f"bash inbox/{name}\n"), settle_seconds=0).done
    return output(desktop, name)
