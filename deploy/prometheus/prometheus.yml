global:
  scrape_interval: 15s
  evaluation_interval: 15s

rule_files: [alerts.yml]

scrape_configs:
  - job_name: hybridcf
    # Compose gives the name one address for each worker.
    dns_sd_configs:
      - { names: [worker], type: A, port: 6066, refresh_interval: 15s }
    authorization:
      credentials_file: /run/secrets/http_token
