"""Servers on localhost, and a browser to visit them, for as long as a test needs them."""

import os
import shutil
import socket
import subprocess
import sys
import time
from contextlib import contextmanager, suppress
from pathlib import Path

import psutil
import pytest

ROOT = Path(__file__).resolve().parents[1]
# Playwright adds flags of its own that disable the browser's background requests.
CHROMIUM_FLAGS = ["--disable-gpu", "--disable-quic"]


@pytest.fixture(scope="module")
def browser():
    from playwright.sync_api import sync_playwright

    chromium = shutil.which("chromium") or shutil.which("chromium-browser")
    if not chromium:
        required = os.getenv("CI") == "true" and sys.platform == "linux"
        (pytest.fail if required else pytest.skip)("chromium is not on PATH")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=chromium, args=CHROMIUM_FLAGS)


def find_free_port():
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return listener.getsockname()[1]


@contextmanager
def run_server(command, port, working_directory, settings):
    """Run a command until the block ends. The block begins once the port accepts connections."""
    environment = os.environ | {name: str(value) for name, value in settings.items()}
    server = psutil.Popen(command, cwd=working_directory, env=environment, stdin=subprocess.DEVNULL)
    try:
        deadline = time.monotonic() + 180
        while not is_listening(port):
            assert server.poll() is None, "the server stopped; its output says why"
            assert time.monotonic() < deadline, "the server did not start listening"
            time.sleep(0.2)
        yield server
    finally:
        if server.poll() is None:
            processes = [server, *server.children(recursive=True)]
            server.terminate()
            for process in psutil.wait_procs(processes, timeout=20)[1]:
                with suppress(psutil.NoSuchProcess):
                    process.kill()


def is_listening(port):
    with socket.socket() as client:
        return client.connect_ex(("127.0.0.1", port)) == 0
