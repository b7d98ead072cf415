"""The public names have complete docstrings, whose examples run as they are written."""

import doctest
import inspect
import re
from importlib import import_module

import pytest

import scalekpca
from scalekpca import kernels, linear, plot


def _public():
    found = {"BlockKernel.block": kernels.BlockKernel.block}
    for module in (scalekpca, kernels, linear, plot):
        found |= {name: getattr(module, name) for name in module.__all__}
    for name in scalekpca.__all__:
        if not inspect.isclass(found[name]):
            continue
        for attribute, member in inspect.getmembers_static(found[name]):
            function = member.fget if isinstance(member, property) else member
            is_ours = inspect.isfunction(function) and function.__module__.startswith("scalekpca.")
            if is_ours and not attribute.startswith(("_", "model_")):  # the latter are pydantic's
                found[f"{name}.{attribute}"] = member
    return found


PUBLIC = _public()
CALLABLES = {name: member for name, member in PUBLIC.items() if callable(member)}
MODULES = sorted({member.__module__ for member in CALLABLES.values()})


def _section(member, title):
    """From its own docstring, not an inherited one."""
    parts = re.split(r"^(\w[\w ]*)\n-{3,}\n", inspect.cleandoc(member.__doc__ or ""), flags=re.M)
    return dict(zip(parts[1::2], parts[2::2], strict=True)).get(title, "")


@pytest.mark.parametrize("module", MODULES)
def test_examples_run_with_only_their_own_imports(module, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    result = doctest.testmod(import_module(module), globs={"__name__": module}, verbose=False)
    assert result.attempted
    assert not result.failed
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize("name", PUBLIC)
def test_has_a_one_line_summary(name):
    summary = (PUBLIC[name].__doc__ or "").split("\n\n")[0]
    assert summary.endswith(".")
    assert "\n" not in summary


@pytest.mark.parametrize("name", CALLABLES)
def test_has_an_example(name):
    assert ">>> " in _section(CALLABLES[name], "Examples")


@pytest.mark.parametrize("name", CALLABLES)
def test_documents_every_parameter_in_order(name):
    member = CALLABLES[name]
    documented = re.findall(r"^\**(\w+) : .+\n    \S", _section(member, "Parameters"), flags=re.M)
    assert documented == [p for p in inspect.signature(member).parameters if p != "self"]
