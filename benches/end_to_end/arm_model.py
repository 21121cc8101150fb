"""Model the hot loops of the Arm build with llvm-mca, for want of an Arm machine.

The microkernels come from the disassembly of `pjrt-run`, and the generated loops from running it under QEMU. The model
has no caches and no branch prediction: it tells how well the instructions fill a core, and nothing more.
"""

import argparse
import os
import re
import subprocess
import tempfile
from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path

CORES = ("neoverse-n1", "neoverse-v2", "apple-m1")
ITERATIONS = 200
GENERATED = ("fusion/gelu", "fusion/adam", "fusion/polynomial", "reduce/all", "reduce/argmax", "reduce/softmax")
# The multiply-adds in one step of a whole tile.
TILE = 24
PRODUCTS = {"f32": r"fmla\s.*\.4s", "f64": r"fmla\s.*\.2d", "s8": r"sdot\s"}


def output(*command: str | Path, text: str | None = None) -> str:
    return subprocess.run(command, input=text, stdout=subprocess.PIPE, text=True, check=True).stdout


def llvm(tool: str) -> str:
    return f"llvm-{tool}{os.environ.get('LLVM_SUFFIX', '')}"


def cycles(loop: list[str], core: str) -> float:
    options = ("-mtriple=aarch64", f"-mcpu={core}", f"-iterations={ITERATIONS}", "-resource-pressure=false")
    report = output(llvm("mca"), *options, text="\n".join(["top:", *loop]))
    return int(report.split("Total Cycles:")[1].split()[0]) / ITERATIONS


def compiled_loops(binary: Path) -> Iterator[list[str]]:
    """Each loop without a branch inside."""
    addresses, block = list[int](), list[str]()
    for line in output(llvm("objdump"), "--disassemble", "--no-show-raw-insn", binary).splitlines():
        if found := re.fullmatch(r"\s*([0-9a-f]+):\s+(.*?)\s*(//.*)?", line):
            addresses.append(int(found[1], 16))
            block.append(found[2])
            if re.match(r"(b|b\.\w+|bl|blr|br|ret|[ct]bn?z)\b", found[2]):
                target = re.search(r"0x([0-9a-f]+) <.*", found[2])
                if target and (start := int(target[1], 16)) in addresses:
                    yield [*block[addresses.index(start) : -1], found[2].replace(target[0], "top")]
                addresses, block = [], []


def report_microkernels(binary: Path) -> None:
    """The worst share of the rate of a loop that has nothing but the same multiply-adds.

    The binary has no symbols, so a tile of a dot or of a factorization is known by its sums and its loads. One that
    packs or widens its operand on the way does not count, for it runs once for many others.
    """
    kernels = defaultdict(list)
    for loop in compiled_loops(binary):
        for element, product in PRODUCTS.items():
            products = [line for line in loop if re.match(product, line)]
            steps = len(products) // TILE
            vectors = sum(len(re.findall(r"\bq\d+", line)) for line in loop if line.startswith("ld"))
            is_tile = len({line.split()[1] for line in products}) == TILE and vectors == 4 * steps
            if is_tile and not any(re.match(r"st|shll|fcvt|scvtf", line) for line in loop):
                kernels[element, steps].append((loop, products))
    for (element, steps), alike in sorted(kernels.items()):
        shares = [min(cycles(bare, core) / cycles(loop, core) for loop, bare in alike) for core in CORES]
        name = f"{len(alike)} tiles of `{element}`, " + ("one step" if steps == 1 else f"{steps} steps") + " at a time"
        print(f"| {name} | {' | '.join(f'{share:.0%}' for share in shares)} |")


def generated_loop(listing: str) -> list[str]:
    """The longest block of a listing of Cranelift's that loads vectors, in the assembler's syntax."""
    blocks = [block.splitlines()[1:] for block in re.split(r"^(?=block\d+:)", listing, flags=re.MULTILINE)[1:]]
    loops = [block for block in blocks if any(re.search(r"ldr q\d+, \[x", line) for line in block)]
    longest = max(loops, key=len)
    loop = "\n".join(longest)
    # The listing names a destination that is also a source twice, and has labels of its own.
    loop = re.sub(r"\b(fmla|fmls|bsl|movk) ([^,]+), \2,", r"\1 \2,", loop)
    loop = re.sub(r"\[const\(\d+\)\]|label\d+ ; b label\d+|label\d+", "top", loop)
    return [line for line in loop.splitlines() if not line.lstrip().startswith("//")]


def report_generated(binary: Path) -> None:
    """The share of a pass through the longest loop for which the core's busiest unit works."""
    import jax
    import workloads

    for name in GENERATED:
        function, arguments = workloads.WORKLOADS[name]()
        with tempfile.NamedTemporaryFile("w", suffix=".mlir") as program:
            program.write(jax.jit(function).lower(*arguments).as_text())
            program.flush()
            emulator = ("qemu-aarch64", "-L", "/usr/aarch64-linux-gnu")
            loop = generated_loop(output(*emulator, binary, "explain", program.name, "--stage", "assembly"))
        print(f"| `{name}` | {' | '.join(f'{busy_share(loop, core):.0%}' for core in CORES)} |")


def busy_share(loop: list[str], core: str) -> float:
    options = ("-mtriple=aarch64", f"-mcpu={core}", "-iterations=1")
    report = output(llvm("mca"), *options, text="\n".join(["top:", *loop]))
    return float(report.split("Block RThroughput:")[1].split()[0]) / cycles(loop, core)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("binary", type=Path, help="pjrt-run for Arm Linux")
    binary = parser.parse_args().binary
    print(f"| loop | {' | '.join(CORES)} |\n| --- |{' ---: |' * len(CORES)}")
    report_microkernels(binary)
    report_generated(binary)


if __name__ == "__main__":
    main()
