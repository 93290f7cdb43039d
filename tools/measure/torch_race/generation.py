"""One rank of `./dev measure torch_generation`."""

import time
from statistics import median
from typing import Any

import torch
import torch.distributed as dist
import transformers
import transformers.distributed
from torch.testing._internal.distributed import fake_pg  # noqa: F401 (registers "fake")

import convoke.torch

MODEL = "HuggingFaceTB/SmolLM2-135M-Instruct"
PROMPT = "A collective communication library is"
TOKENS = 16

# The last communicates nothing, so its tokens are wrong and its time is the least possible.
BACKENDS = "gloo", "convoke", "fake"


def generate(backend: str, store: Any, timing_group: Any) -> tuple[float, Any]:
    """The slowest rank's seconds a token, and the tokens. transformers uses the default group."""
    dist.init_process_group(
        backend, store=store, rank=timing_group.rank(), world_size=timing_group.size()
    )
    sharding = transformers.distributed.DistributedConfig(tp_size=timing_group.size())
    model = transformers.AutoModelForCausalLM.from_pretrained(
        MODEL, dtype=torch.float32, distributed_config=sharding
    )
    prompt = transformers.AutoTokenizer.from_pretrained(MODEL)(PROMPT, return_tensors="pt")
    for count in 2, TOKENS:  # the first warms it up
        timing_group.barrier().wait()
        start = time.perf_counter()
        tokens = model.generate(**prompt, min_new_tokens=count, max_new_tokens=count)
    seconds = torch.tensor((time.perf_counter() - start) / TOKENS)
    timing_group.allreduce([seconds], dist.ReduceOp.MAX).wait()
    dist.destroy_process_group()
    return float(seconds), tokens


def race(rank: int, size: int, folder: str, rounds: int) -> None:
    transformers.logging.disable_progress_bar()
    store = dist.FileStore(f"{folder}/store")
    timing_group = convoke.torch.ProcessGroupConvoke(store, rank, size)
    times = []
    for number in range(rounds):
        seconds, tokens = zip(
            *(
                generate(name, dist.PrefixStore(f"{name} {number}", store), timing_group)
                for name in BACKENDS
            ),
            strict=True,
        )
        if not tokens[0].equal(tokens[1]):
            raise RuntimeError("Convoke's tokens differ from Gloo's")
        times.append(seconds)
    gloo, ours, alone = (1e3 * median(column) for column in zip(*times, strict=True))
    if rank == 0:
        print(
            f"PyTorch {torch.__version__}, {size} ranks, medians of {rounds} rounds, in ms a token"
        )
        print(f"Gloo {gloo:.1f}, Convoke {ours:.1f}: a speed-up of {gloo / ours:.2f}")
        print(f"With no communication {alone:.1f}, which is {1 - alone / ours:.0%} less")
