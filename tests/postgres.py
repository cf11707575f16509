"""A throwaway PostgreSQL cluster on loopback, one for each pytest process.

Ask for the `postgres` fixture: `postgres.location` is the URL of an empty database, and
`postgres.server.stop()` is a crash. The next test finds the server running again.
"""

import os
import secrets
import shutil
import signal
import socket
import subprocess
import tempfile
import time
from pathlib import Path
from urllib.parse import quote

import psycopg
import pytest

from tests.browser import find_tool

USER = "keeper"
# Random, since the port is open to the machine's other users, and in need of URL-encoding.
SECRET = secrets.token_hex(8)
PASSWORD = f"p@ss/ &%:{SECRET}"
_SETTINGS = {
    "listen_addresses": "127.0.0.1",
    "unix_socket_directories": "",
    "fsync": "off",
    "shared_buffers": "16MB",
    "autovacuum": "off",
}


class Server:
    def __init__(self, folder):
        debian = sorted(Path("/usr/lib/postgresql").glob("*/bin/initdb"), reverse=True)
        self._programs = Path(find_tool("initdb", *map(str, debian))).resolve().parent
        self._folder, self._process, self.port = folder, None, None
        self._run_as = {"cwd": folder}
        (folder / "password").write_text(PASSWORD)
        if os.geteuid() == 0:  # PostgreSQL refuses to run as root
            import pwd

            nobody = pwd.getpwnam("nobody")
            self._run_as |= {"user": nobody.pw_uid, "group": nobody.pw_gid, "extra_groups": []}
            for path in (folder, folder / "password"):
                os.chown(path, nobody.pw_uid, nobody.pw_gid)
        options = f"-D data -U {USER} --pwfile password -A scram-sha-256 -E UTF8 --no-locale -N"
        command = [self._programs / "initdb", *options.split()]
        done = subprocess.run(command, capture_output=True, text=True, timeout=120, **self._run_as)
        assert done.returncode == 0, done.stderr

    def start(self):
        """On the same port as before, unless something else has taken it meanwhile."""
        if self._process:
            return
        for _ in range(5):
            self.port = self.port or _free_port()
            settings = [f"--{name}={value}" for name, value in _SETTINGS.items()]
            command = [self._programs / "postgres", "-D", "data", f"--port={self.port}", *settings]
            with (self._folder / "log").open("w") as log:
                self._process = subprocess.Popen(command, stdout=log, stderr=log, **self._run_as)
            if self._becomes_ready():
                return
            self.stop()
            self.port = None
        pytest.fail(f"PostgreSQL did not start:\n{(self._folder / 'log').read_text()}")

    def _becomes_ready(self):
        deadline = time.monotonic() + 60
        while self._process.poll() is None and time.monotonic() < deadline:
            if "ready to accept connections" in (self._folder / "log").read_text():
                return True
            time.sleep(0.01)
        return False

    def stop(self):
        """At once, as in a crash: open transactions are cut off, and committed ones survive."""
        if self._process:
            self._process.send_signal(signal.SIGQUIT)
            self._process.wait(timeout=60)
            self._process = None


class Database:
    BYTES = r"'\xff'::bytea"

    def __init__(self, server):
        self.server = server

    @property
    def location(self):
        return self.url()

    def url(self, scheme="postgresql", user=USER, password=PASSWORD):
        login = f"{user}:{quote(password, safe='')}" if password else user
        return f"{scheme}://{login}@127.0.0.1:{self.server.port}/postgres"

    def connect(self):
        return psycopg.connect(self.location, autocommit=True)

    def execute(self, script):
        with self.connect() as connection:
            connection.execute(script)

    def is_untouched(self):
        with self.connect() as connection:
            return not connection.execute("SELECT FROM pg_stat_user_tables").rowcount


@pytest.fixture(scope="session")
def postgres_server():
    # Not under tmp_path, which only the user who runs the tests may enter.
    folder = Path(tempfile.mkdtemp(prefix="dpsynth-postgres-"))
    server = None
    try:
        server = Server(folder)
        yield server
    finally:
        if server:
            server.stop()
        shutil.rmtree(folder)


@pytest.fixture
def postgres(postgres_server):
    postgres_server.start()
    database = Database(postgres_server)
    database.execute("DROP SCHEMA IF EXISTS public, other CASCADE; CREATE SCHEMA public")
    return database


def _free_port():
    with socket.socket() as listener:
        listener.bind(("127.0.0.1", 0))
        return listener.getsockname()[1]
