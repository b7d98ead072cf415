"""Real `dask scheduler` and `dask worker` processes, on loopback."""

import json
import os
import signal
import subprocess
import sys
import time

import pytest

ON_LOOPBACK = ["--host", "127.0.0.1", "--no-dashboard", "--dashboard-address", "127.0.0.1:0"]


class Processes:
    def __init__(self, folder):
        self.folder, self.started = folder, []
        self.file = folder / "scheduler.json"
        self.environment = {"TMPDIR": str(folder), "OPENBLAS_NUM_THREADS": "1"}

    def start(self, *arguments, environment=None, **options):
        environment = os.environ | self.environment | (environment or {})
        options = {"stderr": subprocess.DEVNULL, "cwd": self.folder} | options
        command = [sys.executable, "-m", *map(str, arguments)]
        self.started.append(subprocess.Popen(command, env=environment, text=True, **options))
        return self.started[-1]

    def scheduler(self, *arguments):
        where = ["--port", 0, "--scheduler-file", self.file, *ON_LOOPBACK]
        process = self.start("dask", "scheduler", *where, *arguments)
        self.until(lambda: self.file.exists() and self.file.read_text().endswith("}"))
        self.address = json.loads(self.file.read_text())["address"]
        return process

    def worker(self, **options):
        arguments = [self.address, "--nthreads", 1, "--no-nanny", *ON_LOOPBACK]
        return self.start("dask", "worker", *arguments, **options)

    def job(self, *arguments, settings=(), **options):
        arguments += tuple(f"--set={setting}" for setting in settings)
        return self.start("scalekpca", *arguments, stderr=subprocess.PIPE, **options)

    @staticmethod
    def until(condition, process=None):
        deadline = time.monotonic() + 90
        while not condition():
            assert time.monotonic() < deadline
            assert process is None or process.poll() is None, process.stderr.read()
            time.sleep(0.005)

    def stop(self):
        for process in self.started:
            process.send_signal(signal.SIGKILL)
            with process:
                process.wait()


@pytest.fixture
def processes(tmp_path):
    processes = Processes(tmp_path)
    yield processes
    processes.stop()
