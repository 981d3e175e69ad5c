"""The least work that a model asks of a machine, and so the speed that the machine's limits allow."""

from dataclasses import dataclass
from functools import cache
from pathlib import Path

from gguf import GGUFReader, ReaderTensor

from bench.engines import Test
from bench.vicugna import Limits

F16_BYTES = 2


@dataclass(frozen=True)
class Workload:
    # For a token of a prompt: the layers' matrices. Only the last token meets the output matrix.
    multiply_adds: int
    # For a decoded token: every tensor but the embedding table, unless that is also the output matrix.
    weight_bytes: int
    # For each token that a decoded one attends to.
    kv_bytes: int

    def top_speed(self, test: Test, limits: Limits) -> float:
        """Tokens per second if arithmetic were all that a prompt cost, and reading all that decoding cost."""
        if test.prompt:
            return limits.int8_gmacs * 1e9 / self.multiply_adds
        return limits.read_gbs * 1e9 / (self.weight_bytes + self.kv_bytes * (test.depth + test.decode / 2))


@cache
def workload(model: Path) -> Workload:
    file = GGUFReader(model)
    tensors = {tensor.name: tensor for tensor in file.tensors}

    def setting(ending: str) -> int:
        return next((field.contents() for key, field in file.fields.items() if key.endswith(ending)), 0)

    def met(tensor: ReaderTensor, count: int) -> int:
        """A token meets only its own experts."""
        return count * setting(".expert_used_count") // int(tensor.shape[2]) if len(tensor.shape) == 3 else count

    if "output.weight" in tensors:
        del tensors["token_embd.weight"]
    tensors.pop("per_layer_token_embd.weight", None)
    # Layers that share caches see only a prompt's last token.
    sharing = setting(".shared_kv_layers")
    layers = tuple(f"blk.{index}." for index in range(setting(".block_count") - sharing))
    weights = {name: tensor for name, tensor in tensors.items() if name.endswith(".weight")}
    matrices = {name: tensor for name, tensor in weights.items() if name.startswith(layers) and len(tensor.shape) > 1}
    cached = [tensor for name, tensor in matrices.items() if name.endswith((".attn_k.weight", ".attn_v.weight"))]
    return Workload(
        multiply_adds=sum(met(tensor, tensor.n_elements) for tensor in matrices.values()),
        weight_bytes=sum(met(tensor, tensor.n_bytes) for tensor in tensors.values()),
        kv_bytes=F16_BYTES * sum(int(tensor.shape[1]) for tensor in cached),
    )
