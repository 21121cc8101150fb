"""Writes the figures of a run into a Markdown page.

A block of the page lies between the lines `<!-- begin NAME -->` and `<!-- end NAME -->`. A run of the module
`further` fills the blocks `further table` and `further summary`, as far as the page has them. With
PJRT_RUST_CPU_ISA=avx2 they are `further avx2 table` and `further avx2 summary`.
"""

import os
import platform
import re
from collections import defaultdict
from pathlib import Path
from statistics import geometric_mean, median

# The figures of each workload, as `compare.measure` gives them.
Rows = dict[str, dict[str, float]]


def markdown(header: list[str], rows: list[list[str]]) -> str:
    rule = ["---"] + ["---:"] * (len(header) - 1)
    return "\n".join(f"| {' | '.join(cells)} |" for cells in [header, rule, *rows])


def duration(value: float) -> str:
    return f"{value:.1f}" if value < 100 else f"{value:,.0f}"


def table(rows: Rows) -> str:
    header = ["workload", "µs", "upstream's", "ratio", "compile, ms", "upstream's", "memory, MB", "upstream's"]
    lines = [
        [
            f"`{name}`",
            duration(row["ours_s"] * 1e6),
            duration(row["upstream_s"] * 1e6),
            f"{row['run']:.2f}",
            duration(row["ours_compile_s"] * 1e3),
            duration(row["upstream_compile_s"] * 1e3),
            f"{row['ours_bytes'] / 1e6:.2f}",
            f"{row['upstream_bytes'] / 1e6:.2f}",
        ]
        for name, row in rows.items()
    ]
    return markdown(header, lines)


def machine() -> str:
    cpuinfo = Path("/proc/cpuinfo")
    model = re.search(r"^model name\s*: (.+)$", cpuinfo.read_text(), re.MULTILINE) if cpuinfo.exists() else None
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
    return f"{model[1] if model else platform.machine()} with {cores} logical CPUs"


def summary(rows: Rows, turns: int) -> str:
    ratios = {name: row["run"] for name, row in rows.items()}
    groups = defaultdict(list, {f"all {len(rows)}": list(ratios.values())})
    for name, ratio in ratios.items():
        groups[f"`{name.split('/')[0]}/`"].append(ratio)
    if len(groups) == 2:
        groups.popitem()  # One kind has the mean of all.
    means = [f"{geometric_mean(group):.2f}" for group in groups.values()]
    worst = min(ratios, key=lambda name: ratios[name])
    compiling = geometric_mean(row["compile"] for row in rows.values())
    return (
        f"{markdown(['', *groups], [['geometric mean', *means]])}\n\n"
        f"The median ratio is {median(ratios.values()):.2f}, and the least is {ratios[worst]:.2f} for `{worst}`. "
        f"Compiling is {compiling:.1f} times as fast.\nMeasured in {turns} turns on {machine()}."
    )


class Page:
    """The blocks that one module's figures go to. A page without any is refused before the run, not after it."""

    def __init__(self, path: str, module: str) -> None:
        self.path = Path(path)
        self.name = f"{module} {os.environ.get('PJRT_RUST_CPU_ISA', '').lower()}".strip()
        text = self.path.read_text(encoding="utf-8")
        if not any(self.block(kind).search(text) for kind in ("table", "summary")):
            raise SystemExit(f"{path} has no block named '{self.name} table' or '{self.name} summary'")

    def block(self, kind: str) -> re.Pattern[str]:
        name = re.escape(f"{self.name} {kind}")
        return re.compile(rf"(?<=<!-- begin {name} -->\n).*?(?=<!-- end {name} -->)", re.DOTALL)

    def write(self, rows: Rows, turns: int) -> None:
        text = self.path.read_text(encoding="utf-8")
        for kind, content in [("table", table(rows)), ("summary", summary(rows, turns))]:
            if found := self.block(kind).search(text):
                text = f"{text[: found.start()]}\n{content}\n\n{text[found.end() :]}"
        self.path.write_text(text, encoding="utf-8")
