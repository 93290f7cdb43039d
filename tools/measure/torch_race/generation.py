"""One rank of `./dev measure torch_generation`."""

import functools
from datetime import timedelta
from typing import Any

import torch
import torch.distributed as dist
import transformers
import transformers.distributed
from torch.distributed.device_mesh import DeviceMesh
from torch.testing._internal.distributed import fake_pg  # noqa: F401 (registers "fake")

from .timing import medians, say

MODEL = "HuggingFaceTB/SmolLM2-135M-Instruct"
PROMPT = "A collective communication library is"
TOKENS = 16

# The last communicates nothing, so its tokens are wrong and its time is the least possible.
BACKENDS = "gloo", "convoke", "fake"


def sharded_model(backend: str) -> Any:
    mesh = DeviceMesh.from_group(dist.new_group(backend=backend), "cpu", mesh_dim_names=("tp",))
    sharding = transformers.distributed.DistributedConfig(tp_size=mesh.size())
    return transformers.AutoModelForCausalLM.from_pretrained(
        MODEL, dtype=torch.float32, distributed_config=sharding, device_mesh=mesh
    )


def race(rank: int, size: int, folder: str, rounds: int) -> None:
    dist.init_process_group("convoke", f"file://{folder}/store", timedelta(minutes=5), size, rank)
    transformers.logging.disable_progress_bar()
    prompt = transformers.AutoTokenizer.from_pretrained(MODEL)(PROMPT, return_tensors="pt")
    length = {"min_new_tokens": TOKENS, "max_new_tokens": TOKENS}
    steps = [
        functools.partial(sharded_model(backend).generate, **prompt, **length, do_sample=False)
        for backend in BACKENDS
    ]
    if not steps[0]().equal(steps[1]()):
        raise RuntimeError("Convoke's tokens differ from Gloo's")

    gloo, convoke, alone = (1e3 * seconds / TOKENS for seconds in medians([*steps], rounds))
    say(f"PyTorch {torch.__version__}, {size} ranks, medians of {rounds} rounds, in ms a token")
    say(f"Gloo {gloo:.1f}, Convoke {convoke:.1f}: a speed-up of {gloo / convoke:.2f}")
    say(f"With no communication {alone:.1f}, so Convoke costs {1 - alone / convoke:.0%} of a token")
    dist.destroy_process_group()
