apiVersion: 1
providers:
  - name: hybridcf
    type: file
    options: { path: /etc/grafana/dashboards }
