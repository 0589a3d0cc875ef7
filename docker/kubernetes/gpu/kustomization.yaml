# kubectl apply --kustomize docker/kubernetes/gpu
resources: [../base]
images:
  # Where you pushed the image.
  - { name: rhetor, newName: rhetor, newTag: cuda }
patches:
  - patch: |
      apiVersion: apps/v1
      kind: Deployment
      metadata: { name: rhetor }
      spec:
        # A new pod would wait for ever for a spare GPU, so an old one goes first.
        strategy:
          rollingUpdate: { maxSurge: 0, maxUnavailable: 1 }
        template:
          spec:
            tolerations:
              - { key: nvidia.com/gpu, operator: Exists, effect: NoSchedule }
            containers:
              - name: rhetor
                resources:
                  requests: { memory: 6Gi }
                  limits: { memory: 8Gi, nvidia.com/gpu: "1" }
  # CPU use says nothing of a GPU's load. This metric needs Prometheus and its adapter.
  - patch: |
      apiVersion: autoscaling/v2
      kind: HorizontalPodAutoscaler
      metadata: { name: rhetor }
      spec:
        minReplicas: 1
        maxReplicas: 4
        metrics:
          - type: Pods
            pods:
              metric: { name: rhetor_queue_requests }
              target: { type: AverageValue, averageValue: "48" }
