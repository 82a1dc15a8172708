"""The one table of samples for `tf.*`, in a file for each family.

`SAMPLES` gives expressions for a name, such as "tf.io.read_file". Each is evaluated with deepkit's
`tf` and with the real one, in an empty folder, and must give the same values, shapes and dtypes.
A file's `HELPERS` are functions that its expressions may call. Pass them `tf`.
"""

import importlib
import pkgutil

SAMPLES, HELPERS = {}, {}
for file in pkgutil.iter_modules(__path__, f"{__name__}."):
    names = vars(importlib.import_module(file.name))
    SAMPLES |= names.get("SAMPLES", {})
    HELPERS |= names.get("HELPERS", {})
