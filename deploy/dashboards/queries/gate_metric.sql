-- Each version's value of the metric that the gate goes by, on held-out rows, as last measured.
SELECT DISTINCT ON (v.created, v.model, v.version)
       v.created AS "time", v.model || ': ' || m.metric AS series, m.value
FROM versions AS v
JOIN metrics AS m ON m.model = v.model AND m.version = v.version
WHERE m.main AND m.slice = 'all' AND m.split = 'test'
ORDER BY v.created, v.model, v.version, m.measured DESC
