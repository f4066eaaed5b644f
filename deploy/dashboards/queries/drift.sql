-- How far each batch has gone from the usual value (0) towards the one that raises an alert (1).
SELECT b.arrived AS "time", d.monitor || ': ' || d.measure AS series,
       (d.value - d.reference) / (d.threshold - d.reference) AS drift
FROM drift AS d
JOIN batches AS b ON b.batch = d.batch
WHERE d.threshold <> d.reference
ORDER BY 1, 2, 3
