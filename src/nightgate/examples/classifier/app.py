"""Predicts whether a parcel will be late. The cases are synthetic; put your own model in `predict`."""

import math

CUT_OFF = 0.5


def predict(parcel):
    log_odds = -13 + 0.008 * parcel["distance_km"] + 1.7 * parcel["handovers"] + 3 * parcel["peak_season"]
    probability = 1 / (1 + math.exp(-log_odds))
    return {"late": probability >= CUT_OFF, "probability": round(probability, 4)}
