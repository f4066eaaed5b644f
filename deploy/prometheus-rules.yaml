# Alerts on the gauges of `gramline status --format prometheus`. List this file under `rule_files`.
groups:
  - name: gramline
    rules:
      - alert: GramlineFailing
        expr: gramline_failing_steps > 0
        labels:
          severity: critical
        annotations:
          summary: "{{ $labels.project }}: a step failed, refused its input or was interrupted"
      - alert: GramlineWaitsForDecision
        expr: gramline_findings{kind=~"alert|truncated|stalled|held|withdrawn"} > 0
        labels:
          severity: warning
        annotations:
          summary: "{{ $labels.project }}: a finding of the kind {{ $labels.kind }} waits for you"
      - alert: GramlineWaitsForRun
        expr: gramline_findings{kind=~"outdated|untrained"} > 0
        for: 26h
        labels:
          severity: warning
        annotations:
          summary: "{{ $labels.project }}: a model or an export has been out of date for a day"
      # It goes by the clock, so it also fires if whatever writes the gauges has stopped.
      - alert: GramlineRunsStopped
        expr: time() > gramline_stale_timestamp_seconds
        labels:
          severity: critical
        annotations:
          summary: "{{ $labels.project }}: the next run is overdue"
      - alert: GramlineNoArrivals
        expr: time() - gramline_corpus_last_arrival_timestamp_seconds > 2 * 86400
        labels:
          severity: info
        annotations:
          summary: "{{ $labels.project }}: {{ $labels.corpus }} has had no new rows for two days"
      - alert: GramlineKeepRatioFell
        expr: gramline_corpus_last_keep_ratio < gramline_corpus_keep_ratio / 2
        labels:
          severity: warning
        annotations:
          summary: "{{ $labels.project }}: {{ $labels.corpus }} kept under half its usual share"
