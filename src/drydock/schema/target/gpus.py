"""The figures of the architectures and cards that Drydock lists. docs/reference/support.md gives the sources."""

from typing import NamedTuple


class Architecture(NamedTuple):
    """What is the same on every card. Sizes are in KiB, and a multiprocessor on RDNA is a workgroup processor."""

    shared_per_block: int
    shared_per_multiprocessor: int
    threads_per_multiprocessor: int
    registers_per_multiprocessor: int = 65536


_CDNA = Architecture(64, 64, 2048, 131072)

ARCHITECTURES = {
    "sm_70": Architecture(96, 96, 2048),
    "sm_75": Architecture(64, 64, 1024),
    "sm_80": Architecture(163, 164, 2048),
    "sm_86": Architecture(99, 100, 1536),
    "sm_87": Architecture(163, 164, 1536),
    "sm_89": Architecture(99, 100, 1536),
    "sm_90": Architecture(227, 228, 2048),
    "sm_100": Architecture(227, 228, 2048),
    "sm_101": Architecture(227, 228, 1536),  # sm_110 as CUDA 12 numbers it
    "sm_103": Architecture(227, 228, 2048),
    "sm_107": Architecture(227, 228, 1024),
    "sm_110": Architecture(227, 228, 1536),
    "sm_120": Architecture(99, 100, 1536),
    "sm_121": Architecture(99, 100, 1536),
    **dict.fromkeys(("gfx908", "gfx90a", "gfx942"), _CDNA),
    "gfx950": Architecture(160, 160, 2048, 131072),
    **dict.fromkeys(("gfx1030", "gfx1102", "gfx1103", "gfx1150"), Architecture(64, 64, 2048, 131072)),
    **dict.fromkeys(("gfx1100", "gfx1101", "gfx1151", "gfx1200", "gfx1201"), Architecture(64, 64, 2048, 196608)),
}


class Card(NamedTuple):
    """A card as its driver reports it. Sizes are in MiB."""

    architecture: str
    alias: str
    device: str
    multiprocessors: int
    memory: int
    l2_cache: float
    is_integrated: bool = False


# An architecture's name alone means its first card.
CARDS = (
    Card("sm_70", "V100", "Tesla V100-SXM2-16GB", 80, 16151, 6),
    Card("sm_75", "T4", "Tesla T4", 40, 15102, 4),
    Card("sm_80", "A100", "NVIDIA A100-SXM4-80GB", 108, 81157, 40),
    Card("sm_80", "A100-40GB", "NVIDIA A100-SXM4-40GB", 108, 40339, 40),
    Card("sm_80", "A100-PCIe", "NVIDIA A100 80GB PCIe", 108, 81038, 40),
    Card("sm_80", "A100-PCIe-40GB", "NVIDIA A100-PCIE-40GB", 108, 40339, 40),
    Card("sm_80", "A800", "NVIDIA A800-SXM4-80GB", 108, 81157, 40),
    Card("sm_80", "A30", "NVIDIA A30", 56, 24576, 24),
    Card("sm_86", "A10", "NVIDIA A10", 72, 22516, 6),
    Card("sm_86", "A10G", "NVIDIA A10G", 80, 22587, 6),
    Card("sm_86", "A40", "NVIDIA A40", 84, 45416, 6),
    Card("sm_86", "A5000", "NVIDIA RTX A5000", 64, 24138, 6),
    Card("sm_86", "A6000", "NVIDIA RTX A6000", 84, 48676, 6),
    Card("sm_86", "RTX3090", "NVIDIA GeForce RTX 3090", 82, 24268, 6),
    Card("sm_87", "AGX-Orin", "Orin", 16, 30623, 4, is_integrated=True),
    Card("sm_87", "Orin-NX", "Orin", 8, 15656, 2, is_integrated=True),
    Card("sm_87", "Orin-Nano", "Orin", 8, 7623, 2, is_integrated=True),
    Card("sm_89", "L40S", "NVIDIA L40S", 142, 45589, 96),
    Card("sm_89", "L40", "NVIDIA L40", 142, 45589, 96),
    Card("sm_89", "L4", "NVIDIA L4", 58, 22518, 48),
    Card("sm_89", "RTX6000-Ada", "NVIDIA RTX 6000 Ada Generation", 142, 48622, 96),
    Card("sm_89", "RTX4090", "NVIDIA GeForce RTX 4090", 128, 24563, 72),
    Card("sm_90", "H100", "NVIDIA H100 80GB HBM3", 132, 81079, 50),
    Card("sm_90", "H100-PCIe", "NVIDIA H100 PCIe", 114, 81008, 50),
    Card("sm_90", "H200", "NVIDIA H200", 132, 143156, 60),
    Card("sm_90", "H800", "NVIDIA H800", 132, 81079, 50),
    Card("sm_90", "H20", "NVIDIA H20", 78, 97285, 60),
    Card("sm_90", "GH200", "NVIDIA GH200 480GB", 132, 97280, 60),
    Card("sm_90", "GH200-120GB", "NVIDIA GH200 120GB", 132, 97280, 60),
    Card("sm_100", "B200", "NVIDIA B200", 148, 182631, 126.5),
    Card("sm_100", "GB200", "NVIDIA GB200", 152, 188729, 129.25),
    Card("sm_103", "B300", "NVIDIA B300 SXM6 AC", 148, 274101, 126.5),
    Card("sm_103", "GB300", "NVIDIA GB300", 152, 283261, 129.25),
    Card("sm_107", "VR-NVL72", "NVIDIA VR NVL72", 212, 285247, 126),
    Card("sm_110", "Thor", "NVIDIA Thor", 20, 125772, 32, is_integrated=True),
    Card("sm_120", "RTX5090", "NVIDIA GeForce RTX 5090", 170, 32199, 96),
    Card("sm_120", "RTX5080", "NVIDIA GeForce RTX 5080", 84, 16302, 64),
    Card("sm_121", "GB10", "NVIDIA GB10", 48, 122570, 24, is_integrated=True),
    Card("gfx908", "MI100", "AMD Instinct MI100", 120, 32752, 8),
    Card("gfx90a", "MI210", "AMD Instinct MI210", 104, 65520, 8),
    Card("gfx90a", "MI250", "AMD Instinct MI250X/MI250", 104, 65520, 8),  # each of its two dies is a device
    Card("gfx90a", "MI250X", "AMD Instinct MI250X", 110, 65520, 8),
    Card("gfx942", "MI300X", "AMD Instinct MI300X", 304, 196592, 4),
    Card("gfx942", "MI300A", "AMD Instinct MI300A", 228, 131072, 4),
    Card("gfx942", "MI325X", "AMD Instinct MI325X", 304, 262128, 4),
    Card("gfx950", "MI355X", "AMD Instinct MI355X", 256, 294896, 4),
    Card("gfx950", "MI350X", "AMD Instinct MI350X", 256, 294896, 4),
    Card("gfx1030", "RX6900XT", "AMD Radeon RX 6900 XT", 40, 16368, 4),
    Card("gfx1100", "RX7900XTX", "Radeon RX 7900 XTX", 48, 24560, 6),
    Card("gfx1100", "RX7900XT", "Radeon RX 7900 XT", 42, 20464, 6),
    Card("gfx1101", "RX7800XT", "AMD Radeon RX 7800 XT", 30, 16368, 4),
    Card("gfx1102", "RX7600", "AMD Radeon RX 7600", 16, 8176, 2),
    Card("gfx1151", "8060S", "Radeon 8060S Graphics", 20, 64038, 2, is_integrated=True),
    Card("gfx1200", "RX9060XT", "AMD Radeon RX 9060 XT", 16, 16304, 4),
    Card("gfx1201", "RX9070XT", "AMD Radeon RX 9070 XT", 32, 16304, 8),
    Card("gfx1201", "R9700", "AMD Radeon AI PRO R9700", 32, 32624, 8),
)

# Other names in use. A B100's figures are not published, so the build warns that it assumes them.
OTHER_NAMES = {
    "H100-SXM": "H100",
    "A100-80GB": "A100",
    "DGX-Spark": "GB10",
    "MI300": "MI300X",
    "Strix-Halo": "8060S",
    "B100": "sm_100,name=NVIDIA B100",
}
