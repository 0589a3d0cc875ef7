# Traefik's routes. REPLICAS is a list of addresses, separated by commas.
http:
  routers:
    rhetor:
      # Metrics are each replica's own: scrape them there.
      rule: "!PathRegexp(`/metrics$`)"
      service: rhetor
  services:
    rhetor:
      loadBalancer:
        # Of two replicas, the one with fewer open requests.
        strategy: p2c
        serversTransport: rhetor
        healthCheck: { path: /health/ready, interval: 1s, timeout: 900ms }
        servers:
          {{- range splitList "," (env "REPLICAS") }}
          - url: {{ . }}
          {{- end }}
  serversTransports:
    rhetor:
      # Under rhetor's --client-timeout, so that no request meets a connection as it closes.
      forwardingTimeouts: { idleConnTimeout: 20s }
