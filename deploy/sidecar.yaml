# pgleash beside one agent, on the pod's loopback. It runs from what `pgleash init` wrote:
#   kubectl create configmap pgleash --from-file=pgleash.toml
#   kubectl create secret generic pgleash --from-file=pgleash.secrets
#
# A StatefulSet, so that a replaced pod gets its revocations, budget and audit log back.
# Each replica has its own.
apiVersion: apps/v1
kind: StatefulSet
metadata:
  name: agent
spec:
  serviceName: agent
  # Otherwise a pod that a bad config keeps from starting also holds up the fix.
  podManagementPolicy: Parallel
  selector:
    matchLabels: &labels
      app.kubernetes.io/name: agent
  template:
    metadata:
      labels: *labels
    spec:
      # Either of these would give the agent a way to the upstream secret: the API, or the proxy's /proc.
      automountServiceAccountToken: false
      shareProcessNamespace: false
      enableServiceLinks: false
      # The agent stops first. Statements that it leaves behind are cancelled, and the proxy follows.
      terminationGracePeriodSeconds: 90
      securityContext:
        runAsNonRoot: true
        fsGroup: 65532
        fsGroupChangePolicy: OnRootMismatch
        seccompProfile: { type: RuntimeDefault }

      initContainers:
        - name: pgleash
          image: pgleash
          restartPolicy: Always
          args: [serve, --config, /etc/pgleash/pgleash.toml, --threads, "1", --log-format, json]
          # The kubelet cannot reach the pod's loopback, so the probes run inside.
          # The agent starts once this one has passed.
          startupProbe:
            exec:
              command: [/usr/bin/pgleash, probe, "http://127.0.0.1:47852/readyz"]
            periodSeconds: 2
            timeoutSeconds: 5
            failureThreshold: 150
          livenessProbe:
            exec:
              command: [/usr/bin/pgleash, probe, "http://127.0.0.1:47852/healthz"]
            periodSeconds: 20
            timeoutSeconds: 5
          resources:
            requests: { cpu: 50m, memory: 64Mi }
            limits: { memory: 512Mi }
          securityContext:
            runAsUser: 65532
            runAsGroup: 65532
            readOnlyRootFilesystem: true
            allowPrivilegeEscalation: false
            capabilities: { drop: [ALL] }
          volumeMounts:
            - { name: config, mountPath: /etc/pgleash, readOnly: true }
            - { name: secrets, mountPath: /etc/pgleash/pgleash.secrets, readOnly: true }
            - { name: state, mountPath: /etc/pgleash/state }

      containers:
        # Put your agent here. This stand-in has psql.
        - name: agent
          image: postgres:18
          command: [bash, -c, "trap exit TERM; sleep infinity & wait"]
          # Files, since those follow a rotation. Each ends in a line feed.
          env:
            - { name: PGHOST, value: 127.0.0.1 }
            - { name: PGPORT, value: "6432" }
            - { name: PGDATABASE, value: shop }
            - { name: PGUSER, value: agent }
            - { name: PASSWORD_FILE, value: /etc/agent/password }
            - { name: MCP_URL, value: "http://127.0.0.1:47852/db/shop/mcp" }
            - { name: MCP_TOKEN_FILE, value: /etc/agent/token }
          securityContext:
            runAsUser: 1000
            runAsGroup: 1000
            allowPrivilegeEscalation: false
            capabilities: { drop: [ALL] }
          volumeMounts:
            - { name: agent-credentials, mountPath: /etc/agent, readOnly: true }

      volumes:
        - name: config
          configMap: { name: pgleash }
        - name: secrets
          secret: { secretName: pgleash, defaultMode: 288 } # 0440
        - name: agent-credentials
          secret:
            secretName: pgleash
            defaultMode: 288
            items:
              - { key: agent.password, path: password }
              - { key: agent.token, path: token }

  volumeClaimTemplates:
    - metadata:
        name: state
      spec:
        accessModes: [ReadWriteOnce]
        resources:
          requests: { storage: 5Gi }
