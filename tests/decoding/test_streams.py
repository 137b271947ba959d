import subprocess
import sys

import pytest

PROGRAM = """
import threading
from cfgdecode.decoding.streams import Stream

class Endless:
    stopped = threading.Event()
    stop = stopped.set

    def run(self, on_text, on_step):
        on_text("a")
        self.stopped.wait()
        threading.Event().wait(0.1)  # The rest of its pass.
        print("stopped")

def read_after_the_main_thread():
    threading.main_thread().join()
    print(Endless.stopped.is_set())

stream = Stream(Endless)
next(stream)
threading.Thread(target=read_after_the_main_thread).start()
"""


@pytest.mark.parametrize("ending", ["", "raise KeyboardInterrupt"])
def test_an_exit_stops_an_open_stream_once_no_thread_can_read_it(ending):
    command = [sys.executable, "-c", PROGRAM + ending]
    result = subprocess.run(command, capture_output=True, text=True, timeout=60, check=False)
    assert result.stdout.split() == ["False", "stopped"]
