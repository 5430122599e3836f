apiVersion: v1
kind: ConfigMap
metadata:
  name: wakeline
data:
  WAKELINE_CLUSTER: kafka://kafka:9092/coast # autoscaler.yaml repeats the brokers and the name
  WAKELINE_KAFKA_CONFIG: /etc/wakeline/client.properties
  HISTORY: s3://wakeline-history/coast
