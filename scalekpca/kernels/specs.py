"""Kernels as plain data: how job files give them, and how saved models hold them."""

from collections.abc import Iterator
from dataclasses import fields
from typing import Any

import numpy as np

from scalekpca.errors import SettingError, suggestion
from scalekpca.kernels.base import Kernel, Product, Sum
from scalekpca.kernels.constructed import Constructed
from scalekpca.kernels.custom import Precomputed
from scalekpca.kernels.distance import RBF, Exponential, Laplacian
from scalekpca.kernels.dot import Cosine, Linear, Logistic, Polynomial, Sigmoid
from scalekpca.kernels.gamma import WithGamma

NAMED: dict[str, Any] = {
    "linear": Linear,
    "cosine": Cosine,
    "poly": Polynomial,
    "rbf": RBF,
    "exponential": Exponential,
    "laplacian": Laplacian,
    "sigmoid": Sigmoid,
    "logistic": Logistic,
    "precomputed": Precomputed,
}
_FORMS = "a name, or a section with `name`, `sum`, `product`, or `similarity` and `anchors`"


def parameter_names(kind: Any) -> list[str]:
    return [field.name for field in fields(kind) if not field.kw_only]


def to_spec(kernel: Kernel) -> dict[str, Any]:
    """The user's own code is only named."""
    if kernel.own_name:
        resolved = {"gamma": kernel.gamma} if isinstance(kernel, WithGamma) else {}
        return {"own": kernel.own_name} | resolved
    if isinstance(kernel, Sum):
        weighted = zip(kernel.parts, kernel.weights, strict=True)
        return {"sum": [to_spec(part) | {"weight": weight} for part, weight in weighted]}
    if isinstance(kernel, Product):
        return {"product": [to_spec(part) for part in kernel.parts]}
    if isinstance(kernel, Constructed):
        anchors = np.asarray(kernel.anchors).tolist()
        return {"similarity": to_spec(kernel.similarity), "anchors": anchors}
    name = next(name for name, kind in NAMED.items() if type(kernel) is kind)
    return {"name": name} | {key: getattr(kernel, key) for key in parameter_names(type(kernel))}


def from_spec(spec: Any, own: Iterator[Kernel] | None = None) -> Kernel:
    """`own` supplies the parts that `to_spec` only named, in order."""
    spec = {"name": spec} if isinstance(spec, str) else spec
    if not isinstance(spec, dict):
        raise SettingError((), f"must be {_FORMS}, not {spec!r:.60}.")
    keys = spec.keys()
    if "weight" in keys:
        return from_spec({"sum": [spec]}, own)
    if "own" in keys and own:
        if (kernel := next(own, None)) is None:
            raise SettingError(("kernel",), f"lacks {spec['own']}. Pass the whole kernel.")
        is_rule = not isinstance(getattr(kernel, "gamma", 0.0), float | int)
        return kernel.changed(gamma=spec["gamma"]) if is_rule and "gamma" in spec else kernel
    if keys == {"sum"} and isinstance(spec["sum"], list):
        terms = [dict(part) if isinstance(part, dict) else {"name": part} for part in spec["sum"]]
        weights = tuple(term.pop("weight", 1) for term in terms)
        return Sum(tuple(from_spec(term, own) for term in terms), weights)
    if keys == {"product"} and isinstance(spec["product"], list):
        return Product(tuple(from_spec(part, own) for part in spec["product"]))
    if keys == {"similarity", "anchors"}:
        return Constructed(from_spec(spec["similarity"], own), spec["anchors"])
    if "name" not in keys:
        raise SettingError((), f"must be {_FORMS}, not one with {', '.join(map(str, keys))}.")
    kind = kind_named(spec["name"])
    known = parameter_names(kind)
    for key in keys - {"name", *known}:
        takes = f" It takes {', '.join(known) or 'none'}."
        problem = f"is not a setting of the {spec['name']} kernel."
        raise SettingError((str(key),), problem + (suggestion(key, known) or takes))
    return kind(**{key: spec[key] for key in keys - {"name"}})


def kind_named(name: object) -> Any:
    if not isinstance(name, str) or name not in NAMED:
        names = ", ".join(map(repr, NAMED))
        hint = suggestion(name, NAMED) or " In Python it may also be a function or a kernel object."
        if isinstance(name, list):
            hint = " To combine kernels use `sum` or `product`, and to compare them `tune`."
        raise SettingError((), f"must be one of {names}, not {name!r:.60}.{hint}")
    return NAMED[name]
