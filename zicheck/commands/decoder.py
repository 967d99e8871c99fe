"""Checks the given decoder for mistakes, and fits what the input lacks."""

from zicheck.checks.mistakes import check_decoder
from zicheck.passes.margins import Margins, count_margins
from zicheck.passes.run import Run


def with_complete_decoder(run: Run, needs_dispersion: bool = True) -> tuple[Run, Margins | None]:
    """Also returns the margins of all cells, if a fit had to count them."""
    decoder = run.dataset.decoder
    if decoder is None:
        from zicheck.builtin.fit import fit_builtin  # a given decoder is spared these imports

        margins = count_margins(run)
        return run.with_dataset(decoder=fit_builtin(run, margins)), margins
    run = run.with_dataset(findings=(*run.dataset.findings, *check_decoder(run)))
    if needs_dispersion and decoder.info.dispersion == "missing":
        from zicheck.builtin.dispersion import fit_dispersion

        margins = count_margins(run)
        return run.with_dataset(decoder=fit_dispersion(run, margins, decoder)), margins
    return run, None
