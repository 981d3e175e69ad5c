"""The shapes of published models, which can be timed with random weights."""

from collections.abc import Iterator
from typing import NamedTuple

DELTA_WIDTH = 128
TAPS = 4
# Gemma 4 E2B: one layer in five is a full one, and the upper ones share caches.
PERIOD, SHARING_LAYERS, OWN_WIDTH = 5, 20, 256


class Shape(NamedTuple):
    architecture: str
    layers: int
    width: int
    hidden: int
    heads: int
    kv_heads: int
    head_width: int
    vocabulary: int
    context: int
    rope_base: float
    norm_epsilon: float
    tied: bool
    # In a mixture, `hidden` is the width of an expert.
    experts: int = 0
    experts_used: int = 0
    # If there are any, three layers in four are delta nets with this many heads, of keys and of values.
    delta_heads: int = 0

    def tensors(self) -> Iterator[tuple[str, tuple[int, ...]]]:
        """GGUF names with sizes, rows first."""
        if self.architecture == "gemma4":
            yield from self.gemma4()
            return
        queries, keys = self.heads * self.head_width, self.kv_heads * self.head_width
        layer: dict[str, tuple[int, ...]] = {
            "attn_norm": (self.width,),
            "attn_q": (queries, self.width),
            "attn_k": (keys, self.width),
            "attn_v": (keys, self.width),
            "attn_output": (self.width, queries),
            "ffn_norm": (self.width,),
        }
        mlp = {
            "ffn_gate": (self.hidden, self.width),
            "ffn_up": (self.hidden, self.width),
            "ffn_down": (self.width, self.hidden),
        }
        if self.experts:
            layer["ffn_gate_inp"] = (self.experts, self.width)
            layer |= {f"{name}_exps": (self.experts, *size) for name, size in mlp.items()}
        else:
            layer |= mlp
        if self.architecture.startswith("qwen3"):
            layer |= {"attn_q_norm": (self.head_width,), "attn_k_norm": (self.head_width,)}
        if self.delta_heads or self.architecture == "gpt-oss":
            layer["post_attention_norm"] = layer.pop("ffn_norm")
        if self.delta_heads:
            layer["attn_q"] = (2 * queries, self.width)
        yield "token_embd.weight", (self.vocabulary, self.width)
        for index in range(self.layers):
            own = {f"{name}.weight": size for name, size in layer.items()}
            if self.architecture == "gpt-oss":
                own |= {f"{name}.bias": size[:-1] for name, size in layer.items() if len(size) > 1}
                own["attn_sinks.weight"] = (self.heads,)
            if self.delta_heads and index % 4 < 3:
                own = {
                    name: size for name, size in own.items() if name[:6] not in ("attn_q", "attn_k", "attn_v", "attn_o")
                } | self.delta_net()
            yield from ((f"blk.{index}.{name}", size) for name, size in own.items())
        yield "output_norm.weight", (self.width,)
        if not self.tied:
            yield "output.weight", (self.vocabulary, self.width)

    def gemma4(self) -> Iterator[tuple[str, tuple[int, ...]]]:
        width, all_own = self.width, self.layers * OWN_WIDTH
        tensors: dict[str, tuple[int, ...]] = {
            "token_embd": (self.vocabulary, width),
            "per_layer_token_embd": (self.vocabulary, all_own),
            "per_layer_model_proj": (all_own, width),
            "per_layer_proj_norm": (OWN_WIDTH,),
            "rope_freqs": (self.head_width // 2,),
            "output_norm": (width,),
        }
        for index, hidden in enumerate(self.gemma4_hidden()):
            head = self.head_width // (1 if index % PERIOD == PERIOD - 1 else 2)
            norms = ["attn_norm", "post_attention_norm", "ffn_norm", "post_ffw_norm", "post_norm"]
            layer: dict[str, tuple[int, ...]] = dict.fromkeys(norms, (width,))
            layer |= {"attn_q": (self.heads * head, width), "attn_output": (width, self.heads * head)}
            layer |= {"ffn_gate": (hidden, width), "ffn_up": (hidden, width), "ffn_down": (width, hidden)}
            layer |= {"inp_gate": (OWN_WIDTH, width), "proj": (width, OWN_WIDTH), "layer_output_scale": (1,)}
            layer |= dict.fromkeys(["attn_q_norm", "attn_k_norm"], (head,))
            layer |= dict.fromkeys(["attn_k", "attn_v"], (self.kv_heads * head, width))
            tensors |= {f"blk.{index}.{name}": size for name, size in layer.items()}
        yield from ((f"{name}.weight", size) for name, size in tensors.items())

    def gemma4_hidden(self) -> list[int]:
        return [self.hidden] * (self.layers - SHARING_LAYERS) + [2 * self.hidden] * SHARING_LAYERS

    def delta_net(self) -> dict[str, tuple[int, ...]]:
        heads, inner = self.delta_heads, self.delta_heads * DELTA_WIDTH
        return {
            "attn_qkv.weight": (3 * inner, self.width),
            "attn_gate.weight": (inner, self.width),
            "ssm_alpha.weight": (heads, self.width),
            "ssm_beta.weight": (heads, self.width),
            "ssm_conv1d.weight": (3 * inner, TAPS),
            "ssm_dt.bias": (heads,),
            "ssm_a": (heads,),
            "ssm_norm.weight": (DELTA_WIDTH,),
            "ssm_out.weight": (self.width, inner),
        }


SHAPES = {
    "Qwen3.5-0.8B": Shape("qwen35", 24, 1024, 3584, 8, 2, 256, 248320, 262144, 1e7, 1e-6, tied=True, delta_heads=16),
    "Qwen3-0.6B": Shape("qwen3", 28, 1024, 3072, 16, 8, 128, 151936, 40960, 1e6, 1e-6, tied=True),
    "Qwen3-4B": Shape("qwen3", 36, 2560, 9728, 32, 8, 128, 151936, 40960, 1e6, 1e-6, tied=True),
    "Qwen3-8B": Shape("qwen3", 36, 4096, 12288, 32, 8, 128, 151936, 40960, 1e6, 1e-6, tied=False),
    # A quarter of the layers of these two.
    "Qwen3-30B-A3B": Shape("qwen3moe", 12, 2048, 768, 32, 4, 128, 151936, 40960, 1e6, 1e-6, False, 128, 8),
    "gpt-oss-20b": Shape("gpt-oss", 6, 2880, 2880, 64, 8, 64, 201088, 131072, 1.5e5, 1e-5, False, 32, 4),
    "Gemma-4-E2B": Shape("gemma4", 35, 1536, 6144, 8, 1, 512, 262144, 131072, 1e6, 1e-6, tied=True),
    "TinyLlama-1.1B": Shape("llama", 22, 2048, 5632, 32, 4, 64, 32000, 2048, 1e4, 1e-5, tied=False),
    "Llama-2-7B": Shape("llama", 32, 4096, 11008, 32, 32, 128, 32000, 4096, 1e4, 1e-5, tied=False),
    "Llama-3-8B": Shape("llama", 32, 4096, 14336, 32, 8, 128, 128256, 8192, 5e5, 1e-5, tied=False),
    "Llama-3.2-1B": Shape("llama", 16, 2048, 8192, 32, 8, 64, 128256, 131072, 5e5, 1e-5, tied=True),
    "Llama-3.2-3B": Shape("llama", 28, 3072, 8192, 24, 8, 128, 128256, 131072, 5e5, 1e-5, tied=True),
}
