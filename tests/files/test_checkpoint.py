import ml_dtypes
import numpy as np
import pytest
from safetensors.numpy import save, save_file

from qtts.errors import ModelError
from qtts.weights.checkpoint import Checkpoint, tensors_in
from qtts.weights.conversion import codebook, module, plan_tensors
from qtts.weights.gguf_file import TensorType
from support.twins import noise


@pytest.fixture
def checkpoint(tmp_path):
    def of(*shards):
        paths = [tmp_path / f"{index}.safetensors" for index in range(len(shards))]
        for tensors, path in zip(shards, paths, strict=True):
            save_file(tensors, path)
        return Checkpoint(*paths)

    return of


@pytest.mark.parametrize("dtype", [np.float64, np.float32, np.float16, ml_dtypes.bfloat16])
def test_every_float_type_is_read_in_slabs_from_its_shard(checkpoint, dtype):
    large, small = noise(1, 1100, 1000).astype(dtype), noise(2, 3).astype(dtype)
    both = checkpoint({"small": small}, {"large": large})
    assert len(list(both.slabs("large"))) > 1
    np.testing.assert_array_equal(both.floats("large"), large.astype(np.float32), strict=True)
    np.testing.assert_array_equal(both.floats("small"), small.astype(np.float32), strict=True)
    np.testing.assert_array_equal(np.concatenate(list(both.slabs("large", 7, 1090))), large[7:1090].astype(np.float32))


@pytest.mark.parametrize("dtype", [np.float64, np.float32, np.float16, ml_dtypes.bfloat16])
def test_every_float_type_is_read_from_a_small_file(dtype):
    values = noise(1, 3, 5).astype(dtype)
    np.testing.assert_array_equal(tensors_in(save({"a": values}))["a"], values.astype(np.float64))


def test_missing_extra_and_misshapen_tensors_are_all_named(checkpoint):
    with pytest.raises(ModelError, match=r"lacks c; .* unexpected b; a has shape \(2,\) instead of \(3,\)"):
        checkpoint({"a": noise(1, 2), "b": noise(1, 2)}).require({"a": (3,), "c": (1,)})


def test_integers_and_duplicates_are_refused(checkpoint):
    with pytest.raises(ModelError, match="a is I8"):
        checkpoint({"a": np.int8([1])}).floats("a")
    with pytest.raises(ModelError, match="a is in two shards"):
        checkpoint({"a": noise(1, 2)}, {"a": noise(1, 2)})


def test_a_cut_off_or_missing_file_is_named(checkpoint):
    path = checkpoint({"a": noise(1, 20)}).path
    path.write_bytes(path.read_bytes()[:-1])
    with pytest.raises(ModelError, match=r"0\.safetensors is not valid safetensors"):
        Checkpoint(path)
    with pytest.raises(ModelError, match=r"Cannot read .*absent"):
        Checkpoint(path.with_name("absent"))


def test_a_plan_renames_drops_and_divides_codebooks(checkpoint):
    tensors = {"in.weight": noise(1, 2, 32), "in.bias": noise(2, 2), "unused.weight": noise(3, 1)}
    tensors |= {"book.sums": np.float32([[2, 4], [0, 0]]), "book.cluster_usage": np.float32([2, 0])}
    entries = [*module("in", "out", 2, 32, bias=2, role="matrix"), *module("unused", None, 1)]
    plan = plan_tensors(checkpoint(tensors), [*entries, *codebook("book", "sums", "codes", 2, 2)], "q4_0")
    kinds = {each.info.name: each.info.type for each in plan}
    assert kinds == {"out.weight": TensorType.Q4_0, "out.bias": TensorType.F32, "codes": TensorType.F32}
    np.testing.assert_array_equal(next(plan[2].slabs()), [[1, 2], [0, 0]])
