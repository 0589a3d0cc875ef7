apiVersion: apps/v1
kind: Deployment
metadata: { name: rhetor }
spec:
  selector:
    matchLabels: { app: rhetor }
  strategy:
    rollingUpdate: { maxSurge: 1, maxUnavailable: 0 }
  template:
    metadata:
      labels: { app: rhetor }
    spec:
      automountServiceAccountToken: false
      # A Service named rhetor would set RHETOR_PORT to its own address.
      enableServiceLinks: false
      terminationGracePeriodSeconds: 40
      securityContext:
        runAsNonRoot: true
        fsGroup: 10001
        seccompProfile: { type: RuntimeDefault }
      containers:
        - name: rhetor
          image: rhetor
          ports:
            - { name: http, containerPort: 8080 }
          env:
            - { name: RHETOR_DRAIN_DELAY, value: "10" }
            - name: RHETOR_API_KEYS
              valueFrom:
                secretKeyRef: { name: rhetor, key: api-keys, optional: true }
          livenessProbe:
            httpGet: { path: /health/live, port: http }
            timeoutSeconds: 3
          readinessProbe:
            httpGet: { path: /health/ready, port: http }
            periodSeconds: 3
          resources:
            # The threads follow the CPU limit.
            requests: { cpu: "2", memory: 4Gi }
            limits: { cpu: "2", memory: 8Gi }
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: { drop: [ALL] }
          volumeMounts:
            - { name: models, mountPath: /models }
      volumes:
        - { name: models, emptyDir: {} }
---
apiVersion: v1
kind: Service
metadata: { name: rhetor }
spec:
  selector: { app: rhetor }
  ports:
    - { name: http, port: 80, targetPort: http }
---
apiVersion: autoscaling/v2
kind: HorizontalPodAutoscaler
metadata: { name: rhetor }
spec:
  scaleTargetRef: { apiVersion: apps/v1, kind: Deployment, name: rhetor }
  minReplicas: 2
  maxReplicas: 10
  metrics:
    - type: Resource
      resource:
        name: cpu
        target: { type: Utilization, averageUtilization: 70 }
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata: { name: rhetor }
spec:
  maxUnavailable: 1
  selector:
    matchLabels: { app: rhetor }
