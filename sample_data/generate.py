"""Writes the sample files again: python sample_data/generate.py"""

from pathlib import Path

from zicheck.simulator import CAUSES, simulate

FOLDER = Path(__file__).parent


def samples():
    demo = simulate(800, 200, seed=1, causes=dict.fromkeys(CAUSES, 6))
    clean = simulate(500, 100, seed=2)
    return {"demo.h5ad": demo, "clean.h5ad": clean}


if __name__ == "__main__":
    for name, adata in samples().items():
        adata.write_h5ad(FOLDER / name, compression="gzip")
