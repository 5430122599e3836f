# A history has one writer, so there is one replica.
apiVersion: apps/v1
kind: StatefulSet
metadata:
  name: wakeline-follower
spec:
  replicas: 1
  serviceName: wakeline-follower
  selector:
    matchLabels: {app.kubernetes.io/name: wakeline, app.kubernetes.io/component: follower}
  template:
    metadata:
      labels: {app.kubernetes.io/name: wakeline, app.kubernetes.io/component: follower}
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
      containers:
        - name: follower
          image: wakeline:0.1.0
          args: [follow, --history, $(HISTORY), --health-port, "8741"]
          envFrom:
            - configMapRef: {name: wakeline}
            - secretRef: {name: wakeline-s3}
          ports:
            - {name: health, containerPort: 8741}
          startupProbe: {httpGet: {path: /healthz, port: health}, periodSeconds: 5, failureThreshold: 36}
          readinessProbe: {httpGet: {path: /healthz, port: health}, timeoutSeconds: 5}
          livenessProbe: {httpGet: {path: /healthz, port: health}, timeoutSeconds: 5, periodSeconds: 30}
          resources:
            requests: {cpu: 500m, memory: 1Gi}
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
  volumeClaimTemplates:
    - metadata: {name: store}
      spec:
        accessModes: [ReadWriteOnce]
        resources:
          requests: {storage: 200Gi}
