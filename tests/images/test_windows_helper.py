"""The Windows helper under Wine, against the demo's program and two of Wine's own."""

import base64
import shutil
import subprocess

from harness import ROOT, eventually
from harness.wine import WINDOWS_PROGRAMS, Helper


def point_at(wine, control):
    x, y, width, height = (control["bounds"][key] for key in ("x", "y", "width", "height"))
    wine.run("xdotool", "mousemove", str(x + width // 2), str(y + height // 2))


def test_it_types_any_text_and_reads_fields_a_grid_and_what_input_would_activate(wine, helper):
    with wine.showing(helper, WINDOWS_PROGRAMS / "receipts.exe", "Goods receipt"):
        # With no window manager, keys go where the pointer is.
        point_at(wine, helper.find("text", "Supplier"))
        eventually(lambda: helper.ask("focus")["control"]["name"] == "Supplier")
        for text, following in (
            ("Müller 株式会社 😀", "Reference"),
            ("DN-7", "Item"),
            ("Bolt", "Quantity"),
        ):
            helper.type(text)
            wine.run("xdotool", "key", "Tab")
            eventually(lambda name=following: helper.ask("focus")["control"]["name"] == name)
        helper.type("96")
        wine.run("xdotool", "key", "Return")
        eventually(lambda: helper.find("cell", "Bolt"))
        form = helper.ask("form", labels=[])
        fields = {field["label"]: field["value"]["text"] for field in form["fields"]}
        assert (fields["Supplier"], fields["Reference"]) == ("Müller 株式会社 😀", "DN-7")
        (grid,) = form["tables"]
        assert grid["columns"] == ["Item", "Quantity"]
        assert [[cell["text"] for cell in row] for row in grid["rows"]] == [["Bolt", "96"]]
        assert helper.ask("identify", labels=["Reference"]) == ["DN-7"]
        assert helper.ask("focus")["default_button"]["name"] == "Add line"

        point_at(wine, helper.find("button", "Post"))
        eventually(lambda: (helper.ask("hit_test") or {}).get("control", {}).get("name") == "Post")
        wine.run("xdotool", "click", "1")
        eventually(lambda: helper.find("button", "Yes"))
        focus = helper.ask("focus")
        assert (focus["window"], focus["control"]["name"]) == ("Post receipt", "Yes")


def test_it_reads_programs_that_were_not_written_for_it(wine, helper):
    with wine.showing(helper, "notepad", "Untitled - Notepad"):
        eventually(lambda: helper.ask("focus")["control"]["role"] == "text")
        helper.type("Ωmega")
        assert helper.ask("focus")["control"]["value"] == "Ωmega"
    with wine.showing(helper, "winecfg", "Wine configuration"):
        assert helper.find("tab", "Graphics") and helper.find("button", "Cancel")
        assert "Windows" in helper.find("choice", "Windows Version")["value"]


def test_files_go_in_and_come_out_but_only_by_plain_names(wine, helper):
    data = base64.b64encode(b"\x00note").decode()
    helper.ask("write_file", name="Lieferschein ü.txt", offset=0, data=data, last=True)
    assert helper.ask("list_files") == []
    (wine.folder / "inbox/Lieferschein ü.txt").rename(wine.folder / "outbox/a")
    assert helper.ask("list_files") == [["a", 5]]
    assert helper.ask("read_file", name="a", offset=0) == {"data": data, "file_size": 5}
    for name in r"..\inbox\a", "C:a", "NUL", "a:stream":
        assert "chunk" not in helper.send({"read_file": {"name": name, "offset": 0}})
    assert "does not know the request" in helper.send("dance")["failed"]


def test_the_upgrade_script_puts_a_helper_in_place_that_says_its_version(wine, tmp_path):
    installed = wine.folder / ".wine/drive_c/Program Files/deskgate/deskgate-helper.exe"
    installed.parent.mkdir()
    installed.write_text("the old helper")
    shutil.copy(WINDOWS_PROGRAMS / "deskgate-helper.exe", tmp_path)
    script = (ROOT / "golden-images/helper/windows/upgrade.cmd").read_text()
    (tmp_path / "upgrade.cmd").write_text(script, newline="\r\n")
    wine.run("wine", "cmd", "/c", f"Z:{tmp_path}/upgrade.cmd".replace("/", "\\"))
    command = [installed, "--stdio", "--home", f"Z:{tmp_path}"]
    with wine.start(*command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as process:
        assert Helper(process).ask("version") > 4
