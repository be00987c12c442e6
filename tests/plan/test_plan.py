import subprocess
import sys

import pytest
from helpers import ROOT, create_plan
from ruamel.yaml import YAML

from denn.core.errors import DennError
from denn.plan.params import list_protocol_settings
from denn.plan.plan import resolve_target

pytestmark = pytest.mark.usefixtures("project_directory")


def get_run_ids(plan, *outputs):
    return {run.id for output in outputs for run in plan.list_runs(output)}


def test_figures_share_their_runs():
    plan = create_plan({"seeds": [0]})
    assert get_run_ids(plan, "figA3", "figA5", "figA6") == get_run_ids(plan, "figA5")
    assert len(get_run_ids(plan, "figA5")) == 19
    assert len(get_run_ids(plan, *(f"figA{number}" for number in range(3, 15)))) == 108
    assert len(get_run_ids(plan, "fairness") & get_run_ids(plan, "figA5", "figA7")) == 10


def test_each_uci_run_has_sixteen_configs():
    runs = create_plan().list_runs("tableA1")
    assert len(runs) == 3 * 121 and {len(run.fits) for run in runs} == {16}
    assert [fit.network.hidden[1].d for fit in runs[0].fits] == sorted(
        [2**k for k in range(1, 9)] * 2
    )
    assert len({fit.seed for fit in runs[0].fits}) == 16


def test_setting_changes_only_the_ids_of_runs_that_use_it():
    default_plan, changed_plan = (
        create_plan(),
        create_plan({"images": {"cifar_validation": 100}, "uci": {"lr": 0.1}}),
    )
    assert get_run_ids(default_plan, "figA5", "figA2", "figA14") == get_run_ids(
        changed_plan, "figA5", "figA2", "figA14"
    )
    assert not get_run_ids(default_plan, "figA7") & get_run_ids(changed_plan, "figA7")
    assert (
        len(get_run_ids(default_plan, "tableA1") & get_run_ids(changed_plan, "tableA1")) == 121
    )  # the SNN has its own rates


@pytest.mark.slow
def test_every_setting_that_changes_an_outputs_runs_is_a_deviation():
    default_plan = create_plan({"seeds": [0]})
    for setting in list_protocol_settings(default_plan.params):
        value, (*section, name) = setting.value, setting.key.split(".")
        new_value = {"stand_ins": True, "counter": "sampled", "tasks": ["iris"]}.get(name)
        change = {name: new_value or (value[:1] if isinstance(value, list) else value + 1)}
        plan = create_plan({"seeds": [0]}, {section[0]: change} if section else change)
        for output in ("figA2", "figA6", "figA8", "figA14", "fairness", "transitions_trained"):
            differs = get_run_ids(plan, output) != get_run_ids(default_plan, output)
            assert differs == bool(plan.get_protocol_deviations(output)) or (
                name in ("points", "stand_ins") and not differs
            ), (setting.key, output)


def test_dataset_options_change_the_config_id():
    def get_config_ids(*settings):
        plan = create_plan(*settings)
        return {run.config_id for run in plan.list_runs("figA14") + plan.list_runs("tableA1")}

    assert not get_config_ids() & get_config_ids({"stand_ins": True, "gaussian": {"rows": 9}})


def test_unknown_target_raises_with_its_path():
    with pytest.raises(DennError, match=r"figA99\.pdf names no scale or output"):
        resolve_target({None: create_plan()}, "results/figA99.pdf")


def test_dvc_tracks_every_default_output():
    stage = YAML(typ="safe").load(ROOT / "dvc.yaml")["stages"]["report"]
    tracked_paths = {name for entry in stage["outs"] + stage["metrics"] for name in entry}
    plan = create_plan()
    output_paths = {
        f"${{dvc_results}}/{path.name}"
        for output in plan.list_default_outputs()
        for path in plan.list_files(output.name)
    }
    assert output_paths <= tracked_paths


@pytest.mark.slow
@pytest.mark.parametrize(
    ("code", "forbidden_modules"),
    [
        (
            "import denn.workflow.inputs, denn.reporting.report.page",
            "torch numba",
        ),
        ("import denn.cli.bench, denn.jobs.train", "snakemake dvc pydantic pandas ruamel"),
    ],
)
def test_modules_do_not_import_unneeded_libraries(code, forbidden_modules):
    check = f"{code}; import sys; print(set({forbidden_modules.split()}) & set(sys.modules))"
    assert subprocess.check_output([sys.executable, "-c", check], text=True) == "set()\n"


@pytest.mark.parametrize(
    ("target", "scale", "output"),
    [
        ("results", None, "report"),
        ("results/quick", "quick", "report"),
        ("./results/quick/figA5.png", "quick", "figA5"),
        ("figA5", None, "figA5"),
        ("results/claims.json", None, "claims"),
        (
            "results/quick/claims/denn-fits-better.cifar10.json",
            "quick",
            "claims/denn-fits-better.cifar10",
        ),
    ],
)
def test_target_resolves_to_its_scale_and_output(target, scale, output):
    plans = {None: create_plan(), "quick": create_plan()}
    assert resolve_target(plans, target) == (plans[scale], output)
