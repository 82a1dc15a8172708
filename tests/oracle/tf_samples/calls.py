"""Writing samples briefly."""


def calls(module, table):
    """Each line is a name, and then its arguments for each call, with " | " between them."""
    samples = {}
    for line in filter(str.strip, table.splitlines()):
        name, _, rest = line.strip().partition(" ")
        path = f"{module}.{name}"
        samples.setdefault(path, []).extend(f"{path}({each})" for each in rest.split(" | "))
    return samples


def refuses(function):
    """Return True if the data make the function raise. Otherwise the sample fails."""
    try:
        function()
    except (AttributeError, NameError):
        raise
    except Exception:
        return True
    raise AssertionError("Nothing was raised.")


HELPERS = {"refuses": refuses}
