-- Is all well? Every figure but the last should be zero.
SELECT (SELECT count(*) FROM findings WHERE step IS NOT NULL) AS failing_steps,
       (SELECT count(*) FROM findings WHERE kind = 'alert') AS open_alerts,
       (SELECT count(*) FROM findings WHERE kind = 'held') AS held_models,
       CASE WHEN exit_status = 0 AND stale_at < now() THEN 3 ELSE exit_status END AS exit_status,
       last_run AS last_step
FROM health
