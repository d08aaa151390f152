# The chart's values for the cluster in cluster.yaml.
config: |
  state_store = """host=shop-rw dbname=pgleash user=pgleash_state sslmode=verify-full \
    sslrootcert=/etc/pgleash/ca/ca.crt sslcert=/etc/pgleash/store/tls.crt sslkey=/etc/pgleash/store/tls.key"""

  [databases.shop]
  primary = """host=shop-rw dbname=shop user=pgleash_reader sslmode=verify-full \
    sslrootcert=/etc/pgleash/ca/ca.crt sslcert=/etc/pgleash/reader/tls.crt sslkey=/etc/pgleash/reader/tls.key"""
  replicas = ["""host=shop-ro dbname=shop user=pgleash_reader sslmode=verify-full \
    sslrootcert=/etc/pgleash/ca/ca.crt sslcert=/etc/pgleash/reader/tls.crt sslkey=/etc/pgleash/reader/tls.key"""]
  # Per pod. Leave room in max_connections for three pods, as during an update.
  pool_size = 10

  [policies.reader]
  databases = ["shop"]
  budget = { window = "1h", time = "30m", rows = 1000000 }

  [agents.agent]
  policy = "reader"
  password = { file = "pgleash.secrets/agent.password" }
  token = { file = "pgleash.secrets/agent.token" }

  [operators.admin]
  token = { file = "pgleash.secrets/operator.token" }

secrets:
  - { name: pgleash, folder: pgleash.secrets }
  - { name: pgleash-reader-client-cert, folder: reader }
  - { name: pgleash-state-client-cert, folder: store }
  # This Secret also holds the authority's private key, which must stay out of the pod.
  - { name: shop-ca, folder: ca, keys: [ca.crt] }

networkPolicy:
  egress:
    - to:
        - podSelector:
            matchLabels: { cnpg.io/cluster: shop }
      ports: [{ port: 5432 }]
