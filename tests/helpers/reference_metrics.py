"""Every metric, as scikit-learn and SciPy compute it."""

import numpy as np
from scipy.stats import spearmanr
from sklearn import metrics as reference
from sklearn.calibration import calibration_curve


def calibration_error(labels, predictions):
    observed, predicted = calibration_curve(labels, predictions, n_bins=15)
    sizes = np.unique(np.digitize(predictions, np.linspace(0, 1, 16)[1:-1], right=True), return_counts=True)[1]
    return np.average(np.abs(observed - predicted), weights=sizes)


REFERENCE = {
    "binary": {
        "auroc": reference.roc_auc_score,
        "auprc": reference.average_precision_score,
        "brier": reference.brier_score_loss,
        "ece": calibration_error,
    },
    "regression": {
        "spearman": lambda labels, predictions: spearmanr(labels, predictions).statistic,
        "mae": reference.mean_absolute_error,
        "rmse": reference.root_mean_squared_error,
        "r2": reference.r2_score,
    },
}
