-- Each threshold that rows fail, and how many would pass its stage without it.
SELECT coalesce(export, corpus) AS place, stage, threshold, measure, passes, cut,
       failing, failing_alone, rows
FROM thresholds
WHERE failing > 0
ORDER BY failing DESC, 1, 2, 3
