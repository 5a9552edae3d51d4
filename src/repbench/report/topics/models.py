"""`models` and `training`: each arm's size, and how each of its seeds trained. The paper's Table 6."""

from collections.abc import Iterator

import polars as pl

from repbench.evaluation.tables import columns
from repbench.report.job_inputs import ArmFiles, read_trainings
from repbench.report.printing import Cells, PrintedTable
from repbench.report.topic import DATA_AND_MODELS, Job, Table, Tables, Topic
from repbench.report.view import View
from repbench.report.wording import integer, listed, number, score

MODEL_COLUMNS = (
    columns(pl.String, "arm")
    | columns(pl.Int64, "vocab_size parameters train_tokens train_tokens_left_out")
    | columns(pl.String, "tokenization")
)
TRAINING_COLUMNS = (
    columns(pl.String, "arm")
    | columns(pl.Int64, "seed steps")
    | columns(pl.Float64, "learning_rate tuning_token_loss unigram_loss")
)
LOSSES = ("tuning_loss", "tuning_token_loss", "unigram_loss")
# A model that does no better than the tokens' frequencies has learned nothing.
LEARNED_NOTHING = pl.col("tuning_token_loss") >= pl.col("unigram_loss")


def compute_tables(trainings: ArmFiles, tokenizations: dict[str, str]) -> Tables:
    runs = pl.DataFrame(read_trainings(trainings), schema_overrides=dict.fromkeys(LOSSES, pl.Float64))
    # An arm's seeds differ in size only under a budget in tokens or FLOPs, so the first stands for all.
    first_seeds = runs.unique("arm", keep="first", maintain_order=True)
    models = first_seeds.with_columns(tokenization=pl.col("arm").replace_strict(tokenizations))
    return {
        "models": models.select(*MODEL_COLUMNS),
        "training": runs.select("arm", "seed", "learning_rate", "steps", *LOSSES, "train_tokens", "flops"),
    }


def print_models(table: pl.DataFrame, view: View) -> PrintedTable:
    rows = [[arm, tokenization, *map(integer, sizes)] for arm, *sizes, _, tokenization in table.rows()]
    caption = "Arms with a larger vocabulary have more parameters, and every arm sees its own number of tokens."
    return PrintedTable("Models", caption, ["Arm", "Tokenization", "Vocabulary", "Parameters", "Training tokens"], rows)


def print_training(table: pl.DataFrame, view: View) -> PrintedTable:
    cells: Cells = {
        "Arm": table["arm"],
        "Seed": table["seed"],
        "Steps": map(integer, table["steps"]),
        "Learning rate": map(number, table["learning_rate"]),
        "Tuning loss": map(score, table["tuning_token_loss"]),
        "Unigram loss": map(score, table["unigram_loss"]),
    }
    caption = (
        "Next-token loss on the tuning split, beside that of a model that knows only how often each token occurs. "
        "A marked run's loss is not below that."
    )
    return PrintedTable.from_columns("Training runs", caption, cells, marked=table.select(LEARNED_NOTHING).to_series())


def cautions(tables: Tables, view: View) -> Iterator[str]:
    if len(arms := tables["training"].filter(LEARNED_NOTHING)["arm"].unique(maintain_order=True)):
        yield f"The tuning loss did not fall below that of counting tokens for {listed(arms)}."


TOPIC = Topic(
    title="The models",
    tables={"models": Table(MODEL_COLUMNS, print_models), "training": Table(TRAINING_COLUMNS, print_training)},
    job=Job(
        compute_tables,
        inputs=lambda scope: {"trainings": scope.arm_files("training.json")},
        params=lambda scope: {"tokenizations": {name: arm.tokenization.name for name, arm in scope.arms.items()}},
    ),
    section=DATA_AND_MODELS,
    cautions=cautions,
)
