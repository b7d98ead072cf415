"""The report's frame, and its parts on the model itself."""

import io
from html import escape
from typing import Any

from ruamel.yaml import YAML

from scalekpca.jobs.report.pieces import figure, image, note, scatter_plots, table
from scalekpca.jobs.report.uses import PARTS
from scalekpca.jobs.watching import Watcher
from scalekpca.rows.names import listed
from scalekpca.runtime.memory import format_size

_STYLE = """
body { font: 15px/1.5 system-ui, sans-serif; color: #222; max-width: 1100px; margin: 2em auto;
  padding: 0 1em; overflow-wrap: anywhere }
h1 { margin-bottom: 0 } h2 { margin-top: 1.5em; font-size: 1.15em } h3 { font-size: 1em }
 img { max-width: 100% }
table { border-collapse: collapse } pre { background: #f5f5f5; padding: 1em; white-space: pre-wrap }
th, td { padding: .15em 1.2em .15em 0; text-align: left; vertical-align: top; white-space: nowrap }
.numbers th, .numbers td { text-align: right; font-variant-numeric: tabular-nums }
.facts td { white-space: normal } .note { color: #666; margin-top: 0 }
.warning { background: #fff4d6; border-left: 4px solid #e0a100; padding: .5em 1em }
.beside { display: flex; flex-wrap: wrap; gap: 1em 3em; align-items: flex-start }
.key { display: inline-block; margin-right: 1.1em }
.key i { display: inline-block; width: .8em; height: .8em; border-radius: .4em; margin-right: .3em }
"""


def render_report(summary: dict[str, Any], watchers: dict[str, Watcher]) -> str:
    source = summary["job"]["input"]["path"] or f"the example {summary['job']['input']['example']}"
    warnings = "".join(f'<p class="warning">{escape(text)}</p>' for text in summary["warnings"])
    own = watchers["embedding"]
    components = scatter_plots(
        own.sampled("pc1", "pc2", "pc3"), own.labels, own.label, summary["n_samples"]
    )
    uses = "".join(part(summary, watchers) for name, part in PARTS.items() if name in summary)
    return f"""<!doctype html>
<html lang="en"><head><meta charset="utf-8">
<meta name="viewport" content="width=device-width, initial-scale=1">
<meta http-equiv="Content-Security-Policy"
  content="default-src 'none'; img-src data:; style-src 'unsafe-inline'">
<title>Kernel PCA of {escape(source)}</title><style>{_STYLE}</style></head><body>
<h1>Kernel PCA</h1><p class="note">{escape(source)}</p>{warnings}
<h2>Components</h2>{components}
<h2>Variance and accuracy</h2><div class="beside">{_variance(summary)}</div>
{_tuning(summary["tune"]) if "tune" in summary else ""}
{uses}<h2>The run</h2>{table(_facts(summary).items(), "facts")}
<h2>The job, with its defaults</h2><pre>{escape(_as_yaml(summary["job"]))}</pre>
</body></html>
"""


def _variance(summary: dict[str, Any]) -> str:
    from scalekpca import plot

    ratios, chart = summary["explained_variance_ratio"], ""
    if ratios:
        drawing, (ax,) = figure(5.2, 1)
        plot.pareto(ratios, ax=ax)
        chart = image(drawing, "Each component's share of the variance")
    rows = [("Component", "Eigenvalue", "Share", "Estimated error")]
    for index, value in enumerate(summary["eigenvalues"][:50]):
        share = f"{ratios[index]:.2%}" if ratios else "none"
        rows.append(
            (f"pc{index + 1}", f"{value:.6g}", share, f"{summary['eigenvalue_error'][index]:.1e}")
        )
    return chart + table(rows, "numbers")


def _tuning(tuned: dict[str, Any]) -> str:
    from scalekpca import plot

    drawing, (ax,) = figure(5.2, 1)
    plot.tuning(tuned, ax=ax)
    rows: list[tuple[str, ...]] = [
        ("Kernel", "gamma", "Width", tuned["criterion"].capitalize(), "")
    ]
    for row in tuned["table"]:
        numbers = ("" if row[k] is None else f"{row[k]:.4g}" for k in ("gamma", "width", "score"))
        rows.append((row["kernel"], *numbers, "chosen" * (row == tuned["best"])))
    size = note(f"On a sample of {tuned['n_rows']:,} rows.")
    chart = image(drawing, "The score of each kernel and width")
    return f'<h2>Tuning</h2>{size}<div class="beside">{chart}{table(rows, "numbers")}</div>'


def _facts(summary: dict[str, Any]) -> dict[str, str]:
    model, source = summary["job"]["model"], summary["source"]
    if summary.get("eigen_solver") == "low_rank":
        method = "exact, with no sweep: landmarks provably met tol"
    elif summary["method"] == "exact":
        method = f"exact, {summary['eigen_solver']} solver, tiles: {summary['kernel_storage']}"
    else:
        method = f"Nyström, {summary['n_landmarks']:,} landmarks"
    kernel = summary["kernel"]
    settings = (
        [f"{key} {value:.4g}" for key, value in kernel.items() if key != "name"]
        if "name" in kernel
        else []
    )
    kernel = ", ".join([kernel.get("name", "constructed, as in the job below"), *settings])
    facts = {
        "Read": " in ".join(filter(None, [source["key"], listed(source["files"])])),
        "Input": f"{summary['n_samples']:,} rows, {summary['n_features']:,} features",
        "Columns": listed(summary["columns"] or [], 100),
        "Left out": listed([f"{n} ({why})" for n, why in summary["columns_left_out"].items()], 100),
        "Kernel": kernel + ", on standardized columns" * model["standardize"],
        "Method": f"{method}, {summary['precision']}",
        "Device": summary["device"],
        "Accuracy": f"eigenvalues within an estimated {max(summary['eigenvalue_error']):.1e}",
        "Rows explained worst": ", ".join(str(worst["row"]) for worst in summary["worst_rows"]),
        "Time": f"{summary['seconds']:.1f} s",
        "Peak memory": format_size(summary["peak_memory_bytes"]),
    }
    return {name: text for name, text in facts.items() if text}


def _as_yaml(job: dict[str, Any]) -> str:
    text = io.StringIO()
    YAML().dump(
        {name: section for name, section in job.items() if section or name != "transform"}, text
    )
    return text.getvalue()
