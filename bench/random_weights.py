"""GGUF files of a published model's shapes, with random weights and a made-up vocabulary.

llama-quantize picks a tensor's format from its name and the length of its rows. So it is given a thin model, with
only a few rows per matrix, and those rows are then repeated: the real mix, at the speed of the disk.
"""

import math
from collections.abc import Callable
from pathlib import Path
from tempfile import TemporaryDirectory

import gguf
import numpy as np

from bench.shapes import DELTA_WIDTH, OWN_WIDTH, PERIOD, SHAPES, SHARING_LAYERS, TAPS

# A prime, so that the repeats line up with no head and no tile.
THIN_ROWS = 31
DISTINCT_TOKENS = 4093


def write(model: str, output: Path, quantize: Callable[[Path, Path], object]) -> None:
    with TemporaryDirectory(dir=output.parent) as scratch:
        floats, quantized = Path(scratch, "floats.gguf"), Path(scratch, "quantized.gguf")
        write_thin(model, floats)
        quantize(floats, quantized)
        write_full(model, gguf.GGUFReader(quantized), output)


def write_thin(model: str, output: Path) -> None:
    random = np.random.default_rng(0)
    writer = describe(model, output, gguf.LlamaFileType.ALL_F32)
    for name, (*rows, width) in SHAPES[model].tensors():
        # Repeated rows in a router would tie its experts together.
        size = (*rows, width) if "ffn_gate_inp" in name else (*[2] * (len(rows) - 1), THIN_ROWS, width)
        if name.endswith(".bias") and SHAPES[model].experts:
            values = np.zeros((*rows, width), np.float32)
        elif name == "token_embd.weight" and SHAPES[model].experts:
            # Likewise, tokens that differ and outweigh what layers add to them spread over the experts.
            values = random.standard_normal((DISTINCT_TOKENS, width), np.float32) * 8
        else:
            values = 0.02 * random.standard_normal(size, np.float32) if rows else np.ones(width, np.float32)
        writer.add_tensor(name, -values if name.endswith("ssm_a") else values)
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()


def write_full(model: str, thin: gguf.GGUFReader, output: Path) -> None:
    tensors = {tensor.name: tensor for tensor in thin.tensors}
    writer = describe(model, output, thin.fields["general.file_type"].contents())
    contents = []
    for name, size in SHAPES[model].tensors():
        rows, kind = np.asarray(tensors[name].data).view(np.uint8), tensors[name].tensor_type
        size_in_bytes = gguf.quant_shape_to_byte_shape(size, kind)
        writer.add_tensor_info(name, size_in_bytes, rows.dtype, math.prod(size_in_bytes), kind)
        contents.append((rows, size_in_bytes))
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_ti_data_to_file()
    for rows, size_in_bytes in contents:
        writer.write_tensor_data(np.resize(rows, size_in_bytes))
    writer.close()


def describe(model: str, output: Path, file_type: int) -> gguf.GGUFWriter:
    shape = SHAPES[model]
    writer = gguf.GGUFWriter(output, shape.architecture)
    writer.add_name(f"{model} (random weights)")
    writer.add_file_type(file_type)
    writer.add_quantization_version(gguf.GGML_QUANT_VERSION)
    writer.add_block_count(shape.layers)
    writer.add_context_length(shape.context)
    writer.add_embedding_length(shape.width)
    writer.add_feed_forward_length(shape.gemma4_hidden() if shape.architecture == "gemma4" else shape.hidden)
    writer.add_head_count(shape.heads)
    writer.add_head_count_kv(shape.kv_heads)
    writer.add_key_length(shape.head_width)
    writer.add_value_length(shape.head_width)
    writer.add_rope_freq_base(shape.rope_base)
    writer.add_layer_norm_rms_eps(shape.norm_epsilon)
    if shape.experts:
        writer.add_expert_count(shape.experts)
        writer.add_expert_used_count(shape.experts_used)
        writer.add_expert_feed_forward_length(shape.hidden)
    if shape.delta_heads:
        writer.add_ssm_conv_kernel(TAPS)
        writer.add_ssm_state_size(DELTA_WIDTH)
        writer.add_ssm_group_count(shape.delta_heads)
        writer.add_ssm_time_step_rank(shape.delta_heads)
        writer.add_ssm_inner_size(shape.delta_heads * DELTA_WIDTH)
        writer.add_full_attention_interval(4)
        writer.add_rope_dimension_count(shape.head_width // 4)
        writer.add_rope_dimension_sections([11, 11, 10, 0])
    if shape.architecture == "gpt-oss":
        writer.add_sliding_window(128)
    if shape.architecture == "gemma4":
        writer.add_sliding_window(512)
        writer.add_sliding_window_pattern([index % PERIOD < PERIOD - 1 for index in range(shape.layers)])
        writer.add_shared_kv_layers(SHARING_LAYERS)
        writer.add_embedding_length_per_layer_input(OWN_WIDTH)
        writer.add_key_length_swa(shape.head_width // 2)
        writer.add_value_length_swa(shape.head_width // 2)
        writer.add_rope_dimension_count(shape.head_width)
        writer.add_rope_dimension_count_swa(shape.head_width // 2)
        writer.add_rope_freq_base_swa(1e4)
        writer.add_final_logit_softcapping(30.0)
    writer.add_vocab_size(shape.vocabulary)
    add_vocabulary(writer, shape.vocabulary)
    return writer


def add_vocabulary(writer: gguf.GGUFWriter, size: int) -> None:
    """SentencePiece's three marks and its bytes, and then numbered words."""
    kinds = gguf.TokenType
    marks = [("<unk>", kinds.UNKNOWN), ("<s>", kinds.CONTROL), ("</s>", kinds.CONTROL)]
    singles = [(f"<0x{byte:02X}>", kinds.BYTE) for byte in range(256)]
    tokens = [*marks, *singles, *((f"\u2581w{number}", kinds.NORMAL) for number in range(size))][:size]
    writer.add_tokenizer_model("llama")
    writer.add_token_list([text for text, _ in tokens])
    writer.add_token_types([kind for _, kind in tokens])
    writer.add_token_scores([0.0] * size)
