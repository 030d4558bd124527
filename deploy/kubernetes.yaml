# Two nodes on a PostgreSQL of yours. Set the image and the Secret's values
# first: see docs/guides/operations.md.
apiVersion: v1
kind: Secret
metadata:
  name: sluice
# Each key becomes an environment variable.
stringData:
  SLUICE_DATABASE_URL: postgres://USER:PASSWORD@HOST/DATABASE
  SLUICE_ADMIN_TOKEN: ""
---
apiVersion: v1
kind: ConfigMap
metadata:
  name: sluice-channels
data:
  inbox.yaml: |
    name: inbox
    description: Keeps what the API or the console sends to it.
    devices:
      - name: store
        type: queue
---
# Bind the IAM role of the SQS devices to this account.
apiVersion: v1
kind: ServiceAccount
metadata:
  name: sluice
automountServiceAccountToken: false
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: sluice
spec:
  replicas: 2
  strategy:
    rollingUpdate: {maxUnavailable: 0, maxSurge: 1}
  selector:
    matchLabels: {app.kubernetes.io/name: sluice}
  template:
    metadata:
      labels: {app.kubernetes.io/name: sluice}
    spec:
      serviceAccountName: sluice
      # The Service's variables would begin with SLUICE_, as the flags' do.
      enableServiceLinks: false
      # It covers the preStop wait and --stop-timeout, with 15 s to spare.
      terminationGracePeriodSeconds: 55
      securityContext:
        runAsNonRoot: true
        runAsUser: 65532
        runAsGroup: 65532
        seccompProfile: {type: RuntimeDefault}
      topologySpreadConstraints:
        - maxSkew: 1
          topologyKey: kubernetes.io/hostname
          whenUnsatisfiable: ScheduleAnyway
          labelSelector:
            matchLabels: {app.kubernetes.io/name: sluice}
      containers:
        - name: sluice
          image: sluice:local
          args: [serve, --watch, --stop-timeout=30s]
          envFrom:
            - secretRef: {name: sluice}
          ports:
            - {name: http, containerPort: 8080}
          # Requests still arrive until every proxy knows that the pod has left the Service.
          # The kubelet does the waiting, since the image has no shell. It needs Kubernetes 1.30.
          lifecycle:
            preStop:
              sleep: {seconds: 10}
          # It also passes during an upgrade of the database, however long that takes.
          startupProbe:
            httpGet: {path: /healthz, port: http}
            periodSeconds: 2
            failureThreshold: 300
          # It asks no database, so an outage of that restarts no pod.
          livenessProbe:
            httpGet: {path: /healthz, port: http}
            timeoutSeconds: 5
          readinessProbe:
            httpGet: {path: /readyz, port: http}
            periodSeconds: 5
            timeoutSeconds: 5
          resources:
            requests: {cpu: 250m, memory: 256Mi}
            limits: {memory: 1Gi}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
          volumeMounts:
            # With a subPath, changes to the ConfigMap would never arrive.
            - {name: channels, mountPath: /etc/sluice/channels, readOnly: true}
            - {name: tmp, mountPath: /tmp}
      volumes:
        - name: channels
          configMap: {name: sluice-channels}
        - name: tmp
          emptyDir: {}
---
apiVersion: v1
kind: Service
metadata:
  name: sluice
spec:
  selector: {app.kubernetes.io/name: sluice}
  ports:
    - {name: http, port: 8080, targetPort: http}
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: sluice
spec:
  maxUnavailable: 1
  selector:
    matchLabels: {app.kubernetes.io/name: sluice}
