# For CloudNativePG 1.30 or later. Both of the proxy's roles log in by certificates that the operator
# renews, so there is no upstream password.
apiVersion: postgresql.cnpg.io/v1
kind: Cluster
metadata:
  name: shop
spec:
  instances: 3
  storage:
    size: 10Gi
  postgresql:
    # A failover must not lose a revocation.
    synchronous: { method: any, number: 1 }
    pg_hba:
      - hostssl shop pgleash_reader all cert
      - hostssl pgleash pgleash_state all cert
  bootstrap:
    initdb:
      database: shop
      owner: shop
      # In a cluster that exists already, run these yourself, and grant SELECT on its present tables.
      postInitApplicationSQL:
        - CREATE ROLE shop_readers
        - REVOKE TEMPORARY ON DATABASE shop FROM PUBLIC
        - ALTER DEFAULT PRIVILEGES FOR ROLE shop IN SCHEMA public GRANT SELECT ON TABLES TO shop_readers
---
apiVersion: postgresql.cnpg.io/v1
kind: DatabaseRole
metadata:
  name: pgleash-reader
spec:
  cluster: { name: shop }
  name: pgleash_reader
  login: true
  inRoles: [shop_readers]
  clientCertificate: { enabled: true }
---
apiVersion: postgresql.cnpg.io/v1
kind: DatabaseRole
metadata:
  name: pgleash-state
spec:
  cluster: { name: shop }
  name: pgleash_state
  login: true
  clientCertificate: { enabled: true }
---
apiVersion: postgresql.cnpg.io/v1
kind: Database
metadata:
  name: pgleash
spec:
  cluster: { name: shop }
  name: pgleash
  owner: pgleash_state
