"""Store a folder of DICOM in a new Orthanc, and save the CT as Orthanc decodes it.

Debian's Orthanc cannot be told which address to listen on. So this runs in a network namespace of its
own, where there is only loopback: unshare -rn python orthanc_round_trip.py DICOM_FOLDER WORK_FOLDER
"""

import json
import socket
import subprocess
import sys
import time
import urllib.request
from pathlib import Path

PORT = 8042


def ask(path, body=None):
    opener = urllib.request.build_opener(urllib.request.ProxyHandler({}))
    with opener.open(f"http://127.0.0.1:{PORT}/{path}", body, timeout=30) as reply:
        return reply.read()


def wait_for_start():
    for _ in range(300):
        try:
            return ask("system")
        except OSError:
            time.sleep(0.1)
    sys.exit("Orthanc did not start.")


def main(dicom, work):
    if [name for _, name in socket.if_nameindex()] != ["lo"]:
        sys.exit("There are other interfaces than loopback. Run this under unshare -rn.")
    subprocess.run(["ip", "link", "set", "lo", "up"], check=True)
    settings = {"StorageDirectory": str(work / "db"), "HttpPort": PORT, "DicomServerEnabled": False}
    (work / "orthanc.json").write_text(json.dumps(settings))
    with subprocess.Popen(["Orthanc", work / "orthanc.json"]) as server:
        try:
            wait_for_start()
            stored = {path.name: json.loads(ask("instances", path.read_bytes())) for path in dicom.iterdir()}
            series = stored["CT0001.dcm"]["ParentSeries"]
            (work / "hu.npy").write_bytes(ask(f"series/{series}/numpy"))
            order = json.loads(ask(f"series/{series}/ordered-slices"))["SlicesShort"]
            tags = [json.loads(ask(f"instances/{each[0]}/simplified-tags")) for each in order]
            studies = len(json.loads(ask("studies")))
            (work / "found.json").write_text(json.dumps({"slices": tags, "studies": studies}))
        finally:
            server.terminate()


if __name__ == "__main__":
    main(*map(Path, sys.argv[1:]))
