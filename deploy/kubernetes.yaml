# Replicas of one model in an InferencePool. See docs/clusters.md.
apiVersion: apps/v1
kind: Deployment
metadata:
  name: vicugna
spec:
  replicas: 3
  selector:
    matchLabels: {app: vicugna}
  template:
    metadata:
      labels: {app: vicugna}
    spec:
      # The pause before the stop, and the drain.
      terminationGracePeriodSeconds: 620
      automountServiceAccountToken: false
      securityContext: {runAsNonRoot: true, runAsUser: 1000, fsGroup: 1000, seccompProfile: {type: RuntimeDefault}}
      containers:
        - name: vicugna
          # Build the Dockerfile, and name your registry's copy.
          image: vicugna:0.1.0
          # The endpoint picker reads /metrics with no key, so keys are the gateway's job.
          args: [serve, -hf, "HuggingFaceTB/SmolLM2-360M-Instruct:Q8_0", --alias, model, --no-api-key]
          env:
            - {name: HF_HOME, value: /models}
            - name: HF_TOKEN
              valueFrom:
                secretKeyRef: {name: huggingface, key: token, optional: true}
          ports:
            - {name: http, containerPort: 8080}
          livenessProbe:
            httpGet: {path: /livez, port: http}
            timeoutSeconds: 5
          readinessProbe:
            httpGet: {path: /readyz, port: http}
            periodSeconds: 2
            timeoutSeconds: 2
          lifecycle:
            # Gateways need a moment to learn that the pod is leaving.
            preStop:
              sleep: {seconds: 10}
          # The threads and the cache follow these limits.
          resources:
            limits: {cpu: "4", memory: 8Gi}
          securityContext: {allowPrivilegeEscalation: false, capabilities: {drop: [ALL]}}
          volumeMounts:
            - {name: models, mountPath: /models}
      volumes:
        - name: models
          persistentVolumeClaim: {claimName: vicugna-models}
---
apiVersion: v1
kind: PersistentVolumeClaim
metadata:
  name: vicugna-models
spec:
  accessModes: [ReadWriteMany]
  resources:
    requests: {storage: 50Gi}
---
# Only pods of this namespace reach the workers. Add the gateway's, if it runs in another.
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: vicugna
spec:
  podSelector:
    matchLabels: {app: vicugna}
  ingress:
    - from:
        - podSelector: {}
---
apiVersion: inference.networking.k8s.io/v1
kind: InferencePool
metadata:
  name: vicugna
spec:
  selector:
    matchLabels: {app: vicugna}
  targetPorts:
    - number: 8080
  endpointPickerRef:
    name: vicugna-epp
    port: {number: 9002}
