# kubectl apply --kustomize docker/kubernetes/cpu
resources: [rhetor.yaml]
images:
  # Where you pushed the image.
  - { name: rhetor, newName: rhetor, newTag: cpu }
