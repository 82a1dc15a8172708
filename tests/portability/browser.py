"""Publish the first lesson with JupyterLite, as docs/platforms.md says, and run it in Chromium.

Pyodide's own site isn't needed. A local server stands in for it, with the runtime from npm,
wheels from PyPI, and an empty wheel for each library that only that site has.

    python browser.py RUNTIME WHEEL NOTEBOOK ABSENT...
"""

import hashlib
import http.server
import json
import shutil
import subprocess
import sys
import threading
import zipfile
from pathlib import Path

from playwright.sync_api import sync_playwright

_NEEDED = "ipython jedi micropip numpy packaging platformdirs protobuf requests tqdm"
_KERNEL = "@jupyterlite/pyodide-kernel-extension:kernel"
_NOTEBOOK = "window.jupyterapp?.shell.currentWidget"


def _empty_wheel(folder, name, version):
    stem = f"{name.replace('-', '_')}-{version}"
    with zipfile.ZipFile(folder / f"{stem}-py3-none-any.whl", "w") as wheel:
        info = f"{stem}.dist-info"
        wheel.writestr(
            f"{info}/METADATA", f"Metadata-Version: 2.1\nName: {name}\nVersion: {version}\n"
        )
        wheel.writestr(f"{info}/WHEEL", "Wheel-Version: 1.0\nTag: py3-none-any\n")
        wheel.writestr(f"{info}/RECORD", "")


def make_distribution(runtime, folder, absent):
    shutil.copytree(runtime, folder)
    lock = json.loads((folder / "pyodide-lock.json").read_bytes())
    served, real = lock["packages"], _NEEDED.split()
    for name in real:  # which grows by what each one needs
        real += {each.replace("_", "-") for each in served[name]["depends"]} - {*real}
    pins = [x if x == "numpy" else f"{x}=={served[x]['version']}" for x in real]
    wasm = f"pyemscripten_{lock['info']['abi_version']}_wasm32"
    platform = ["--platform", wasm, "--python-version", lock["info"]["python"]]
    pip = [sys.executable, "-m", "pip", "download", "-qq", "--no-deps", "--only-binary=:all:"]
    subprocess.run([*pip, *platform, "--dest", folder, *pins], check=True)
    for name in absent:
        _empty_wheel(folder, name, served[name]["version"])
        served[name]["depends"] = []
    lock["packages"] = {}
    for wheel in folder.glob("*.whl"):
        name, version = wheel.name.lower().split("-")[:2]
        name, digest = name.replace("_", "-"), hashlib.sha256(wheel.read_bytes()).hexdigest()
        found = {"file_name": wheel.name, "version": version, "sha256": digest}
        lock["packages"][name] = served[name] | found
    (folder / "pyodide-lock.json").write_text(json.dumps(lock))


def publish(wheel, notebook, address):
    document = json.loads(notebook.read_bytes())
    first = {"cell_type": "code", "id": "first", "metadata": {}, "execution_count": None}
    document["cells"].insert(0, first | {"source": "import no_pictures", "outputs": []})
    notebook.write_text(json.dumps(document))
    shutil.copy(Path(__file__).with_name("no_pictures.py"), notebook.parent)
    page = (Path(__file__).parents[2] / "docs" / "platforms.md").read_text("utf-8")
    Path("jupyter_lite_config.json").write_text(page.split("```json")[1].split("```")[0])
    Path("wheels").mkdir()
    shutil.copy(wheel, "wheels")
    kernel = {_KERNEL: {"pyodideUrl": f"{address}/pyodide/pyodide.mjs"}}
    settings = {"jupyter-config-data": {"exposeAppInBrowser": True, "litePluginSettings": kernel}}
    Path("jupyter-lite.json").write_text(json.dumps(settings))
    build = [Path(sys.executable).with_name("jupyter-lite"), "build"]
    build += ["--pyodide-lock-url", f"{address}/pyodide/pyodide-lock.json"]
    done = subprocess.run(build, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr


class _Quiet(http.server.SimpleHTTPRequestHandler):
    def log_message(self, *words):
        pass


def cells_after_running(link):
    with sync_playwright() as playwright:
        only_here = ["--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1"]
        browser = playwright.chromium.launch(
            executable_path=shutil.which("chromium"), args=only_here
        )
        page = browser.new_page()
        page.on("pageerror", lambda error: print(f"  The page says: {error}", flush=True))
        page.set_default_timeout(180_000)
        page.goto(link)
        page.wait_for_function(f"{_NOTEBOOK}?.sessionContext?.session?.kernel?.status == 'idle'")
        page.evaluate("window.jupyterapp.commands.execute('notebook:run-all-cells')")
        cells = page.evaluate(f"{_NOTEBOOK}.content.model.toJSON()")["cells"]
    return [cell for cell in cells if cell["cell_type"] == "code"]


def main(runtime, wheel, notebook, *absent):
    make_distribution(runtime, Path("pyodide"), absent)
    with http.server.ThreadingHTTPServer(("127.0.0.1", 0), _Quiet) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        address = f"http://127.0.0.1:{server.server_port}"
        publish(wheel, Path(notebook), address)
        cells = cells_after_running(f"{address}/site/lab/index.html?path={Path(notebook).name}")
        server.shutdown()
    outputs = [output for cell in cells for output in cell["outputs"]]
    errors = ["\n".join(each["traceback"]) for each in outputs if each["output_type"] == "error"]
    assert not errors, errors[0]
    assert all(cell["execution_count"] for cell in cells), "not all cells were run"
    checks = sum(cell["source"].count("course.check(") for cell in cells)
    right = sum(x.get("data", {}).get("text/plain", "").startswith("Right") for x in outputs)
    assert 0 < checks == right, outputs
    print(f"  {len(cells)} cells ran, and {right} exercises were judged right")


if __name__ == "__main__":
    main(*sys.argv[1:])
