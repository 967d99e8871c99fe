"""Step 6: pi's interval must hold where the counts have a heavier tail than the NB.

The NB answers such a tail with a lower theta, which also covers extra zeros, so pi comes out low.
"""

from dataclasses import replace

import numpy as np

from zicheck.verdict.evidence import Evidence
from zicheck.verdict.subject import Subject


def allow_a_heavier_tail(evidence: Evidence, _: Subject) -> Evidence:
    return replace(evidence, pi_high=np.maximum(evidence.pi_high_nb, evidence.pi_high_heavy))
