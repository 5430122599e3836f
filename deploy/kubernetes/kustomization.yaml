apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources: [settings.yaml, feeder.yaml, workers.yaml, autoscaler.yaml, follower.yaml]
images:
  - name: wakeline
    newName: wakeline # where you have pushed it
