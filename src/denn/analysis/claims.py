"""The paper's claims, each with its rule and its sensitivity checks.

To add one, add a row here and to `plan.claim_targets.CLAIM_INPUTS`.
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

import pandas as pd

from denn.analysis import explanations, rules, uci
from denn.analysis.statistics import Evidence
from denn.plan.claim_targets import CLAIM_INPUTS

Rule = Callable[[pd.DataFrame], Evidence]
LARGE_TEST_SET_ROWS = 500
SNN_CAVEAT = (
    "Our SNN is weaker than Klambauer et al.'s: it is the best of 16 settings, and theirs is "
    "the best of 216."
)


@dataclass(frozen=True)
class Check:
    """A claim's test with one choice made differently. It never changes the verdict."""

    id: str
    # What the check found; {} becomes "holds", "fails", "not shown" or "not run".
    finding: str
    evaluate: Rule
    # The output whose table is tested, if not the claim's own.
    output: str | None = None
    # True if it tests published numbers alone, and so needs none of our runs.
    is_published: bool = False


@dataclass(frozen=True)
class Claim:
    """A statement of the paper, and how it is judged."""

    id: str
    text: str
    source: str  # Where the paper makes the claim.
    rule: str  # `evaluate`, in words.
    evaluate: Rule
    explain: Callable[[Evidence], str]
    checks: tuple[Check, ...] = ()
    caveat: str | None = None

    @property
    def outputs(self) -> tuple[str, ...]:
        """The outputs that each give one verdict, from their table of numbers."""
        return CLAIM_INPUTS[self.id][0]

    @property
    def models(self) -> tuple[str, ...]:
        """The models whose runs the verdict compares."""
        return CLAIM_INPUTS[self.id][1]


def _check_without_rescaled_tasks(evaluate: Rule) -> Check:
    return Check(
        "without-rescaled-tasks",
        "{} without the five rescaled tasks",
        lambda table: evaluate(table[~table.dataset.isin(uci.RESCALED_TASKS)]),
    )


def _check_authors_code(evaluate: Rule) -> Check:
    return Check("authors-code", "{} as the authors' code runs it", evaluate)


_evaluate_denn_equivalence = partial(
    rules.evaluate_equivalence, column="denn", reference="paper_denn"
)
_evaluate_snn_difference = partial(
    rules.evaluate_difference, column="snn_our", reference="paper_snn"
)
_evaluate_own_ranking = partial(rules.evaluate_ranking, column="denn", rivals=["snn_our", "relu"])
_evaluate_published_ranking = partial(
    rules.evaluate_ranking, column="denn", rivals=uci.PUBLISHED_COLUMNS
)

_SECTION_B = "Supplement, Section B and Figure A2"
_GROWTH_RULE = (
    "Wilcoxon's test, paired by trajectory, on each step in d and on the two ends. Reproduced if "
    "the largest d is significantly above the smallest and no step falls significantly; "
    "contradicted if any comparison falls significantly."
)
_DOMINANCE_RULE = (
    "Wilcoxon's test, paired by trajectory, at each d. Reproduced if DENN is significantly above "
    "at every d; contradicted if it is significantly below at any."
)
_TASKS_NEEDED = f"It needs {rules.MIN_TASKS} tasks."

CLAIMS = [
    Claim(
        id="denn-transitions-grow",
        text="DENN's transition count grows with d",
        source=_SECTION_B,
        rule=_GROWTH_RULE,
        evaluate=partial(rules.evaluate_growth, model="denn"),
        explain=explanations.explain_growth,
        checks=tuple(
            Check(
                f"layer-{layer}",
                f"{{}} in layer {layer} alone",
                partial(rules.evaluate_growth, model="denn", metric=f"transitions_layer{layer}"),
            )
            for layer in (1, 2)
        ),
    ),
    Claim(
        id="maxout-transitions-grow",
        text="Maxout's transition count grows with d",
        source=_SECTION_B,
        rule=f"{_GROWTH_RULE} Maxout is built as the paper's text defines it.",
        evaluate=partial(rules.evaluate_growth, model="maxout"),
        explain=partial(
            explanations.explain_growth,
            cause_of_fall=", because a fixed weight count leaves the first layer ever fewer units",
        ),
        checks=(_check_authors_code(partial(rules.evaluate_growth, model="maxout_unpooled")),),
    ),
    Claim(
        id="denn-exceeds-maxout",
        text="DENN has more transitions than Maxout at every d",
        source=_SECTION_B,
        rule=f"{_DOMINANCE_RULE} Maxout is built as the paper's text defines it.",
        evaluate=partial(rules.evaluate_dominance, rival="maxout"),
        explain=explanations.explain_dominance,
        checks=(_check_authors_code(partial(rules.evaluate_dominance, rival="maxout_unpooled")),),
    ),
    Claim(
        id="denn-exceeds-relu",
        text="DENN has more transitions than ReLU at every d",
        source=_SECTION_B,
        rule=_DOMINANCE_RULE,
        evaluate=partial(rules.evaluate_dominance, rival="relu"),
        explain=explanations.explain_dominance,
        checks=(
            Check(
                "from-d-4",
                "{} from d = 4",
                partial(rules.evaluate_dominance, rival="relu", min_d=4),
            ),
        ),
    ),
    Claim(
        id="denn-fits-better",
        text="The best DENN reaches a lower training loss than ReLU and Maxout",
        source="Abstract; supplement, Figures A5, A7, A8 and A14",
        rule="A t test, paired by seed, on log10 of the lowest training loss, against the best "
        "Maxout and each of the three ReLU networks. The best d is chosen on the first seed. "
        "Reproduced if the best DENN is significantly below all four; contradicted if any is "
        f"significantly below it. It needs {rules.MIN_SEEDS} seeds and no divergence.",
        evaluate=rules.evaluate_fit,
        explain=explanations.explain_fit,
        checks=(
            Check(
                "every-maxout",
                "{} against Maxout at every d",
                rules.evaluate_fit_against_every_maxout,
            ),
            Check(
                "d-from-all-seeds",
                "{} with d chosen on all seeds",
                rules.evaluate_fit_with_d_from_all_seeds,
            ),
            Check(
                "without-first-seed",
                "{} without the seed that chose d",
                partial(rules.evaluate_fit, exclude_first_seed=True),
            ),
            Check(
                "best-learning-rates",
                "{} at each network's best learning rate (a comparison, with no test)",
                rules.compare_best_learning_rates,
                output="fairness",
            ),
        ),
    ),
    Claim(
        id="uci-denn-replicates",
        text="Our DENN column is equivalent to the printed one",
        source="Supplement, Table A1",
        rule="Two one-sided t tests, paired by task, on our accuracy minus the printed DENN's. "
        f"Reproduced if the mean is significantly within ±{rules.EQUIVALENCE_MARGIN}; "
        f"contradicted if it is significantly beyond. {_TASKS_NEEDED}",
        evaluate=_evaluate_denn_equivalence,
        explain=explanations.explain_equivalence,
        checks=(
            Check(
                "large-test-sets",
                f"{{}} on tasks with {LARGE_TEST_SET_ROWS} test rows or more",
                # Far fewer than MIN_TASKS tasks are this large.
                lambda table: _evaluate_denn_equivalence(
                    table[table.test_rows.fillna(0) >= LARGE_TEST_SET_ROWS], min_tasks=2
                ),
            ),
            _check_without_rescaled_tasks(_evaluate_denn_equivalence),
        ),
    ),
    Claim(
        id="uci-snn-replicates",
        text="Our SNN column doesn't differ from the printed SNN",
        source="Supplement, Table A1's caption",
        rule="Wilcoxon's test, paired by task, on our accuracy minus the printed SNN's. Reproduced "
        f"if the difference is not significant; contradicted if it is. {_TASKS_NEEDED}",
        evaluate=_evaluate_snn_difference,
        explain=explanations.explain_difference,
        checks=(
            Check(
                "equivalence",
                "equivalence {}",
                partial(rules.evaluate_equivalence, column="snn_our", reference="paper_snn"),
            ),
            _check_without_rescaled_tasks(_evaluate_snn_difference),
        ),
    ),
    Claim(
        id="uci-denn-outranks",
        text="DENN outranks SNN and ReLU over the UCI tasks",
        source="Abstract",
        rule="Wilcoxon's test, paired by task, on our DENN against our SNN and our ReLU network. "
        "Reproduced if DENN is significantly above both; contradicted if it is significantly "
        f"below either. {_TASKS_NEEDED}",
        evaluate=_evaluate_own_ranking,
        explain=explanations.explain_ranking,
        checks=(
            Check(
                "printed-columns",
                "{} on the printed columns",
                partial(
                    rules.evaluate_ranking, column="paper_denn", rivals=uci.PRINTED_COLUMNS[1:]
                ),
                is_published=True,
            ),
            _check_without_rescaled_tasks(_evaluate_own_ranking),
        ),
        caveat=SNN_CAVEAT,
    ),
    Claim(
        id="uci-denn-outranks-published",
        text="DENN outranks the six other networks that Klambauer et al. publish",
        source="Abstract",
        rule="Wilcoxon's test, paired by task, on our DENN against the ReLU, highway, residual, "
        "batch-, weight- and layer-normalised networks of Klambauer et al. (2017). Reproduced if "
        "DENN is significantly above all six; contradicted if it is significantly below any. "
        f"{_TASKS_NEEDED}",
        evaluate=_evaluate_published_ranking,
        explain=explanations.explain_ranking,
        checks=(
            Check(
                "with-published-snn",
                "{} with the published SNN as a seventh",
                partial(
                    _evaluate_published_ranking, rivals=[*uci.PUBLISHED_COLUMNS, "published_snn"]
                ),
            ),
            Check(
                "printed-denn",
                "{} with the printed DENN column",
                partial(_evaluate_published_ranking, column="paper_denn"),
                is_published=True,
            ),
        ),
        caveat="This claim was added after the first runs.",
    ),
]
