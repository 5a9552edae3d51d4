"""A state for each admission from its early notes, by a pretrained BERT that never sees a label."""

import logging
from pathlib import Path

import polars as pl
import pyarrow.parquet as pq
import torch
import transformers
from tokenizers import Tokenizer

from repbench.io import storage
from repbench.io.files import StrPath
from repbench.notes.tokenizing import TOKENIZER
from repbench.training.device import autocast
from repbench.training.progress import Progress

log = logging.getLogger(__name__)

WORDPIECES, SENTENCES_PER_PASS = 64, 256


@torch.no_grad()
def note_states(notes: StrPath, pretrained: Path, device: torch.device) -> pl.DataFrame:
    """Each admission's state: the mean and the maximum over its sentences, each the mean over its wordpieces."""
    transformers.logging.disable_progress_bar()
    bert = transformers.AutoModel.from_pretrained(pretrained / "bert").to(device).eval()
    tokenizer = Tokenizer.from_file(str(pretrained / "tokenizer" / TOKENIZER))
    tokenizer.encode_special_tokens = True
    tokenizer.enable_truncation(WORDPIECES)
    tokenizer.enable_padding()
    with pq.ParquetFile(notes) as file:
        storage.read_stamp(file.schema_arrow, "early_notes", notes)
        ids = pl.Series(file.read(["admission_id"])[0]).unique().sort()
        sums, counts = torch.zeros(len(ids), bert.config.hidden_size, dtype=torch.float64), torch.zeros(len(ids))
        highest, cropped, progress = torch.full(sums.shape, -torch.inf), 0, Progress(file.num_row_groups, "batch")
        for group in range(file.num_row_groups):
            sentences = (
                pl.DataFrame(file.read_row_group(group)).with_columns(pl.col("text").str.split("\n")).explode("text")
            )
            distinct = sorted(sentences["text"].unique(), key=lambda text: (len(text), text))
            index = torch.from_numpy(sentences["text"].cast(pl.Enum(distinct)).to_physical().to_numpy().astype(int))
            vectors, is_cropped = _encode(distinct, tokenizer, bert, device)
            rows = torch.from_numpy(ids.search_sorted(sentences["admission_id"]).to_numpy().astype(int))
            sums.index_add_(0, rows, vectors[index].double())
            counts += rows.bincount(minlength=len(ids))
            highest.scatter_reduce_(0, rows[:, None].expand(-1, sums.shape[1]), vectors[index], "amax")
            cropped += int(is_cropped[index].sum())
            progress.report(group + 1)
    log.info("%s of %s sentences were cropped to %s wordpieces", f"{cropped:,}", f"{int(counts.sum()):,}", WORDPIECES)
    states = torch.cat([(sums / counts[:, None]).float(), highest], dim=1)
    return pl.DataFrame({"admission_id": ids, "state": states.numpy()})


def _encode(
    sentences: list[str], tokenizer: Tokenizer, bert: torch.nn.Module, device: torch.device
) -> tuple[torch.Tensor, torch.Tensor]:
    """Each sentence's vector, and whether it was cropped."""
    vectors, is_cropped = [], []
    for start in range(0, len(sentences), SENTENCES_PER_PASS):
        encodings = tokenizer.encode_batch(sentences[start : start + SENTENCES_PER_PASS])
        tokens = torch.tensor([each.ids for each in encodings], device=device)
        mask = torch.tensor([each.attention_mask for each in encodings], device=device)
        with autocast(device):
            states = bert(input_ids=tokens, attention_mask=mask).last_hidden_state.float()
        vectors.append(((states * mask[..., None]).sum(dim=1) / mask.sum(dim=1, keepdim=True)).cpu())
        is_cropped += [bool(each.overflowing) for each in encodings]
    return torch.cat(vectors), torch.tensor(is_cropped)
