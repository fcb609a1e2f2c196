"""Print the assembly of `dot.add_band` for any vector path, whatever CPU this is: assembly.py PATH [REGISTERS]."""

import json
import sys

from llvmlite import binding, ir

from qtts.kernels import cpu

X86, ARM = "x86_64-unknown-linux-gnu", "aarch64-unknown-linux-gnu"
TARGETS = {
    "avx512vnni": (X86, "icelake-server"),
    "avx512": (X86, "skylake-avx512"),
    "avxvnni": (X86, "alderlake"),
    "avx2": (X86, "haswell"),
    "neon-sdot": (ARM, "generic"),  # the hard case: LLVM does not know of dotprod
    "neon": (ARM, "cortex-a72"),
    "portable": (X86, "x86-64"),
}


def crowded(dot, count):
    plain = dot._dot

    def product(b, sums, weights, x, kind):
        for salt in range(1, 1 + count // len(weights)):
            sums = plain(b, sums, [b.xor(weight, dot._each_byte(salt)) for weight in weights], x, kind)
        return sums

    return product


def assembly(path, crowding=0):
    """The code for each weight format. `crowding` keeps that many more registers alive in each dot product."""
    native = path != "portable"
    cpu.PATH = cpu.KernelPath(path, cpu.LANES[path], native, native, reads_many_runs=False)
    from qtts.kernels import dot  # only now, as it reads the path once

    if crowding:
        dot._dot = crowded(dot, int(crowding))
    binding.initialize_all_targets()
    binding.initialize_all_asmprinters()
    triple, model = TARGETS[path]
    machine = binding.Target.from_triple(triple).create_target_machine(model, opt=3)
    listings = {}
    for kind in dot.Format:
        module = ir.Module()
        module.triple, module.data_layout = triple, str(machine.target_data)
        dot.define_band(module, kind).linkage = "external"
        parsed = binding.parse_assembly(str(module))
        passes = binding.create_pass_builder(machine, binding.create_pipeline_tuning_options(speed_level=3))
        passes.getModulePassManager().run(parsed, passes)
        machine.set_asm_verbosity(True)
        listings[kind.name] = machine.emit_assembly(parsed)
    return listings


if __name__ == "__main__":
    print(json.dumps(assembly(*sys.argv[1:])))
