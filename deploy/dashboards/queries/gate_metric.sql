-- The metric that the gate goes by, for recent versions that were all measured on the same held-out rows.
SELECT v.created AS "time", v.model || ': ' || c.metric AS series, c.value
FROM comparisons AS c
JOIN versions AS v ON v.model = c.model AND v.version = c.version
WHERE c.split = 'test' AND EXISTS (
    SELECT 1 FROM metrics AS m WHERE m.main AND m.model = c.model AND m.metric = c.metric
)
ORDER BY v.created, v.model, v.version
