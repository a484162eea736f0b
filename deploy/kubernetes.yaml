# Gateways and workers on a Cassandra and a Redis that you run. These are checked against Kubernetes' schemas,
# and have not been run. Build the image from Dockerfile, fill in the ConfigMap, and make the Secret:
#   kubectl create secret generic imserver \
#     --from-literal=IMSERVER_ADMIN_KEY="$(openssl rand -hex 32)" --from-literal=IMSERVER_JWT_SECRET="$(openssl rand -hex 32)"
apiVersion: v1
kind: ConfigMap
metadata: {name: imserver}
data:
  IMSERVER_CASSANDRA: cassandra:9042 # every node needs commitlog_sync: batch
  IMSERVER_REPLICATION: "3" # so that a ring that is still starting does not get fewer
  IMSERVER_REDIS: redis://redis:6379
  IMSERVER_FILES: s3://chat/uploads
  IMSERVER_LISTEN: 0.0.0.0:8080
  IMSERVER_CLUSTER_LISTEN: 0.0.0.0:7070
---
apiVersion: apps/v1
kind: Deployment
metadata: {name: imserver-gateway}
spec:
  replicas: 3
  strategy:
    rollingUpdate: {maxSurge: 1, maxUnavailable: 0}
  selector:
    matchLabels: {app: imserver, role: gateway}
  template:
    metadata:
      labels: {app: imserver, role: gateway}
    spec:
      # Or a Service named imserver would set variables that start with IMSERVER_.
      enableServiceLinks: false
      terminationGracePeriodSeconds: 40
      topologySpreadConstraints:
        - maxSkew: 1
          topologyKey: kubernetes.io/hostname
          whenUnsatisfiable: ScheduleAnyway
          labelSelector:
            matchLabels: {app: imserver, role: gateway}
      containers:
        - name: imserver
          image: imserver
          args: [serve, --role, gateway, --cluster-advertise, "$(POD_IP):7070"]
          env:
            - name: POD_IP
              valueFrom: {fieldRef: {fieldPath: status.podIP}}
          envFrom:
            - configMapRef: {name: imserver}
            - secretRef: {name: imserver}
          ports:
            - {name: http, containerPort: 8080}
            - {name: cluster, containerPort: 7070}
          startupProbe:
            httpGet: {path: /healthz, port: http}
            periodSeconds: 2
            failureThreshold: 60
          livenessProbe:
            httpGet: {path: /healthz, port: http}
            timeoutSeconds: 5
          readinessProbe:
            httpGet: {path: /readyz, port: http}
            periodSeconds: 2
            timeoutSeconds: 5
          lifecycle:
            preStop:
              sleep: {seconds: 5} # until the Service has stopped sending clients here
          resources:
            requests: {cpu: "1", memory: 1Gi}
          securityContext:
            allowPrivilegeEscalation: false
            capabilities: {drop: [ALL]}
---
apiVersion: apps/v1
kind: Deployment
metadata: {name: imserver-worker}
spec:
  replicas: 3
  strategy:
    rollingUpdate: {maxSurge: 1, maxUnavailable: 0}
  selector:
    matchLabels: {app: imserver, role: worker}
  template:
    metadata:
      labels: {app: imserver, role: worker}
    spec:
      enableServiceLinks: false
      terminationGracePeriodSeconds: 30
      topologySpreadConstraints:
        - maxSkew: 1
          topologyKey: kubernetes.io/hostname
          whenUnsatisfiable: ScheduleAnyway
          labelSelector:
            matchLabels: {app: imserver, role: worker}
      containers:
        - name: imserver
          image: imserver
          args: [serve, --role, worker, --cluster-advertise, "$(POD_IP):7070"]
          env:
            - name: POD_IP
              valueFrom: {fieldRef: {fieldPath: status.podIP}}
          envFrom:
            - configMapRef: {name: imserver}
            - secretRef: {name: imserver}
          ports:
            - {name: http, containerPort: 8080}
            - {name: cluster, containerPort: 7070}
          startupProbe:
            httpGet: {path: /healthz, port: http}
            periodSeconds: 2
            failureThreshold: 60
          livenessProbe:
            httpGet: {path: /healthz, port: http}
            timeoutSeconds: 5
          readinessProbe:
            httpGet: {path: /readyz, port: http}
            periodSeconds: 2
            timeoutSeconds: 5
          resources:
            requests: {cpu: "1", memory: 1Gi}
          securityContext:
            allowPrivilegeEscalation: false
            capabilities: {drop: [ALL]}
---
apiVersion: v1
kind: Service
metadata: {name: imserver}
spec:
  selector: {app: imserver, role: gateway}
  ports:
    - {name: http, port: 80, targetPort: http}
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata: {name: imserver-gateway}
spec:
  maxUnavailable: 1
  selector:
    matchLabels: {app: imserver, role: gateway}
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata: {name: imserver-worker}
spec:
  maxUnavailable: 1
  selector:
    matchLabels: {app: imserver, role: worker}
