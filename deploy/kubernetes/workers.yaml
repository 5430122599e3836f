# autoscaler.yaml sets the number of replicas. A worker's store is only a cache.
apiVersion: apps/v1
kind: Deployment
metadata:
  name: wakeline-worker
spec:
  selector:
    matchLabels: {app.kubernetes.io/name: wakeline, app.kubernetes.io/component: worker}
  template:
    metadata:
      labels: {app.kubernetes.io/name: wakeline, app.kubernetes.io/component: worker}
    spec:
      automountServiceAccountToken: false
      enableServiceLinks: false
      terminationGracePeriodSeconds: 60
      securityContext:
        runAsNonRoot: true
        runAsUser: 10001
        runAsGroup: 10001
        fsGroup: 10001
        seccompProfile: {type: RuntimeDefault}
      topologySpreadConstraints:
        - maxSkew: 1
          topologyKey: kubernetes.io/hostname
          whenUnsatisfiable: ScheduleAnyway
          labelSelector:
            matchLabels: {app.kubernetes.io/name: wakeline, app.kubernetes.io/component: worker}
      containers:
        - name: worker
          image: wakeline:0.1.0
          args: [worker, --health-port, "8741"]
          envFrom:
            - configMapRef: {name: wakeline}
          ports:
            - {name: health, containerPort: 8741}
          startupProbe: {httpGet: {path: /healthz, port: health}, periodSeconds: 5, failureThreshold: 36}
          readinessProbe: {httpGet: {path: /healthz, port: health}, timeoutSeconds: 5}
          livenessProbe: {httpGet: {path: /healthz, port: health}, timeoutSeconds: 5, periodSeconds: 30}
          resources:
            requests: {cpu: "1", memory: 1Gi}
            limits: {cpu: "2", memory: 2Gi}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
          volumeMounts:
            - {name: store, mountPath: /store}
            - {name: cache, mountPath: /cache}
            - {name: tmp, mountPath: /tmp}
            - {name: kafka, mountPath: /etc/wakeline, readOnly: true}
      volumes:
        - {name: cache, emptyDir: {sizeLimit: 1Gi}}
        - {name: tmp, emptyDir: {sizeLimit: 1Gi}}
        - {name: kafka, secret: {secretName: wakeline-kafka}}
        - {name: store, emptyDir: {sizeLimit: 10Gi}}
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: wakeline-worker
spec:
  maxUnavailable: 1
  selector:
    matchLabels: {app.kubernetes.io/name: wakeline, app.kubernetes.io/component: worker}
