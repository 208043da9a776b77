"""TMVA's gradient-boosted trees and TabM, each from training events to other events' scores."""

import subprocess
import tempfile
from pathlib import Path

import numpy as np
import uproot
from scipy.special import expit
from sklearn.preprocessing import QuantileTransformer

from sigsift.stats.splits import held_out_share

_TMVA = """
void train() {{
  TFile events("events.root");
  TMVA::Factory factory("peer", "Silent:!DrawProgressBar:AnalysisType=Classification");
  TMVA::DataLoader loader("loader");
  for (int n = 0; n < {width}; ++n) loader.AddVariable(Form("x%d", n), 'F');
  for (auto kind : {{TMVA::Types::kTraining, TMVA::Types::kTesting}}) {{
    loader.AddSignalTree(events.Get<TTree>("signal"), 1, kind);
    loader.AddBackgroundTree(events.Get<TTree>("background"), 1, kind);
  }}
  loader.SetWeightExpression("weight");
  loader.PrepareTrainingAndTestTree("", "NormMode=EqualNumEvents");
  factory.BookMethod(&loader, TMVA::Types::kBDT, "BDT", "NTrees=600:MaxDepth=6:BoostType=Grad:"
    "Shrinkage=0.03:UseBaggedBoost:BaggedSampleFraction=0.6:nCuts=40:MinNodeSize=1%");
  factory.TrainAllMethods();

  TMVA::Reader reader("Silent");
  std::vector<float> x({width}), rows({width} * {rows});
  for (int n = 0; n < {width}; ++n) reader.AddVariable(Form("x%d", n), &x[n]);
  reader.BookMVA("BDT", "loader/weights/peer_BDT.weights.xml");
  std::ifstream("rows").read((char*)rows.data(), 4 * rows.size());
  std::vector<double> scores;
  TStopwatch watch;
  for (auto row = rows.begin(); row < rows.end(); row += {width}) {{
    std::copy(row, row + {width}, x.begin());
    scores.push_back(reader.EvaluateMVA("BDT"));
  }}
  scores.push_back(watch.CpuTime() / {rows});
  std::ofstream("scores").write((char*)scores.data(), 8 * scores.size());
}}
"""


def tmva(X, y, weights, others):
    """The scores of 600 trees of depth 6, and its reader's seconds for an event."""
    # TMVA refuses NaN, and its even grid of cuts would waste itself on a far sentinel.
    below = np.nanmin(X, axis=0) - 0.1 * np.nanstd(X, axis=0)
    X, others = (np.where(np.isnan(rows), below, rows).astype(np.float32) for rows in (X, others))
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        with uproot.recreate(folder / "events.root") as file:
            for label, tree in enumerate(("background", "signal")):
                columns = {f"x{n}": x for n, x in enumerate(X[y == label].T.copy())}
                file.mktree(tree, columns | {"weight": weights[y == label]})
        others.tofile(folder / "rows")
        (folder / "train.C").write_text(_TMVA.format(width=X.shape[1], rows=len(others)))
        subprocess.run(
            ["root", "-l", "-b", "-q", "train.C"], cwd=folder, check=True, capture_output=True
        )
        *scores, seconds = np.fromfile(folder / "scores")
    return (np.array(scores) + 1) / 2, seconds


def tmva_scores(*data):
    return tmva(*data)[0]


def tabm_scores(X, y, weights, others):
    """Gorishniy and others, arXiv:2410.24210: 16 heads on 2 × 128 units, stopped early."""
    import torch
    from tabm import TabM

    torch.set_num_threads(1)
    torch.manual_seed(0)
    normal = QuantileTransformer(output_distribution="normal", random_state=0).fit(X)
    flagged = np.isnan(X).any(0)
    inputs, others = (
        torch.tensor(
            np.c_[np.nan_to_num(normal.transform(rows)), np.isnan(rows[:, flagged])]
        ).float()
        for rows in (X, others)
    )
    held = torch.tensor(held_out_share(y, 0.15, 0))
    y, weights = torch.tensor(y).float()[:, None], torch.tensor(weights).float()[:, None]
    model = TabM.make(n_num_features=inputs.shape[1], d_out=1, k=16, n_blocks=2, d_block=128)
    optimizer = torch.optim.AdamW(model.parameters(), lr=0.004, weight_decay=3e-4)

    def loss(rows):
        margins = model(inputs[rows])[..., 0]
        return torch.nn.functional.binary_cross_entropy_with_logits(
            margins, y[rows].expand_as(margins), weights[rows]
        )

    losses, own = [], torch.nonzero(~held)[:, 0]
    while len(losses) < 100 and (not losses or len(losses) - np.argmin(losses) <= 6):
        model.train()
        for batch in own[torch.randperm(len(own))].split(256):
            optimizer.zero_grad()
            loss(batch).backward()
            optimizer.step()
        with torch.no_grad():
            model.eval()
            losses.append(float(loss(held)))
            if losses[-1] == min(losses):
                scores = expit(model(others)[..., 0].numpy()).mean(1)
    return scores
