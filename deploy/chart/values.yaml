# Required: the image that you built from deploy/Dockerfile, with its tag or digest.
image: ""
imagePullPolicy: IfNotPresent
imagePullSecrets: []

# Required: the text of pgleash.toml, as by `--set-file config=pgleash.toml`. It becomes
# /etc/pgleash/pgleash.toml. The chart sets `state_dir`, and the listeners' addresses and TLS.
config: ""
# Files that the config names, such as an inventory or a semantic model: name → text.
files: {}

# Secrets that you keep. Each is mounted as a folder beside the config; `keys` picks some of its keys.
secrets:
  - name: pgleash
    folder: pgleash.secrets

# One of these two is required.
tls:
  # A Secret with tls.crt and tls.key, as cert-manager makes them.
  secretName: ""
  # No TLS, as behind a mesh that encrypts.
  plaintext: false

# Default: 1 with a volume, and 2 without. More than 1 needs a `state_store` in the config.
replicas: null
# Holds the state and the audit log. With a `state_store` there is none, and the audit goes to stdout.
volume:
  # Gives each pod a volume even then.
  keep: false
  size: 10Gi
  storageClassName: null

# "::" in a cluster with IPv6.
listenAddress: 0.0.0.0
service:
  type: ClusterIP
  annotations: {}
  postgresPort: 5432
  httpPort: 47852

networkPolicy:
  enabled: true
  # Who may reach both ports. Default: the pods of this namespace.
  agents:
    - podSelector: {}
  # Who else may reach the HTTP port, such as Prometheus or an ingress.
  http: []
  # If there are any rules, the proxy reaches only what they allow, and DNS.
  egress: []

metrics:
  # The prometheus.io/* annotations.
  annotations: false
  # For the Prometheus Operator.
  podMonitor:
    enabled: false
    labels: {}
    interval: 30s
    # With TLS, such as { serverName: pgleash, ca: { secret: { name: pgleash-tls, key: ca.crt } } }.
    tlsConfig: {}

# How long a pod that is to stop goes on accepting, while the cluster takes it out of the Service.
preStopSeconds: 5
# Default, and the least: preStopSeconds, the longest that draining can take under any policy, and 15.
terminationGracePeriodSeconds: null
# Of several replicas, how many a node's drain may take at once.
maxUnavailable: 1

threads: 2
resources:
  requests: { cpu: 100m, memory: 128Mi }
  limits: { memory: 1Gi }

serviceAccount:
  annotations: {}
  # An issuer that asks the cluster for its keys needs this.
  mountToken: false

env: []
# Such as a lake's folder.
extraVolumes: []
extraVolumeMounts: []
podAnnotations: {}
podLabels: {}
nodeSelector: {}
tolerations: []
affinity: {}
priorityClassName: ""
