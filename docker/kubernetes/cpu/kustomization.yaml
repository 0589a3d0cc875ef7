# kubectl apply --kustomize docker/kubernetes/cpu
resources: [../base]
images:
  # Where you pushed the image.
  - { name: rhetor, newName: rhetor, newTag: cpu }
