#!/usr/bin/env bash
# Writes the results that later versions must open. Run it once for each release, with that
# release installed, in a new folder named after it.
set -u
python - <<'PYTHON'
from zicheck.simulator import simulate

adata = simulate(200, 24, seed=5, causes={"excess": 2})
adata.write_h5ad("nb.h5ad")
adata.var["pi"] = adata.var["true_pi"]
adata.write_h5ad("zinb.h5ad")
PYTHON
echo "not HDF5" > bad.h5ad
zicheck() { python -m zicheck "$@" --quiet; }
zicheck check nb.h5ad --by cell_type --within batch --held-out held_out --out check
zicheck compare nb.h5ad --genes gene1,gene2,gene3 --out compare
zicheck check nb.h5ad zinb.h5ad bad.h5ad --held-out held_out --out batch
zicheck export nb.h5ad export.h5ad --held-out held_out
rm nb.h5ad zinb.h5ad bad.h5ad
