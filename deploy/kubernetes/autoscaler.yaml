apiVersion: keda.sh/v1alpha1
kind: ScaledObject
metadata:
  name: wakeline-worker
spec:
  scaleTargetRef: {name: wakeline-worker}
  minReplicaCount: 2
  maxReplicaCount: 12 # the number of shards; more workers would be idle
  advanced:
    horizontalPodAutoscalerConfig:
      # Each change pauses the whole group, and a new worker first compiles its kernels.
      behavior:
        scaleUp:
          stabilizationWindowSeconds: 60
          policies: [{type: Pods, value: 2, periodSeconds: 300}]
        scaleDown:
          stabilizationWindowSeconds: 900
          policies: [{type: Pods, value: 1, periodSeconds: 600}]
  triggers:
    - type: kafka
      metadata:
        bootstrapServers: kafka:9092 # as KEDA's own namespace reaches them
        consumerGroup: coast.workers
        topic: coast.shards
        lagThreshold: "200" # waiting messages per worker; each is a batch of rows
        offsetResetPolicy: earliest
