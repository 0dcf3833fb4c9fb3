rule_files: [../../../conf/alerts.yaml]
tests:
  - interval: 1m
    input_series:
      - {series: 'rowcast_build_info{pipeline="well"}', values: 1+0x20}
      - {series: 'rowcast_phase{pipeline="well",phase="running",instance="a"}', values: 1+0x20}
      - {series: 'rowcast_phase{pipeline="well",phase="running",instance="b"}', values: 0+0x20}
      - {series: 'rowcast_build_info{pipeline="gone"}', values: 1 1 stale}
      - {series: 'rowcast_phase{pipeline="gone",phase="running"}', values: 1 1 stale}
    alert_rule_test:
      - eval_time: 10m
        alertname: RowcastNotWorking
        exp_alerts:
          - exp_labels: {severity: critical, pipeline: gone}
            exp_annotations:
              summary: No instance of job gone is delivering.
              description: See its log or status page. Meanwhile the source keeps its log.
