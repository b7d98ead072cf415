from pathlib import Path

import pytest

from scalekpca.errors import InputError
from scalekpca.jobs.loading import load_job

JOB = "input:\n  path: x.csv\noutput:\n  dir: out\n"


def load(tmp_path, text, *overrides):
    (tmp_path / "job.yaml").write_text(text)
    return load_job(tmp_path / "job.yaml", overrides)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (JOB + "model:\n  kernel: rbf\n  gama: 1\n", "line 7: model.gama is not .* mean 'gamma'"),
        (JOB + "modle:\n  gamma: 1\n", "line 5: modle is not a setting. Did you mean 'model'"),
        (JOB + "model:\n  gamma: medain\n", "line 6: model.gamma must be .* mean 'median'"),
        (JOB + "model:\n  n_components: true\n", "line 6: model.n_components must be"),
        (JOB + "compute:\n  scheduler: thread\n", "line 6: .* mean 'threads'"),
        (JOB + "compute:\n  memory_limit: -1GB\n", "line 6: compute.memory_limit must be a size"),
        (JOB + "  format: parqet\n", "line 5: output.format .* mean 'parquet'"),
        (JOB + "model: rbf\n", "line 5: model must be a section"),
        (JOB + "  dir: again\n", "line 5: .*duplicate key"),
        (JOB + "model:\n\tgamma: 1\n", "line 6: .*Indent with spaces"),
        ("input:\n  path: x\noutput:\n  dri: out\n", "line 4: output.dri .* mean 'dir'"),
        ("input:\n  path: x\n", "output is missing"),
        (
            "input:\n  id: x\noutput:\n  dir: out\n",
            "line 1: input needs either a path or an example",
        ),
        ("", "not a job file"),
    ],
)
def test_a_mistake_is_placed_and_named(tmp_path, text, message):
    with pytest.raises(InputError, match=f"job.yaml.*{message}"):
        load(tmp_path, text)


def test_defaults_numbers_and_empty_sections(tmp_path):
    job = load(tmp_path, JOB + "model:\n  tol: 1e-3\ncompute:\n")
    assert (job.model.tol, job.model.kernel, job.model.n_components) == (0.001, "rbf", 10)


def test_paths_start_where_they_were_typed(tmp_path):
    job = load(tmp_path, JOB, "output.dir=elsewhere", "model.gamma=0.1")
    assert Path(job.input.path) == tmp_path / "x.csv"
    assert Path(job.output.dir) == Path.cwd() / "elsewhere"
    assert job.model.gamma == 0.1


@pytest.mark.parametrize("override", ["model.gama=1", "modle.gamma=1", "gamma=1", "model.gamma"])
def test_a_wrong_override_is_blamed(tmp_path, override):
    with pytest.raises(InputError, match=f"^--set {override}: "):
        load(tmp_path, JOB, override)


def test_the_override_that_is_given_as_an_example_works(tmp_path):
    with pytest.raises(InputError) as refusal:
        load(tmp_path, JOB, "gamma=1")
    example = str(refusal.value).rpartition("as in ")[2].removesuffix(".")
    assert load(tmp_path, JOB, example).model.gamma == 0.1
