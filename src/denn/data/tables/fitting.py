"""Fits imputation, scaling and one-hot encoding on a table's training rows."""

import numpy as np
import pandas as pd
from sklearn.impute import SimpleImputer
from sklearn.preprocessing import OneHotEncoder, StandardScaler

from denn.data import scaling
from denn.data.tables.values import Feature

MAX_CATEGORIES = 100
DAYS_PER_YEAR = 365.2425


def fit_scalar_features(features: list[Feature], training_rows: np.ndarray) -> scaling.Scaling:
    """Set the `fill` of each feature, and the `periods` of each date; return their scaling."""
    if not features:
        return scaling.IDENTITY
    imputer = SimpleImputer(strategy="median")
    # Row-major order fixes the order of summation, and so the last bit of each mean.
    imputed = np.ascontiguousarray(imputer.fit_transform(training_rows))
    for feature, median, column in zip(features, imputer.statistics_, training_rows.T, strict=True):
        feature["fill"] = float(median)
        if feature["type"] == "date":
            has_date, has_time_of_day = (np.abs(column) >= 1).any(), (column % 1 > 0).any()
            feature["periods"] = [DAYS_PER_YEAR, 7] if has_date else []
            if has_time_of_day:
                feature["periods"].append(1)
    scaler = StandardScaler().fit(imputed)
    return scaling.create_standardization(scaler.mean_, scaler.scale_)


def fit_categorical_feature(feature: Feature, codes: np.ndarray, train: np.ndarray) -> np.ndarray:
    """Keep the most frequent `categories` of the rows `train`, where None stands for missing.

    Returns each row's index into the new `categories`, or -1 for any other category.
    """
    names = [*feature["categories"], None]
    codes = np.nan_to_num(codes, nan=len(names) - 1).astype(int)
    training_codes, seen = pd.factorize(codes[train])
    encoder = OneHotEncoder(max_categories=MAX_CATEGORIES + 1).fit(training_codes[:, None])
    infrequent = encoder.infrequent_categories_[0]
    kept = seen if infrequent is None else np.delete(seen, infrequent)
    feature["categories"] = [names[code] for code in kept]
    return pd.Index(kept).get_indexer(codes)
