-- The version of each model that is in use, and the last decision about the model.
SELECT model, version, kind, metric, value, low, high, action, challenger, decided
FROM current_models
ORDER BY model
