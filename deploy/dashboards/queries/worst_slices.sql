-- The five slices of its data on which each model in use does worst.
SELECT model, corpus, slice, metric, value, low, high, n
FROM (
    SELECT *, row_number() OVER (
        PARTITION BY model ORDER BY CASE WHEN higher_is_better THEN value ELSE -value END, slice
    ) AS place
    FROM latest_metrics
    WHERE main AND slice <> 'all'
) AS ranked
WHERE place <= 5
ORDER BY model, place
