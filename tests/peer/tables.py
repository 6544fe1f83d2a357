"""Public tables with their held-out parts, and scikit-learn's logistic regression on them.

It needs pandas, scikit-learn and PS_TEST_DATA. Shards are written to the working directory.
"""

import os
from dataclasses import dataclass
from pathlib import Path

import numpy
import pandas
from scipy import sparse
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import log_loss, roc_auc_score
from sklearn.preprocessing import StandardScaler
from verdicts import shell

DATA = Path(os.environ["PS_TEST_DATA"])
FOLD_COUNT = 5


@dataclass
class Split:
    """Each frame has the column `label`."""

    train: pandas.DataFrame
    test: pandas.DataFrame

    def write_shards(self, name: str, labels: str = "--label label") -> str:
        """Imports both parts with no hint about any column, and gives ps-run's options."""
        for part, frame, options in (
            ("train", self.train, labels),
            ("test", self.test, f"--like {name}-train.shard"),
        ):
            frame.to_csv("table.csv", index=False)
            shell(f"ps-shard import -q {options} table.csv -o {name}-{part}.shard")
        return f"--train {name}-train.shard --valid {name}-test.shard"


@dataclass
class Table:
    """Only the baseline is told which numbers are codes, and which columns to ignore."""

    splits: list[Split]
    codes: tuple[str, ...] = ()
    ignored: tuple[str, ...] = ()


def read_census(path: Path, skipped_count: int = 0) -> pandas.DataFrame:
    frame = pandas.read_csv(
        path, header=None, skipinitialspace=True, skiprows=skipped_count, keep_default_na=False
    )
    frame.columns = [f"c{k + 1}" for k in range(frame.shape[1] - 1)] + ["label"]
    frame["label"] = frame["label"].str.contains(r">|\+").astype(int)
    return frame


def folds(frame: pandas.DataFrame) -> list[Split]:
    """Cross-validation, for a table so small that one held-out part would show mostly chance."""
    fold = numpy.arange(len(frame)) % FOLD_COUNT
    return [Split(frame[fold != k], frame[fold == k]) for k in range(FOLD_COUNT)]


def hold_out_last(frame: pandas.DataFrame) -> Split:
    count = len(frame) - len(frame) // FOLD_COUNT
    return Split(frame[:count], frame[count:])


def adult() -> Table:
    train, test = DATA / "adult/adult.data.gz", DATA / "adult/adult.test.gz"
    return Table([Split(read_census(train), read_census(test, 1))], ignored=("c3",))


def census_income() -> Table:
    parts = (read_census(DATA / f"census-income/census-income.{p}.gz") for p in ("data", "test"))
    return Table([Split(*parts)], codes=("c3", "c4", "c37", "c39", "c41"), ignored=("c25",))


def read_clicks(path: Path, row_count: int | None = None) -> pandas.DataFrame:
    types = {f"I{k + 1}": "Int64" for k in range(13)} | {f"C{k + 1}": "category" for k in range(26)}
    return pandas.read_csv(path, dtype=types, nrows=row_count).rename(columns={"Label": "label"})


def criteo() -> Table:
    return Table(folds(read_clicks(DATA / "criteo/train.tiny.csv")), ignored=("Id",))


def encode(table: Table, split: Split) -> sparse.csr_matrix:
    """Both parts' records: one-hot categories; numbers standardised, beside their logarithms if
    they are skewed, with an indicator where they are missing."""
    frame = pandas.concat([split.train, split.test]).drop(columns=["label", *table.ignored])
    blocks = []
    for name, column in frame.items():
        if name in table.codes or not pandas.api.types.is_numeric_dtype(column):
            codes = pandas.factorize(column, use_na_sentinel=False)[0]
            ones = numpy.ones(len(codes))
            blocks.append(sparse.csr_matrix((ones, codes, numpy.arange(len(codes) + 1))))
            continue
        x = column.to_numpy(float, na_value=numpy.nan)[:, None]
        if abs(split.train[name].astype(float).skew()) > 2:
            x = numpy.hstack([x, numpy.sign(x) * numpy.log1p(abs(x))])
        x = StandardScaler().fit(x[: len(split.train)]).transform(x)
        blocks.append(sparse.csr_matrix(numpy.hstack([numpy.nan_to_num(x), numpy.isnan(x)])))
    return sparse.hstack(blocks, "csr")


def logistic_regression(table: Table, split: Split) -> tuple[float, float]:
    """The held-out AUC and log loss. The L2 penalty is chosen on the last fifth of the training
    part, from strong to weak for as long as the loss there falls."""
    x, y = encode(table, split), split.train["label"].to_numpy()
    x, x_test = x[: len(y)], x[len(y) :]
    x_test = x_test[:, x.getnnz(0) > 0]
    x = x[:, x.getnnz(0) > 0]
    count = len(y) - len(y) // FOLD_COUNT
    model = LogisticRegression(solver="newton-cg", warm_start=True, tol=1e-5)
    best_loss, best_c = numpy.inf, 0.0
    for c in 0.005 * 2.0 ** numpy.arange(12):
        model.set_params(C=c).fit(x[:count], y[:count])
        loss = log_loss(y[count:], model.predict_proba(x[count:])[:, 1])
        if loss > best_loss - 1e-5:
            break
        best_loss, best_c = loss, c
    found = model.set_params(C=best_c).fit(x, y).predict_proba(x_test)[:, 1]
    return roc_auc_score(split.test["label"], found), log_loss(split.test["label"], found)
