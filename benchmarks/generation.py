"""GPT-2's greedy generation, against transformers on PyTorch: `python benchmarks/generation.py`.

Each contestant runs in fresh processes, in turns, and deepkit's start with no compiled kernels.
The first call includes compiling; the speed is that of the best later call, prompt included.
"""

import argparse
import json
import os
import resource
import subprocess
import sys
import tempfile
import time

MODELS = ["distilbert/distilgpt2", "openai-community/gpt2"]
PROMPT = [464, 1266, 835, 284, 2193, 257, 649, 3303, 318]  # The best way to learn a new language is


def with_deepkit(name, prompts, count):
    import numpy as np

    from deepkit import hub

    model = hub.load(name)
    return lambda: model.generate(np.array(prompts), count, stop_at_end=False).tolist()


def with_transformers(name, prompts, count):
    import torch
    from transformers import GPT2LMHeadModel

    model, ids = GPT2LMHeadModel.from_pretrained(name), torch.tensor(prompts)
    model.generation_config.eos_token_id = None
    options = {"attention_mask": torch.ones_like(ids), "max_new_tokens": count, "do_sample": False}
    return torch.inference_mode()(lambda: model.generate(ids, **options).tolist())


CONTESTANTS = {"deepkit": with_deepkit, "transformers": with_transformers}


def timed(function, *args):
    start = time.perf_counter()
    return function(*args), time.perf_counter() - start


def measure(options):
    prompts = [(PROMPT * options.prompt)[: options.prompt]] * options.batch
    contestant = CONTESTANTS[options.contestant]
    write, loading = timed(contestant, options.models[0], prompts, options.tokens)
    ids, first = timed(write)
    best = min(timed(write)[1] for _ in range(3))
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024
    print(json.dumps({"ids": ids, "load": loading, "first": first, "best": best, "peak": peak}))


def in_new_process(contestant, name, options):
    sizes = [f"--{key}={getattr(options, key)}" for key in ("tokens", "prompt", "batch")]
    command = [sys.executable, __file__, name, f"--contestant={contestant}", *sizes]
    with tempfile.TemporaryDirectory() as cache:
        environment = os.environ | {"DEEPKIT_CACHE": cache}
        done = subprocess.run(command, env=environment, capture_output=True, text=True)
    if done.returncode:
        sys.exit(done.stderr)
    return json.loads(done.stdout.splitlines()[-1])


def compare(options):
    print("| Model | Library | Import and load, s | First call, s | Tokens a second | Peak MB |")
    print("|---|---|---|---|---|---|")
    for name in options.models:
        runs = {contestant: [] for contestant in CONTESTANTS}
        for _ in range(options.rounds):
            for contestant, results in runs.items():
                results.append(in_new_process(contestant, name, options))
        if runs["deepkit"][0]["ids"] != runs["transformers"][0]["ids"]:
            sys.exit(f"The two wrote different tokens with {name}.")
        for contestant, results in runs.items():
            keys = ("load", "first", "best", "peak")
            load, first, best, peak = (min(each[key] for each in results) for key in keys)
            speed = options.batch * options.tokens / best
            print(
                f"| {name} | {contestant} | {load:.1f} | {first:.1f} | {speed:.1f} | {peak:.0f} |"
            )


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("models", nargs="*", default=MODELS)
    parser.add_argument("--tokens", type=int, default=64, help="to write")
    parser.add_argument("--prompt", type=int, default=len(PROMPT), help="tokens to start from")
    parser.add_argument("--batch", type=int, default=1)
    parser.add_argument("--rounds", type=int, default=2)
    parser.add_argument("--contestant", choices=CONTESTANTS, help=argparse.SUPPRESS)
    chosen = parser.parse_args()
    (measure if chosen.contestant else compare)(chosen)
