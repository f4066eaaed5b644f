-- Is all well? Every figure but the last should be zero.
WITH recent AS (
    SELECT status, row_number() OVER (PARTITION BY step, target ORDER BY started DESC) AS attempt
    FROM runs
    WHERE started >= coalesce(
        (SELECT min(started) FROM runs WHERE flow = 'update' GROUP BY run ORDER BY 1 DESC LIMIT 1),
        started
    )
), newest AS (
    SELECT status, row_number() OVER (PARTITION BY model ORDER BY version DESC) AS place
    FROM versions
)
SELECT (SELECT count(*) FROM recent WHERE attempt = 1 AND status <> 'done') AS failing_steps,
       (SELECT count(*) FROM (SELECT DISTINCT monitor, batch FROM open_alerts) AS a) AS open_alerts,
       (SELECT count(*) FROM newest WHERE place = 1 AND status = 'held') AS held_models,
       (SELECT max(started) FROM runs) AS last_step
