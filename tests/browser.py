"""Opens a page in headless Chromium, through its command line alone.

The page is served unchanged from a local server, in a frame of the size asked for. A script outside
the frame measures it, so the page's own ban on scripts stays in force.
"""

import html
import json
import os
import re
import shutil
import subprocess
import tempfile
import threading
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import pytest

DESKTOP, PHONE = (1280, 800), (375, 667)
_FLAGS = [
    "--headless",
    "--disable-gpu",
    "--disable-quic",
    "--no-first-run",
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-sync",
    "--disable-dev-shm-usage",
    "--hide-scrollbars",
    "--no-proxy-server",
    "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1",
]
_HARNESS = """<!DOCTYPE html><link rel="icon" href="data:,"><body style="margin:0">
<iframe src="/page" style="display:block;border:0;width:%dpx;height:%dpx"></iframe>
<pre id="result" hidden></pre>
<script>
onload = () => {
  let result;
  try { result = {value: ((window, document) => (%s))(frames[0], frames[0].document)}; }
  catch (error) { result = {error: String(error)}; }
  document.getElementById("result").textContent = JSON.stringify(result);
};
</script>"""
# What sticks out of the window, unless it is in a box that scrolls or clips on purpose.
_SURVEY = """{
  text: document.body.innerText,
  first_screen: [...document.querySelectorAll("h1, h2, p, dt, dd")]
    .filter(e => e.getBoundingClientRect().bottom <= window.innerHeight)
    .map(e => e.textContent).join(" "),
  tags: [...new Set([...document.querySelectorAll("*")].map(e => e.localName))],
  attributes: [...new Set([...document.querySelectorAll("*")].flatMap(e => e.getAttributeNames()))],
  overflow: document.documentElement.scrollWidth - window.innerWidth,
  scrolling: [...document.querySelectorAll("body *")]
    .filter(e => window.getComputedStyle(e).overflowX == "auto" && e.scrollWidth > e.clientWidth)
    .map(e => e.textContent.trim().slice(0, 40)),
  requests: window.performance.getEntriesByType("resource").map(entry => entry.name),
}"""


def find_tool(*names):
    """The first of these programs on PATH. Without one the test skips, but in CI it fails."""
    for name in names:
        if path := shutil.which(name):
            return path
    message = f"{names[0]} is not installed; `make tools` installs it where it can"
    if os.environ.get("DPSYNTH_REQUIRE_TOOLS") == "1":
        pytest.fail(message)
    pytest.skip(message)


def evaluate(page, expression, size=DESKTOP):
    """The value of a JavaScript expression, in which `window` and `document` are the page's."""
    with _served(page, _HARNESS % (*size, expression)) as address:
        dom = _chromium("--dump-dom", address).decode()
    result = json.loads(html.unescape(re.search(r'<pre id="result"[^>]*>(.*?)</pre>', dom)[1]))
    assert "error" not in result, result["error"]
    return result.get("value")


def measure_columns(page, size=DESKTOP):
    """What every page's tests ask: its text, its elements, what overflows and what it fetched."""
    return evaluate(page, _SURVEY, size)


def screenshot(page, path, size=DESKTOP):
    with _served(page, _HARNESS % (*size, "null")) as address:
        _chromium(f"--screenshot={path}", f"--window-size={size[0]},{size[1]}", address)


def print_to_pdf(page, path):
    """Returns the number of sheets."""
    with _served(page) as address:
        _chromium(f"--print-to-pdf={path}", "--no-pdf-header-footer", f"{address}page")
    return len(re.findall(rb"/Type\s*/Page\b", Path(path).read_bytes()))


def _chromium(*arguments):
    program = find_tool("chromium", "chromium-browser", "google-chrome")
    # It will not start as root with its sandbox on.
    as_root = ["--no-sandbox"] if hasattr(os, "geteuid") and os.geteuid() == 0 else []
    with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as profile:
        command = [program, *_FLAGS, *as_root, f"--user-data-dir={profile}", *arguments]
        done = subprocess.run(command, capture_output=True, timeout=120)
    assert done.returncode == 0, done.stderr.decode(errors="replace")[-2000:]
    return done.stdout


@contextmanager
def _served(page, harness=""):
    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            self.send_response(200)
            self.send_header("Content-Type", "text/html; charset=utf-8")
            self.end_headers()
            self.wfile.write({"/": harness, "/page": page}.get(self.path, "").encode())

        def log_message(self, *_):
            pass

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=(0.02,), daemon=True).start()
        try:
            yield f"http://127.0.0.1:{server.server_port}/"
        finally:
            server.shutdown()
