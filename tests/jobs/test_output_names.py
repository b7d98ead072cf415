import pandas as pd
import pytest

from tests.reference import blobs


@pytest.mark.parametrize(
    ("name", "section"),
    [
        ("contribution_a", "monitor.contributions=true"),
        ("cluster", "clustering.n_clusters=2"),
        ("denoised_b", "denoise={}"),
        ("fisher2", "fisher={}"),
    ],
)
def test_a_copied_column_never_shares_a_results_name(cli, name, section):
    table = pd.DataFrame(blobs(60), columns=list("abcd")).assign(y=list("xyz") * 20)
    table.assign(**{name: "mine"}).to_csv("x.csv", index=False)
    command = "fit", "x.csv", "-o", "out", "--label=y", f"--set={section}"
    status, said = cli(*command, f"--set=input.keep={name}")
    assert status == 2 and repr(name) in said and "Method:" not in said
    assert cli(*command)[0] == 0 and name in pd.read_parquet("out/embedding.parquet")
