resources: [rhetor.yaml]
