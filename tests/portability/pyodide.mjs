// Install the wheel in Pyodide with micropip, and run a script of the current folder there.
import { pathToFileURL } from "node:url";

const [runtime, packages, wheel, absent, ...command] = process.argv.slice(2);
const { loadPyodide } = await import(pathToFileURL(`${runtime}/pyodide.mjs`));
const pyodide = await loadPyodide({ env: { DEEPKIT_OFFLINE: "1" }, packageBaseUrl: `${runtime}/` });
pyodide.mountNodeFS("/packages", packages);
pyodide.mountNodeFS("/work", process.cwd());

const program = `
import json, os, runpy, sys
sys.path += ["/packages", "/work"]
os.chdir("/work")
import micropip

# Their versions must satisfy the wheel, but importing one of them fails.
for name, version in json.loads(absent).items():
    micropip.add_mock_package(name, version, modules={})
await micropip.install(f"emfs:/work/{wheel}")
sys.argv = list(command)
try:
    runpy.run_path(sys.argv[0], run_name="__main__")
except SystemExit as end:  # which would get past the catch below
    raise RuntimeError(end.code) from None
`;
try {
  await pyodide.runPythonAsync(program, { globals: pyodide.toPy({ wheel, absent, command }) });
} catch (error) {
  console.error(error.message);
  process.exit(1);
}
