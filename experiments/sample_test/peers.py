"""Six two-sample tests to set beside `compare_samples`.

Each takes the keyword arguments of a case and returns an array with one statistic for each of its parts, larger for
samples that differ more. `combined` makes one statistic of the parts. Weights must be positive. Like `compare_samples`
by default, all compare shapes and ignore the total count.
"""

import numpy as np
import torch
from scipy.linalg import lapack
from scipy.spatial.distance import pdist
from sklearn.ensemble import HistGradientBoostingClassifier

QUADRATIC_EVENTS, LINEAR_EVENTS = 2000, 20_000  # at most, of each sample
MMD_WIDTHS = (1 / 8, 1 / 4, 1 / 2, 1)  # times the median distance
NPLM_QUANTILES, NPLM_CENTRES, NPLM_PENALTY = (0.05, 0.5, 0.95), 300, 2e-5
CELLS, TESSELLATIONS = 100, 8


def pool(train, data, train_weight=None, data_weight=None, *, most=None):
    """Both samples in random order, with standardised columns; which rows are data; weights that sum to 1 in each."""
    rng, events, weights = np.random.default_rng(0), [], []
    for sample, weight in ((train, train_weight), (data, data_weight)):
        rows = rng.choice(len(sample), min(len(sample), most or len(sample)), replace=False)
        events.append(np.asarray(sample, dtype=float).reshape(len(sample), -1)[rows])
        weight = np.ones(len(rows)) if weight is None else np.asarray(weight, dtype=float)[rows]
        weights.append(weight / weight.sum())
    x = np.vstack(events)
    return (x - x.mean(0)) / x.std(0), np.arange(len(x)) >= len(events[0]), np.concatenate(weights)


def distance_quantiles(x, quantiles):
    return np.quantile(pdist(x[:: max(1, len(x) // 400)]), quantiles)


def squared_distances(x, y):
    x, y = torch.as_tensor(x), torch.as_tensor(y)
    return torch.addmm(y.square().sum(1), x, y.T, alpha=-2).add_(x.square().sum(1, keepdim=True))


def gaussian(squares, width):
    return (squares * (-0.5 / width**2)).clamp_(-30, 0).exp_()  # the floor keeps slow subnormal numbers out


def ks(**pair):
    """The largest Kolmogorov-Smirnov distance of any column, in units set by the effective numbers of events."""
    x, is_data, w = pool(**pair)
    signed, largest = np.where(is_data, w, -w), 0.0
    for column in x.T:
        order = column.argsort()
        ends_tie = np.diff(column[order]) > 0
        largest = max(largest, np.abs(signed[order].cumsum()[:-1][ends_tie]).max())
    return np.array([largest / np.linalg.norm(w)])


def moments(**pair):
    """The squared differences of the means, and of the covariances, after whitening the pool."""
    x, is_data, w = pool(**pair)
    variances, axes = np.linalg.eigh(x.T @ x / len(x))
    z, signed = x @ (axes / np.sqrt(variances)), np.where(is_data, w, -w)
    return np.array([np.square(signed @ z).sum(), np.square((z.T * signed) @ z).sum()]) / (w @ w)


def mmd(**pair):
    """The squared maximum mean discrepancy over all pairs of distinct events, with Gaussian kernels of four widths."""
    x, is_data, w = pool(**pair, most=QUADRATIC_EVENTS)
    widths = distance_quantiles(x, 0.5) * np.array(MMD_WIDTHS)
    x, signed = torch.tensor(x).float(), torch.tensor(np.where(is_data, w, -w)).float()
    sums, block = np.zeros(len(widths)), 100
    for start in range(0, len(x), block):
        rows = slice(start, start + block)
        squares = squared_distances(x[rows], x[start:])
        for i, width in enumerate(widths):
            kernel = gaussian(squares, width)
            kernel[:, :block] = kernel[:, :block].triu(1)
            sums[i] += 2 * float(signed[rows] @ (kernel @ signed[start:]))
    return sums / (w @ w)


def nystroem(x, centres, width):
    """Features whose products approximate the kernel. Centres that the others span are dropped."""
    factor, order, rank, _ = lapack.dpstrf(gaussian(squared_distances(centres, centres), width).numpy(), tol=1e-5)
    kernel = gaussian(squared_distances(x, centres[order[:rank] - 1]).float(), width)
    return kernel @ torch.tensor(lapack.dtrtri(np.triu(factor[:rank, :rank]))[0]).float()


def logistic_fit(features, labels, weights, ridge):
    """The fitted log odds of each event. Newton's method, which renews its Hessian at every third step."""

    def loss(f, beta):
        losses = weights * torch.nn.functional.softplus((1 - 2 * labels) * f)
        return float(losses.double().sum() + ridge / 2 * beta @ beta)

    f, beta = torch.zeros(len(features)), torch.zeros(features.shape[1])
    for iteration in range(30):
        p = f.sigmoid()
        if iteration % 3 == 0:
            hessian = ((features.T * (weights * p * (1 - p))) @ features).double()
            factor = torch.linalg.cholesky(hessian + ridge * torch.eye(len(beta)))
        gradient = (weights * (p - labels)) @ features + ridge * beta
        step = torch.cholesky_solve(gradient.double()[:, None], factor)[:, 0].float()
        if gradient @ step < 0.01:
            break
        change, before, size = features @ step, loss(f, beta), 1.0
        while size > 1e-3 and loss(f - size * change, beta - size * step) > before:
            size /= 2
        f, beta = f - size * change, beta - size * step
    return f


def nplm(**pair):
    """Twice the log likelihood ratio of a Nyström logistic regression, on the events it was fitted to, at three widths.

    The training sample is weighted to the number of data events. Half of the centres come from each sample.
    """
    x, is_data, w = pool(**pair, most=LINEAR_EVENTS)
    centres = np.vstack([x[side][: NPLM_CENTRES // 2] for side in (is_data, ~is_data)])
    labels, weights = torch.tensor(is_data).float(), torch.tensor(w * is_data.sum()).float()
    ridge, ratios = 2 * NPLM_PENALTY * len(x), []
    for width in distance_quantiles(x, NPLM_QUANTILES):
        f = logistic_fit(nystroem(x, centres, width), labels, weights, ridge)
        ratios.append(2 * float(weights @ torch.where(labels > 0, f, -f.expm1())))
    return np.array(ratios)


def trees(**pair):
    """Boosted trees fitted to half of each sample, and the pull between their mean scores on the other halves."""
    x, is_data, w = pool(**pair, most=2 * LINEAR_EVENTS)
    weighted = any(pair.get(name) is not None for name in ("train_weight", "data_weight"))
    weights = w * np.where(is_data, is_data.sum(), (~is_data).sum())
    model = HistGradientBoostingClassifier(
        max_iter=40, max_leaf_nodes=12, l2_regularization=1.0, early_stopping=False, random_state=0
    )
    model.fit(x[::2], is_data[::2], sample_weight=weights[::2] if weighted else None)
    score, is_data, w = model.predict_proba(x[1::2])[:, 1], is_data[1::2], w[1::2]
    signed = np.where(is_data, w / w[is_data].sum(), -w / w[~is_data].sum())
    return np.array([signed @ score / (np.linalg.norm(signed) * score.std() + 1e-12)])


def pqmass(**pair):
    """The χ² between the samples' shares of the Voronoi cells of random events, averaged over tessellations."""
    x, is_data, w = pool(**pair, most=LINEAR_EVENTS)
    x, signed, rng, chi2 = torch.tensor(x).float(), np.where(is_data, w, -w), np.random.default_rng(1), []
    for _ in range(TESSELLATIONS):
        centres = rng.choice(len(x), CELLS, replace=False)
        cell = np.delete(squared_distances(x, x[centres]).numpy().argmin(1), centres)
        difference, count = np.bincount(cell, np.delete(signed, centres)), np.bincount(cell)
        # The pool's share of a cell gives the variance of its difference, which is Pearson's without weights.
        chi2.append((difference[count > 0] ** 2 / count[count > 0]).sum() * len(cell) / (w @ w))
    return np.array([np.mean(chi2)])


def combined(parts, null):
    """The largest part of each trial, with each part on the scale of its scatter in the null trials."""
    return ((parts - null.mean(0)) / null.std(0)).max(1)


PEERS = {"ks": ks, "moments": moments, "mmd": mmd, "nplm": nplm, "trees": trees, "pqmass": pqmass}
