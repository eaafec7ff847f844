"""`make stack`: runs the cluster until Ctrl-C."""

import shlex
import shutil
import signal
import sys
import tempfile
from contextlib import suppress
from pathlib import Path

from tests.stack.cluster import SERVICES, Stack


def main():
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    # The emulator forgets its objects when it stops, so nothing else of a run is worth keeping.
    with tempfile.TemporaryDirectory(prefix="cytotriage-stack-") as folder, Stack(folder) as stack:
        for service in (*SERVICES, "tiler", "api"):
            stack.add(service)
        stack.add("methylation", "--public-url", stack.services["api"].url)
        stack.add_uploader()
        stack.wait_ready()
        exports = Path(folder) / "env"
        exports.write_text("".join(f"export {name}={shlex.quote(value)}\n" for name, value in stack.settings.items()))
        for name, service in stack.services.items():
            print(f"{name:12}http://127.0.0.1:{service.metrics_port}/metrics")
        stack.command("access", "set", "developer", "--role=pathologist", "--role=admin")
        print(
            "\nDashboard:",
            stack.command("access", "link", "developer", "--url", stack.services["api"].url).stdout,
            end="",
        )
        command = shlex.quote(shutil.which("cytotriage", path=Path(sys.executable).parent) or "cytotriage")
        print(f"\nLogs are in {folder}/logs. Ctrl-C stops the stack and deletes its folder. In another terminal:\n")
        print(f"    . {exports}\n    {command} simulate {stack.incoming}/a.ndpi --diameter-mm 7 --ds-cells 5")
        print(f"    {command} results\n    {command} doctor", flush=True)
        with suppress(KeyboardInterrupt):
            while True:
                signal.pause()


if __name__ == "__main__":
    main()
